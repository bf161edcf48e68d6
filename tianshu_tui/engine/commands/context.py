"""/context and /compact."""

from collections import Counter
from typing import assert_never

from tianshu_tui.engine.commands.command import Command, among, table
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.prompt.compaction import SUMMARY_TOPIC, key_of
from tianshu_tui.prompt.tokens import estimate, tokens_in
from tianshu_tui.protocol.entries import Message, Notice, Pinned, Reply, ToolResult, UserMessage
from tianshu_tui.protocol.errors import TianshuError

LARGEST_SHOWN = 10
_USAGE = "[pin N | unpin N | summary]"


async def _context(bench: Workbench, arguments: str) -> None:
    match arguments.split():
        case []:
            bench.say(_report(bench))
        case ["pin" | "unpin" as verb, number] if number.isdecimal() and len(number) < 10:
            _pin(bench, int(number), pinned=verb == "pin")
        case ["summary"]:
            bench.say(bench.session.conversation.told.get(SUMMARY_TOPIC, "This session has not been summarized."))
        case _:
            raise TianshuError(f"Write /context {_USAGE}.")


def _report(bench: Workbench) -> str:
    session = bench.session
    conversation, window = session.conversation, bench.model.context_window
    if (prefix := conversation.prefix) is None:
        return f"Nothing has been sent yet. The window holds {window:,} tokens."
    instructions = sum(tokens_in(notice.text) for notice in prefix.includes)
    system = tokens_in(prefix.system)
    kinds = Counter(
        {"System prompt": system - instructions, "Instructions": instructions, "Tools": estimate(prefix) - system}
    )
    for message in conversation.messages:
        kinds[_describe(message)[0]] += estimate(message)
    # The provider counts only the whole, so the parts are our estimates, scaled to add up to it.
    scale = conversation.tokens / kinds.total()
    by_kind = [(kind, round(tokens * scale), f"{tokens / kinds.total():.0%}") for kind, tokens in kinds.most_common()]

    items = sorted(enumerate(conversation.messages, 1), key=lambda item: estimate(item[1]), reverse=True)
    pinned = {number for number, message in items if key_of(message) in session.keepsakes.pins}
    largest = [
        (number, round(estimate(message) * scale), f"{'(pinned) ' if number in pinned else ''}{_describe(message)[1]}")
        for rank, (number, message) in enumerate(items)
        if rank < LARGEST_SHOWN or number in pinned
    ]
    auto = f"at {session.compactor.threshold:,}" if bench.services.settings.compact.enabled else "only on /compact"
    return "\n\n".join(
        [
            f"{conversation.tokens:,} of {window:,} tokens ({conversation.tokens / window:.0%}); compacts {auto}.",
            table([("Kind", "Tokens", "Share"), *(row for row in by_kind if row[1])], right=(1, 2)),
            table([("N", "Tokens", "Largest items"), *largest], right=(0, 1)),
            "`/context pin N` keeps an item through compaction.",
        ]
    )


def _pin(bench: Workbench, number: int, pinned: bool) -> None:
    session = bench.session
    messages = session.conversation.messages
    if not 1 <= number <= len(messages):
        raise TianshuError(f"There is no item {number}. /context lists the largest with their numbers.")
    message, pins = messages[number - 1], session.keepsakes.pins
    total = sum(estimate(other) for other in messages if other is message or key_of(other) in pins)
    if pinned and total > (limit := session.compactor.threshold // 4):
        raise TianshuError(f"Pins may total {limit:,} tokens with this model, and these would be {total:,}.")
    session.journal.record(Pinned(key_of(message), pinned))
    bench.say(f"{'Pinned' if pinned else 'Unpinned'}: {_describe(message)[1]}")


def _describe(message: Message) -> tuple[str, str]:
    """Its kind, and one line about it."""
    match message:
        case UserMessage():
            kind, line = "Your messages", f"you: {message.text}"
        case Notice():
            kind, line = "Summary" if message.topic == SUMMARY_TOPIC else "Notices", f"notice: {message.topic}"
        case Reply():
            kind, line = "Replies", f"reply: {message.text or ', '.join(call.name for call in message.calls)}"
        case ToolResult():
            kind, line = "Tool results", f"{message.tool} {message.title}"
        case _:
            assert_never(message)
    line = " ".join(line[:200].split())
    return kind, line if len(line) <= 56 else f"{line[:55]}…"


async def _compact(bench: Workbench, focus: str) -> None:
    await bench.session.compactor.on_request(focus)


COMMANDS = (
    Command(
        "context",
        "Show what fills the window, or pin an item",
        _context,
        _USAGE,
        at_once=True,
        choices=among(pin="keep an item through compactions", unpin="let it go", summary="the last summary"),
    ),
    Command("compact", "Replace the history with a summary", _compact, "[FOCUS]"),
)
