"""/context and /compact."""

from tianshu_tui.engine.commands.command import SlashCommand, fixed_choices, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.prompt.compaction import SUMMARY_TOPIC, message_key
from tianshu_tui.prompt.context_usage import ContextUsage, describe_message
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Pinned
from tianshu_tui.protocol.errors import TianshuError

_USAGE = "[pin N | unpin N | summary]"


async def _context(engine: EngineState, arguments: str) -> None:
    match arguments.split():
        case []:
            engine.say(_report(engine))
        case ["pin" | "unpin" as verb, number] if number.isdecimal() and len(number) < 10:
            _pin(engine, int(number), pinned=verb == "pin")
        case ["summary"]:
            notices = engine.session.conversation.sent_notices
            engine.quote(notices.get(SUMMARY_TOPIC, "This session has not been summarized."))
        case _:
            raise TianshuError(f"Write /context {_USAGE}.")


def _report(engine: EngineState) -> str:
    session = engine.session
    conversation, window = session.conversation, engine.model.context_window
    if conversation.prefix is None:
        return f"Nothing has been sent yet. The window holds {window:,} tokens."
    parts, used = ContextUsage(), conversation.tokens
    parts.catch_up(conversation)
    by_kind = [(kind, tokens, f"{tokens / used:.0%}") for kind, tokens in sorted(parts.kinds, key=lambda row: -row[1])]
    items = dict(enumerate(conversation.messages, 1))
    pinned = [number for number, message in items.items() if message_key(message) in session.compactor.pinned.pins]
    largest = []
    for number in dict.fromkeys([*parts.largest, *pinned]):
        mark = "(pinned) " if number in pinned else ""
        largest.append((number, parts.tokens_of(items[number]), mark + describe_message(items[number])))
    return "\n\n".join(
        [
            f"{used:,} of {window:,} tokens ({used / window:.0%}); compacts {engine.compaction_label}.",
            table([("Kind", "Tokens", "Share"), *by_kind], right=(1, 2)),
            table([("N", "Tokens", "Largest items"), *largest], right=(0, 1)),
            "`/context pin N` keeps an item through compaction.",
        ]
    )


def _pin(engine: EngineState, number: int, pinned: bool) -> None:
    session = engine.session
    messages = session.conversation.messages
    if not 1 <= number <= len(messages):
        raise TianshuError(f"There is no item {number}. /context lists the largest with their numbers.")
    message, pins = messages[number - 1], session.compactor.pinned.pins
    total = sum(estimate_tokens(other) for other in messages if other is message or message_key(other) in pins)
    if pinned and total > (limit := session.compactor.threshold // 4):
        raise TianshuError(f"Pins may total {limit:,} tokens with this model, and these would be {total:,}.")
    session.journal.record(Pinned(message_key(message), pinned))
    engine.say(f"{'Pinned' if pinned else 'Unpinned'}: {describe_message(message)}")


async def _compact(engine: EngineState, focus: str) -> None:
    await engine.session.compactor.on_request(focus)


COMMANDS = (
    SlashCommand(
        "context",
        "Show what fills the window, or pin an item",
        _context,
        _USAGE,
        at_once=True,
        choices=fixed_choices(pin="keep an item through compactions", unpin="let it go", summary="the last summary"),
    ),
    SlashCommand("compact", "Replace the history with a summary", _compact, "[FOCUS]"),
)
