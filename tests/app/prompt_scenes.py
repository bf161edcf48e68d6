"""The prompt's states, for the snapshots. A function among the events is what the user does at that point."""

from tianshu_tui.base.fuzzy import FuzzyMatcher
from tianshu_tui.protocol.drafting import Complete, Completed, Completion, ImagePasted, PromptOpened
from tianshu_tui.protocol.entries import Reply, UserMessage
from tianshu_tui.protocol.events import Announced, BecameBusy

NARROW, WIDE = (80, 24), (120, 30)
MENTIONED = [
    UserMessage("What does @src/cart.py do?"),
    Announced("Attached @src/cart.py (24 lines)."),
    Reply("It adds up."),
]
COMMANDS = {
    "/mode": "Pick the permission mode  [MODE]",
    "/model": "Switch the model",
    "/compact": "Summarize the history",
}
MODELS = {"deepseek/deepseek-chat": "in use", "deepseek/deepseek-reasoner": "128,000 tokens"}
FILES = dict.fromkeys(
    ["src/cart.py", "tests/test_cart.py", "docs/购物车/cart 说明.md", "packages/storefront/" * 4 + "cart.tsx"], ""
)
HISTORY = PromptOpened(
    ("运行测试并修复失败的用例", "Fix the shipping\nand run the tests", "Why do the tests fail?"), {}
)


def presses(*keys):
    return lambda user: user.presses(*keys)


def completing(draft, request, typed, choices):
    offered = tuple(Completion(text, marks, choices[text]) for text, marks in FuzzyMatcher(choices).best(typed, 9))
    return [*MENTIONED, presses(*draft), Completed(request, offered)]


PALETTE = completing("/mo", Complete("command", "mo"), "mo", COMMANDS)
FILE_MENU = completing("请检查 @cart", Complete("file", "cart"), "cart", FILES)
PASTED = [
    presses(*"Why "),
    lambda user: user.pastes("log\n" * 240),
    presses(*" and "),
    ImagePasted("", "[Image 9fa0f2ae]"),
]
STEERED = [*MENTIONED, BecameBusy(), presses(*"Use cents", "enter", *"Then update the docs", "tab")]

SCENES = {
    "palette": (NARROW, PALETTE, "Commands"),
    "palette-ascii": (NARROW, PALETTE, "Commands"),
    "palette-arguments-wide": (
        WIDE,
        completing("/model dee", Complete("command", "model dee"), "dee", MODELS),
        "in use",
    ),
    "mention-chinese": (NARROW, FILE_MENU, "Files"),
    "mention-wide": (WIDE, FILE_MENU, "Files"),
    "history": (NARROW, [HISTORY, presses("ctrl+r")], "运行"),
    "history-colourless-wide": (WIDE, [HISTORY, presses("ctrl+r", *"tests")], "❯ tests"),
    "pasted": (NARROW, PASTED, "[Image"),
    "steering": (NARROW, STEERED, "queued:"),
    "keys": (NARROW, [presses("?")], "Keys"),
    "keys-wide": (WIDE, [presses("f1")], "Keys"),
}
