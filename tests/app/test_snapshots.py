"""Fixed events, so that a picture changes only when the app does. `--snapshot-update` redraws them: look first."""

import asyncio
from datetime import datetime

import pytest
from msgspec.structs import replace
from rich.color_triplet import ColorTriplet
from textual._context import active_app
from textual.pilot import Pilot

from tests.app import prompt_scenes
from tests.app.sitting import Sitting
from tianshu_tui.app import TianshuApp
from tianshu_tui.presentation.keys import guide
from tianshu_tui.protocol.entries import (
    Compacted,
    Reply,
    Todo,
    TodoList,
    ToolCall,
    ToolResult,
    TurnEnded,
    TurnJudged,
    Usage,
    UserMessage,
)
from tianshu_tui.protocol.events import (
    Announced,
    AppearanceChanged,
    ApprovalRequested,
    BecameBusy,
    DiffOffered,
    FileStreamed,
    QuestionAsked,
    RetryScheduled,
    RewindChoice,
    RewindOffered,
    RewindPreviewed,
    SessionOpened,
    SessionsOffered,
    StatusChanged,
    TerminalPrinted,
    TerminalWaiting,
    ToolStarted,
)
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.sessions import SessionSummary
from tianshu_tui.screens import composer
from tianshu_tui.screens.input_parser import BackgroundReported
from tianshu_tui.widgets import cards, lexers, status, transcript_content

NARROW, WIDE = (80, 24), (120, 52)

DIFF = """\
--- a/src/cart.py
+++ b/src/cart.py
@@ -8,3 +8,3 @@
 def shipping(items):
-    return 0 if subtotal(items) > FREE_FROM else SHIPPING
+    return 0 if subtotal(items) >= FREE_FROM else SHIPPING
 \n"""
ANSWER = '''\
## Fixed

An order of **exactly 50.00** paid for shipping, because `shipping()` left the *boundary* out.

```python
def shipping(items: list[Item]) -> int:
    """Free from 50.00."""
    return 0 if subtotal(items) >= 5000 else SHIPPING  # In cents.
```

| Subtotal | Before | After |
|---|--:|--:|
| 49.99 | 4.90 | 4.90 |
| 50.00 | 4.90 | free |

- The rule is in [the terms](https://example.com/terms).
- Two things are left:
  1. refunds
  2. gift cards

> Old invoices are not recalculated.'''
CHINESE = """\
## 已修复

订单金额**恰好为 50 元**时仍会收取运费，因为 `shipping()` 的比较漏掉了边界值，现在三个测试都已经通过。

| 小计 | 修改前 | 修改后 |
|---|---|---|
| 50.00 | 收费 | 免运费 |"""
TODOS = TodoList((Todo("Find the cause", "done"), Todo("Fix the boundary", "doing"), Todo("Run the tests")))
ASKED = UserMessage("The tests fail. Find out why, and fix it.")
WORK = [
    ASKED,
    Reply("I'll run the tests first.", thinking="The failure should name the function."),
    ToolResult("1", "bash", "FAILED test_cart.py::test_free\n1 failed, 2 passed", "failed", "pytest -q", "exit 1"),
    ToolResult("2", "grep", "", "ok", "FREE_FROM", "2 matches"),
    ToolResult("3", "read_file", "", "ok", "src/cart.py", "24 lines"),
    TODOS,
    ToolResult("4", "edit_file", "", "ok", "src/cart.py", "+1 -1", DIFF),
]
APPROVAL = ApprovalRequested("r", "edit_file", "src/cart.py", "It changes a file.", diff=DIFF, session_scope="edits")
OUTPUT = "test_cart.py \x1b[32m..\x1b[31mF\x1b[0m\n 10%\r 60% \x1b[36m██████\x1b[0m░░░░"
TROUBLE = [
    ASKED,
    ToolResult("1", "bash", "The user skipped this call.", "refused", "rm -r build"),
    TurnEnded("interrupted"),
    Announced("Continuing yesterday's session."),
    Announced("config.json has an unknown key: agent.colour.", "warning"),
    TurnEnded("error", "The provider refused the key. Run `tianshu config set-key`."),
    BecameBusy(),
    RetryScheduled("The provider is overloaded (503).", 4, 2, 6),
]
RUNNING = [*WORK, BecameBusy(), ToolStarted("5", "bash", "pytest"), TerminalPrinted("5", OUTPUT)]
THINKING = (
    "The test orders exactly 50.00.\nIt expects no charge.\nSo the comparison is strict.\nOne character fixes it."
)
COMPACTED = Compacted("summarized", 96_000, 7_400, "The boundary in shipping() is fixed.\nNext: run the tests.", ())
SUDO = [*WORK[:5], BecameBusy(), ToolStarted("5", "bash", "sudo make install"), TerminalPrinted("5", "Password: ")]
PASSWORD = TerminalWaiting("5", waiting=True, echo=False)
MENU = (
    "\x1b[?1049h\x1b[7m 购物车 \x1b[m\x1b[3;3H\x1b(0lqqqqqqk\x1b[4;3Hx\x1b[4;10Hx\x1b[5;3Hmqqqqqqj\x1b(B\x1b[4;5H运费"
)
FULL_SCREEN = [ASKED, BecameBusy(), ToolStarted("5", "bash", "./menu"), TerminalPrinted("5", MENU)]
QUESTION = QuestionAsked("q", "Which orders ship free?", ("From 50.00", "Above 50.00"), typed="shown")
HUNKS = (
    Hunk(".env", "", "secret or denied, so not shown", revertible=False),
    Hunk("src/cart.py", DIFF.split("\n", 2)[2]),
    Hunk(
        "src/cart.py",
        "@@ -98,2 +98,3 @@\n def total(items):\n-    return 0\n+    # 含运费\n+    return subtotal(items)\n",
    ),
    Hunk("test_cart.py", "@@ -0,0 +1,2 @@\n+def test_free():\n+    assert shipping([FIFTY]) == 0\n", "new file"),
    Hunk("uv.lock", "@@ -1,900 +1,900 @@\n" + "-old\n+new\n" * 900, is_generated=True),
)
CHANGES = DiffOffered("d", "Changes in the last turn", HUNKS)
NOON = datetime(2026, 3, 2, 12).timestamp()
EARLIER = (
    SessionSummary("3fa9c2d1", NOON, ASKED.text, "deepseek/deepseek-chat", 2, (ASKED.text, "Add a test."), "All pass."),
    SessionSummary("id", NOON - 5_000, "Explain the checkout", "deepseek/deepseek-chat", 1, (), ""),
    SessionSummary(
        "77b01e4c", NOON - 90_000, "测试失败了，请找出原因并修复。" * 3, "deepseek/deepseek-chat", 1, (), ""
    ),
)
SESSIONS = SessionsOffered("s", EARLIER, "id")
POINTS = (
    RewindChoice("2", "测试失败了，请找出原因并修复。" * 3, NOON),
    RewindChoice("b1", "/rewind 2, after: Add a test.", NOON - 300),
    RewindChoice("1", ASKED.text, NOON - 900),
)
GOING_BACK = [
    RewindOffered(POINTS),
    lambda _: None,
    RewindPreviewed("2", 1, DIFF, ("`git commit` ran. Only its changes to files go back.",)),
]

