"""`tianshu sessions`: lists, shows, exports and deletes stored sessions."""

from pathlib import Path

import click

from tianshu_tui.base.text import escape_controls, pluralize
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.first_session import bring_along
from tianshu_tui.presentation.session_list import last_used
from tianshu_tui.rewind.checkpoints.storage import delete_checkpoints
from tianshu_tui.session import library
from tianshu_tui.session.store import SessionStore


@click.group(invoke_without_command=True)
@click.option("-C", "folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".",
              metavar="DIR", help="Use that folder's sessions.")  # fmt: skip
@click.pass_context
def command(context: click.Context, folder: Path) -> None:
    """Manage this folder's sessions. The start of an ID is enough."""
    paths = context.meta["paths"] = Paths.around(folder)
    context.obj = SessionStore(paths.sessions, lambda text: click.echo(text, err=True))
    if moved := bring_along(context.obj, paths):
        click.echo(escape_controls(moved), err=True)
    if not context.invoked_subcommand:
        context.invoke(list_sessions, words=())


@command.command("list")
@click.argument("words", nargs=-1)
@click.pass_obj
def list_sessions(store: SessionStore, words: tuple[str, ...]) -> None:
    """List sessions, latest first. With WORDS, list those that contain them all."""
    query = " ".join(words)
    click.echo(escape_controls(library.listing(library.search(store, query), query)))


@command.command()
@click.argument("session_id", metavar="ID")
@click.pass_obj
def show(store: SessionStore, session_id: str) -> None:
    """Print a session's latest prompts and its last answer."""
    session = store.summary(store.find(session_id))
    facts = f"{session.id}  {last_used(session)}  {session.model}  {pluralize(session.turns, 'turn')}"
    prompts = (f"> {prompt}" for prompt in session.prompts)
    click.echo(escape_controls("\n".join([session.title, facts, "", *prompts, session.answer])))


@command.command()
@click.argument("session_id", metavar="ID")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write a new file.")
@click.pass_obj
def export(store: SessionStore, session_id: str, output: Path | None) -> None:
    """Print the whole conversation as Markdown."""
    if output:
        library.export(store, session_id, output)
    else:
        click.echo(library.markdown(store, session_id).encode(), nl=False)


@command.command()
@click.argument("session_ids", metavar="ID...", nargs=-1, required=True)
@click.pass_obj
def delete(store: SessionStore, session_ids: tuple[str, ...]) -> None:
    """Delete sessions for good, with their artifacts and checkpoints."""
    paths = click.get_current_context().meta["paths"]
    for session_id in [store.find(start) for start in session_ids]:
        click.echo(escape_controls(library.delete(store, paths, session_id, delete_checkpoints)))
