"""Opening the first session. It needs none of the engine's heavy parts, so the history shows before they load."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tianshu_tui.config.jsonfile import merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.entries import TurnEnded, UserMessage
from tianshu_tui.protocol.events import Emit, SessionGlimpsed, SessionOpened
from tianshu_tui.session.log import Record
from tianshu_tui.session.moving import candidates
from tianshu_tui.session.store import SessionBusy, SessionStore, StoredSession, is_open

DRAWING_SECONDS = 0.01  # Lets the app draw the log's tail before a busy thread slows it down.


async def first_session(store: SessionStore, options: Options, paths: Paths, emit: Emit) -> tuple[StoredSession, str]:
    """Also returns an explanation, if the session is new although the user may expect an old one."""
    if options.resume is not None:
        return await _reopen(store, store.find(options.resume), options, emit), ""
    must_continue = options.start == "continue"
    wants_latest = must_continue or (options.start == "as_configured" and not _starts_anew(paths))
    if not (wants_latest and (ids := store.ids())):
        return store.create(), "This folder has no session to continue, so this is a new one." if must_continue else ""
    if must_continue:
        return await _reopen(store, ids[0], options, emit), ""
    with suppress(SessionBusy):
        return await _reopen(store, ids[0], options, emit), ""
    return store.create(), "This folder's latest session is open elsewhere, so this is a new one."


def bring_along(store: SessionStore, paths: Paths, wanted_id: str | None = None) -> str:
    """If the folder lacks sessions because it was moved, fetches them, and returns what to tell the user."""
    has_session = any(session_id.startswith(wanted_id or "") for session_id in store.ids())
    if has_session or not (found := list(candidates(paths.all_sessions, paths.launch, wanted_id))):
        return ""
    from tianshu_tui.engine.moved_folder import follow_move

    return follow_move(paths, found)


def opened_event(stored: StoredSession, paths: Paths) -> SessionOpened:
    records = stored.log.branch()
    history = tuple(record.entry for record in records)
    return SessionOpened(stored.id, str(paths.launch), history, tuple(_turn_seconds(records)))


def _turn_seconds(records: Sequence[Record]) -> Iterator[float]:
    """A turn lasts until the record before its end, because after a crash the end is logged at the next start."""
    began = last = None
    for record in records:
        if isinstance(record.entry, UserMessage):
            began = began or record.at
        elif isinstance(record.entry, TurnEnded):
            yield last - began if began and last else 0.0
            began = None
        last = record.at


async def _reopen(store: SessionStore, session_id: str, options: Options, emit: Emit) -> StoredSession:
    if not (options.glimpses and (tail := store.tail(session_id))) or is_open(store.folder, session_id):
        return store.open(session_id)
    emit(SessionGlimpsed(tuple(tail)))
    await asyncio.sleep(DRAWING_SECONDS)
    return await asyncio.to_thread(store.open, session_id)


def _starts_anew(paths: Paths) -> bool:
    """Reads the raw setting, since the config is loaded and validated only after the history is shown."""
    agent = merged(read_json(paths.user_config), read_json(paths.project_config)).get("agent")
    return isinstance(agent, dict) and agent.get("start") == "new"