PLAN = QuestionAsked(
    "q",
    "Orders of **exactly 50.00** should ship free.\n\n## Steps\n\n1. Compare with `>=`\n2. Test the boundary",
    ("Accept, and edit freely", "Accept, and ask before each change", "Edit the steps", "Reject"),
    typed="shown",
    is_plan=True,
)
WRITING = [BecameBusy(), ASKED, *WORK[3:], FileStreamed("tests/test_shipping.py", 48)]
FINISHED = (
    ASKED,
    Reply("I'll run the tests first.", calls=(ToolCall("1", "bash", "{}"),)),
    *WORK[2:5],
    WORK[6],
    ToolResult("5", "bash", "...\n3 passed", "ok", "pytest -q", "exit 0 · 0.4 s"),
    Reply("Fixed: `shipping()` left out the boundary.", usage=Usage(cost_usd=0.0123)),
    TurnEnded("done"),
    TurnJudged("verified", "`pytest -q` passed", 1),
)

# By name: the window, the events, and the last thing to appear.
SCENES = {
    **prompt_scenes.SCENES,
    "welcome": (NARROW, [], "Tianshu"),
    "answer": (NARROW, [ASKED, Reply(ANSWER)], "invoices"),
    "session-wide": (WIDE, [*WORK, Reply(ANSWER)], "invoices"),
    "session-ascii": (WIDE, [*WORK, Reply(ANSWER), APPROVAL], "y allow"),
    "chinese": (NARROW, [UserMessage("测试失败了，请找出原因并修复。"), Reply(CHINESE)], "免运费"),
    "command": (NARROW, RUNNING, "60%"),
    "command-password": (NARROW, [*SUDO, PASSWORD], "unseen"),
    "command-password-ascii": (WIDE, [*SUDO, PASSWORD], "unseen"),
    "command-waiting-colourless": (NARROW, [lambda user: user.presses(*"And then"), *SUDO, PASSWORD], "is waiting"),
    "command-full-screen-chinese": (NARROW, FULL_SCREEN, "to leave"),
    "approval": (NARROW, [*WORK[:5], APPROVAL], "y allow"),
    "question": (NARROW, [*WORK[:5], QUESTION], "enter confirm"),
    "trouble": (NARROW, TROUBLE, "Retrying"),
    "theme-dark": (WIDE, [AppearanceChanged("dark"), *WORK, Reply(ANSWER)], "invoices"),
    "theme-light": (WIDE, [AppearanceChanged("light"), *WORK, Reply(ANSWER), APPROVAL], "y allow"),
    "search": (NARROW, [*WORK, Reply(ANSWER)], "4 of 4"),
    "search-chinese-colourless": (NARROW, [UserMessage("为什么要收运费？"), Reply(CHINESE)], "3 of 3"),
    "block-selected": (NARROW, WORK, "enter fold"),
    "block-selected-ascii": (WIDE, [*WORK, Reply(ANSWER)], "copy code"),
    "selection": (NARROW, [ASKED, Reply(ANSWER.partition("| Sub")[0], thinking=THINKING)], "cents"),
    "unfolded": (WIDE, [*WORK, COMPACTED], "Next: run"),
    "refusal": (NARROW, [*WORK[:5], APPROVAL], "Keep the"),
    "diff": (NARROW, [CHANGES], "FREE_FROM"),
    "diff-wide": (WIDE, [CHANGES], "FIFTY"),
    "rewind": (NARROW, GOING_BACK, "FREE_FROM"),
    "rewind-wide": (WIDE, GOING_BACK, "FREE_FROM"),
    "sessions": (NARROW, [SESSIONS], "All pass."),
    "sessions-wide": (WIDE, [SESSIONS], "All pass."),
}


