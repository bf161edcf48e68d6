"""/status, /sessions, /resume, /rename, /clear and /exit."""

import asyncio
import os

from tianshu_tui import __version__
from tianshu_tui.base.text import escape_controls, one_line, pluralize
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.commands.sandbox import sandbox_state
from tianshu_tui.engine.resuming import resume_model
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.storage import delete_checkpoints
from tianshu_tui.session import library
from tianshu_tui.session.metadata import TITLE_CHARACTERS

LISTED_SESSIONS = 30


async def _status(engine: EngineState, _: str) -> None:
    session, model = engine.session, engine.model
    usage = session.ledger.usage
    rows = [
        ("Tianshu", __version__),
        ("Project", str(engine.paths.project)),
        ("Session", f"{session.stored.id}, {pluralize(session.tally.turns, 'turn')}"),
        ("Model", engine.model_label),
        ("Mode", engine.mode_label),
        ("Sandbox", await sandbox_state(engine)),
        ("Context", f"{session.conversation.tokens:,} of {model.context_window:,} tokens"),
        ("Tokens", f"{usage.input_tokens:,} in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"),
        ("Cost", engine.cost_label or "unknown: the model has no price"),
        *([("Server", engine.models.server_url)] if engine.models.server_url else []),
        *([("Account", engine.balance.label)] if engine.balance.label else []),
    ]
    engine.say(table(rows))


async def _sessions(engine: EngineState, arguments: str) -> None:
    match arguments.split(maxsplit=2):
        case ["export", *rest]:
            await _export(engine, *rest)
        case ["delete", session_id]:
            done = await asyncio.to_thread(library.delete, engine.store, engine.paths, session_id, delete_checkpoints)
            engine.say(done)
        case ["delete", *_]:
            raise TianshuError("Write /sessions delete ID, with one id.")
        case _:
            await _browse(engine, arguments)


async def _export(engine: EngineState, start_of_id: str = "", name: str = "") -> None:
    if not (start_of_id or engine.session.stored.log.records):
        raise TianshuError("This session is empty. Write /sessions export ID for another one.")
    session_id = engine.store.find(start_of_id or engine.session.stored.id)
    file = engine.paths.launch / os.path.expanduser(name or f"tianshu-{session_id}.md")
    await asyncio.to_thread(library.export, engine.store, session_id, file)
    engine.say(f"Exported to {file}")


async def _browse(engine: EngineState, query: str) -> None:
    if engine.options.full_screen and (sessions := await asyncio.to_thread(engine.store.summaries)):
        if picked := await engine.dialogs.pick_session(sessions, engine.session.stored.id, query):
            await _resume(engine, picked)
        return
    found = await asyncio.to_thread(library.search, engine.store, query)
    rest = len(found) - LISTED_SESSIONS
    more = f"\nAnd {rest:,} more; `tianshu sessions` lists them all." if rest > 0 else ""
    engine.say(library.listing(found[:LISTED_SESSIONS], query) + more)


async def _resume(engine: EngineState, start_of_id: str) -> None:
    if not start_of_id:
        await _browse(engine, "")
    elif (session_id := engine.store.find(start_of_id)) == engine.session.stored.id:
        engine.say("That session is the one that is open.")
    else:
        await defer_cancellation(_open(engine, session_id))
        await resume_model(engine)


async def _open(engine: EngineState, session_id: str) -> None:
    await engine.switch_to(await asyncio.to_thread(engine.store.open, session_id))


def _other_sessions(engine: EngineState) -> dict[str, str]:
    return {session.id: session.title for session in engine.store.summaries() if session.id != engine.session.stored.id}


async def _rename(engine: EngineState, text: str) -> None:
    session = engine.session
    if not (title := one_line(escape_controls(engine.masker.mask(text)))):
        raise TianshuError("Write /rename TITLE.")
    if len(title) > TITLE_CHARACTERS:
        raise TianshuError(f"A title has at most {TITLE_CHARACTERS} characters.")
    session.stored.rename(title)
    session.tally.title = title
    session.save_meta()
    engine.publish_status()
    engine.say(f"This session is now called: {title}")


async def _clear(engine: EngineState, _: str) -> None:
    left = engine.session
    await defer_cancellation(engine.switch_to(engine.store.create()))
    engine.publish_status()
    way_back = f" `/resume {left.stored.id}` reopens the last one." if left.tally.turns else ""
    engine.say(f"This is a new session.{way_back}")


async def _exit(engine: EngineState, _: str) -> None:
    jobs = [f"  {job.title}" for job in engine.shell.jobs.listed() if not job.run.ended.is_set()]
    question = "\n".join([f"Leaving stops {pluralize(len(jobs), 'job')}:", *jobs])
    if not (jobs and engine.options.full_screen) or await engine.dialogs.ask(question, ("Stay", "Leave")) == "Leave":
        engine.leaving = True


_CLEAR = SlashCommand("clear", "Start a new session", _clear)
COMMANDS = (
    SlashCommand("status", "Show the session, its model and what it has cost", _status, at_once=True),
    SlashCommand("sessions", "Find, export or delete a session", _sessions, "[WORDS|export|delete]"),
    SlashCommand("resume", "Open an earlier session", _resume, "[ID]", choices=_other_sessions),
    SlashCommand("rename", "Give this session a title", _rename, "TITLE", at_once=True, replaceable=True),
    _CLEAR,
    _CLEAR.alias("new"),
    SlashCommand("exit", "Save the session and leave", _exit, at_once=True),
    SlashCommand("quit", "The same as /exit", _exit, at_once=True),
)
