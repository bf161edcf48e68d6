"""/status, /clear and /exit."""

from tianshu_tui import __version__
from tianshu_tui.engine.commands.command import Command, table
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.protocol.text import counted


async def _status(bench: Workbench, _: str) -> None:
    services, session, model = bench.services, bench.session, bench.model
    usage = session.ledger.usage
    rows = [
        ("Tianshu", __version__),
        ("Project", str(services.paths.project)),
        ("Session", f"{session.stored.id}, {counted(session.tally.turns, 'turn')}"),
        ("Model", bench.model_label),
        ("Mode", services.permissions.mode),
        ("Context", f"{session.conversation.tokens:,} of {model.context_window:,} tokens"),
        ("Tokens", f"{usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"),
        ("Cost", bench.cost_label or "unknown: the model has no price"),
    ]
    bench.say(table(rows))


async def _clear(bench: Workbench, _: str) -> None:
    left = bench.session
    bench.switch_to(bench.store.create())
    bench.publish_status()
    way_back = f" `tianshu --resume {left.stored.id}` reopens the last one." if left.tally.turns else ""
    bench.say(f"This is a new session.{way_back}")


async def _exit(bench: Workbench, _: str) -> None:
    bench.leaving = True


COMMANDS = (
    Command("status", "Show the session, its model and what it has cost", _status, at_once=True),
    Command("clear", "Start a new session", _clear),
    Command("exit", "Leave; the session is saved", _exit, at_once=True),
    Command("quit", "The same as /exit", _exit, at_once=True),
)