# By name: what is on screen before the keys, and the keys.
KEYS = {
    "search": ("invoices", ["ctrl+f", *"subtotal"]),
    "search-chinese-colourless": ("免运费", ["ctrl+f", *"运费"]),
    "block-selected": ("Edited", ["ctrl+s", "up", "up", "up", "enter"]),
    "block-selected-ascii": ("invoices", ["ctrl+s"]),
    "unfolded": ("Compacted", ["ctrl+o"]),
    "refusal": ("y allow", ["r", *"Keep the old rule for gift cards"]),
}

for _name in ("welcome", "approval", "refusal", "question", "search", "command", "steering", "trouble"):
    SCENES[f"{_name}-wide"] = ((120, 30), *SCENES[_name][1:])
SCENES["command-full-screen-wide"] = ((120, 30), FULL_SCREEN, "to leave")


for _name, _events, _last in (
    ("writing", WRITING, "so far"),
    ("finished", [SessionOpened("id", "shop", FINISHED, (14.0,))], "verified"),
    ("plan", [ASKED, PLAN], "ctrl+g edit"),
    ("files", [CHANGES], "hunk 1 of"),
):
    for _look in ("dark", "light", "colourless"):
        _themed = [AppearanceChanged("dark" if _look == "colourless" else _look), *_events]
        SCENES[f"{_name}-{_look}"] = (NARROW, _themed, _last)
        SCENES[f"{_name}-{_look}-wide"] = ((190, 32), _themed, _last)
SCENES["readme"] = ((130, 26), *SCENES["finished-dark"][1:])


class Replay:
    def __init__(self, events):
        self._events = events

    def submit(self, op):
        pass

    async def events(self):
        for event in self._events:
            if callable(event):
                event(user := Sitting(Pilot(active_app.get())))
                await user.pilot.pause()
            else:
                yield event
        await asyncio.Event().wait()


@pytest.mark.parametrize("name", SCENES)
async def test_the_screen_looks_as_it_did_when_reviewed(name, home, monkeypatch, request):
    size, events, last = SCENES[name]
    monkeypatch.setenv("TIANSHU_ASCII", str(int("ascii" in name)))
    monkeypatch.setenv("COLORTERM", "truecolor")
    if "colourless" in name:
        monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(composer, "guide", lambda rebound: guide(rebound)[:15])  # A new key redraws nothing.
    monkeypatch.setattr(status, "monotonic", lambda: 0.0)
    monkeypatch.setattr(transcript_content, "monotonic", lambda: 0.0)
    monkeypatch.setattr(cards, "__version__", "1.0")
    lexers.load("python", lexers.language_of("a.py"))
    figures = StatusChanged("deepseek/deepseek-chat", Mode.DEFAULT, 15_000, 128_000, Usage(1000, 940), "$0.0123")
    figures = replace(
        figures, folder=str(home / "shop"), branch="main", title="Fix free shipping", jobs=int("writing" in name)
    )
    app = TianshuApp(lambda: Replay([SessionOpened("id", str(home / "shop"), ()), figures, *events]))

    async with app.run_test(size=size) as pilot:
        user = Sitting(pilot)
        if "ascii" not in name:  # Those show a terminal that does not tell its background.
            app.post_message(BackgroundReported(ColorTriplet(41, 41, 41)))
        if steps := KEYS.get(name.removesuffix("-wide")):
            await user.sees(steps[0])
            await pilot.press(steps[1][0])
            user.presses(*steps[1][1:])
        await user.sees(last)
        if name == "selection":
            user.drags("because", "Free from", let_go=False)
            await user.until(lambda: user.style_of("because").reverse)
        await user.finds_it_as_reviewed(name, request)
        assert user.screen.isascii() == ("ascii" in name)
