"""Listing, exporting and deleting stored sessions, for the slash commands and the command line alike."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, write_atomically
from tianshu_tui.config.paths import Paths
from tianshu_tui.presentation.session_list import SessionSearch, last_used
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.sessions import SessionSummary
from tianshu_tui.session.markdown import to_markdown
from tianshu_tui.session.store import SessionStore


def search(store: SessionStore, query: str) -> list[SessionSummary]:
    return SessionSearch(store.summaries()).matching(query)


def listing(sessions: Sequence[SessionSummary], query: str) -> str:
    if not sessions:
        return f"No session of this folder matches {query}." if query else "This folder has no sessions yet."
    rows = (f"{session.id}  {last_used(session)}  {session.turns:>5}  {session.title}" for session in sessions)
    return "\n".join([f"{'Id':<8}  {'Last used':<16}  Turns  Title", *rows])


def markdown(store: SessionStore, start_of_id: str) -> str:
    session_id = store.find(start_of_id)
    return to_markdown(store.summary(session_id), store.history(session_id))


def export(store: SessionStore, start_of_id: str, file: Path) -> None:
    data = markdown(store, start_of_id).encode()
    try:
        if file.exists():
            raise TianshuError(f"{file} already exists. Name another file.")
        write_atomically(file, data, PRIVATE_FILE)
    except OSError as error:
        raise TianshuError(f"Cannot write {file}: {error.strerror}. Name another file.") from None


def delete(store: SessionStore, paths: Paths, start_of_id: str, free_checkpoints: Callable[[Paths, str], None]) -> str:
    """Returns what to tell the user."""
    session = store.summary(store.find(start_of_id))
    store.delete(session.id)
    free_checkpoints(paths, session.id)
    with suppress(OSError):
        paths.published_changes(session.id).unlink()
    return f"Deleted session {session.id}: {session.title}"
