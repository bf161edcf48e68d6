"""/status, /sessions, /resume, /clear and /exit."""

import asyncio
import os

from tianshu_tui import __version__
from tianshu_tui.engine import library
from tianshu_tui.engine.commands.command import Command, table
from tianshu_tui.engine.commands.sandbox import sandbox_state
from tianshu_tui.engine.resuming import settle_in
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.text import counted
from tianshu_tui.workspace.threads import to_the_end

LISTED_SESSIONS = 30


async def _status(bench: Workbench, _: str) -> None:
    services, session, model = bench.services, bench.session, bench.model
    usage = session.ledger.usage
    rows = [
        ("Tianshu", __version__),
        ("Project", str(services.paths.project)),
        ("Session", f"{session.stored.id}, {counted(session.tally.turns, 'turn')}"),
        ("Model", bench.model_label),
        ("Mode", bench.mode_label),
        ("Sandbox", await sandbox_state(bench)),
        ("Context", f"{session.conversation.tokens:,} of {model.context_window:,} tokens"),
        ("Tokens", f"{usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"),
        ("Cost", bench.cost_label or "unknown: the model has no price"),
        *([("Server", services.models.server_url)] if services.models.server_url else []),
        *([("Account", bench.balance.label)] if bench.balance.label else []),
    ]
    bench.say(table(rows))


async def _sessions(bench: Workbench, arguments: str) -> None:
    match arguments.split(maxsplit=2):
        case ["export", *rest]:
            await _export(bench, *rest)
        case ["delete", session_id]:
            bench.say(await asyncio.to_thread(library.delete, bench.store, bench.services.paths, session_id))
        case ["delete", *_]:
            raise TianshuError("Write /sessions delete ID, with one id.")
        case _:
            await _browse(bench, arguments)


async def _export(bench: Workbench, start_of_id: str = "", name: str = "") -> None:
    if not (start_of_id or bench.session.stored.log.records):
        raise TianshuError("This session is empty. Write /sessions export ID for another one.")
    session_id = bench.store.find(start_of_id or bench.session.stored.id)
    file = bench.services.paths.launch / os.path.expanduser(name or f"tianshu-{session_id}.md")
    await asyncio.to_thread(library.export, bench.store, session_id, file)
    bench.say(f"Exported to {file}")


async def _browse(bench: Workbench, query: str) -> None:
    services = bench.services
    if services.options.full_screen and (sessions := await asyncio.to_thread(bench.store.summaries)):
        if picked := await bench.dialogs.pick_session(sessions, bench.session.stored.id, query):
            await _resume(bench, picked)
        return
    found = await asyncio.to_thread(library.search, bench.store, query)
    rest = len(found) - LISTED_SESSIONS
    more = f"\nAnd {rest:,} more; `tianshu sessions` lists them all." if rest > 0 else ""
    bench.say(library.listing(found[:LISTED_SESSIONS], query) + more)


async def _resume(bench: Workbench, start_of_id: str) -> None:
    if not start_of_id:
        await _browse(bench, "")
    elif (session_id := bench.store.find(start_of_id)) == bench.session.stored.id:
        bench.say("That session is the one that is open.")
    else:
        await to_the_end(_open(bench, session_id))
        await settle_in(bench)


async def _open(bench: Workbench, session_id: str) -> None:
    await bench.switch_to(await asyncio.to_thread(bench.store.open, session_id))


def _earlier(bench: Workbench) -> dict[str, str]:
    return {session.id: session.title for session in bench.store.summaries() if session.id != bench.session.stored.id}


async def _clear(bench: Workbench, _: str) -> None:
    left = bench.session
    await to_the_end(bench.switch_to(bench.store.create()))
    bench.publish_status()
    way_back = f" `/resume {left.stored.id}` reopens the last one." if left.tally.turns else ""
    bench.say(f"This is a new session.{way_back}")


async def _exit(bench: Workbench, _: str) -> None:
    bench.leaving = True


COMMANDS = (
    Command("status", "Show the session, its model and what it has cost", _status, at_once=True),
    Command("sessions", "Find, export or delete a session", _sessions, "[WORDS|export|delete]"),
    Command("resume", "Open an earlier session", _resume, "[ID]", choices=_earlier),
    Command("clear", "Start a new session", _clear),
    Command("exit", "Leave; the session is saved", _exit, at_once=True),
    Command("quit", "The same as /exit", _exit, at_once=True),
)
