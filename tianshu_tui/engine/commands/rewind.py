"""/rewind, /rollback, /undo, /redo and /fork. What they need is loaded when one is first used."""

from tianshu_tui.engine.commands.command import Command, table
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.session.points import branches, find_point, prompts


async def _rewind(bench: Workbench, arguments: str) -> None:
    from tianshu_tui.engine.rewinding import browse, rewind

    log = bench.session.stored.log
    name, *rest = arguments.lower().split() or [""]
    if rest not in ([], ["files"], ["conversation"]):
        raise TianshuError("Use /rewind N, /rewind N files or /rewind N conversation.")
    if name:
        cause, point = " ".join(["/rewind", name, *rest]), find_point(log, name)
        await rewind(bench, point, cause, files=rest != ["conversation"], conversation=rest != ["files"])
    elif not (points := [*prompts(log), *branches(log)]):
        bench.say("This session has no prompt to go back to.")
    elif bench.services.options.full_screen:
        await browse(bench, "")
    else:
        bench.say(f"{table([(point.name, point.title) for point in points])}\n/rewind N goes back to just before one.")


async def _rollback(bench: Workbench, _: str) -> None:
    from tianshu_tui.engine.rewinding import roll_back

    await roll_back(bench)


async def _undo(bench: Workbench, _: str) -> None:
    from tianshu_tui.engine.rewinding import undo_edit

    await undo_edit(bench)


async def _redo(bench: Workbench, _: str) -> None:
    from tianshu_tui.engine.rewinding import rewind

    if not (left := branches(bench.session.stored.log)):
        raise TianshuError("Nothing has been rewound, rolled back or undone in this session.")
    await rewind(bench, left[-1], "/redo")


async def _fork(bench: Workbench, name: str) -> None:
    from tianshu_tui.engine.rewinding import fork

    if not bench.session.stored.log.records:
        raise TianshuError("This session is empty, so there is nothing to fork.")
    await fork(bench, find_point(bench.session.stored.log, name.lower()) if name else None)


COMMANDS = (
    Command("rewind", "Go back to before a prompt, files included", _rewind, "[N [files|conversation]]"),
    Command("rollback", "Restore the files of the last turn, and keep the conversation", _rollback),
    Command("undo", "Take back the last file edit", _undo),
    Command("redo", "Return to where you last went back from", _redo),
    Command("fork", "Go on in a copy of this session, from here or from before a prompt", _fork, "[N]"),
)
