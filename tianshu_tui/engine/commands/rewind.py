"""/rewind, /rollback, /undo, /redo and /fork. What they need is loaded when one is first used."""

from tianshu_tui.engine.commands.command import Command, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.points import branches, find_point, prompts


async def _rewind(engine: EngineState, arguments: str) -> None:
    from tianshu_tui.engine.rewinding import browse, rewind

    log = engine.session.stored.log
    name, *rest = arguments.lower().split() or [""]
    if rest not in ([], ["files"], ["conversation"]):
        raise TianshuError("Use /rewind N, /rewind N files or /rewind N conversation.")
    if name:
        cause, point = " ".join(["/rewind", name, *rest]), find_point(log, name)
        await rewind(engine, point, cause, files=rest != ["conversation"], conversation=rest != ["files"])
    elif not (points := [*prompts(log), *branches(log)]):
        engine.say("This session has no prompt to go back to.")
    elif engine.services.options.full_screen:
        await browse(engine, "")
    else:
        engine.say(f"{table([(point.name, point.title) for point in points])}\n/rewind N goes back to just before one.")


async def _rollback(engine: EngineState, _: str) -> None:
    from tianshu_tui.engine.rewinding import roll_back

    await roll_back(engine)


async def _undo(engine: EngineState, _: str) -> None:
    from tianshu_tui.engine.rewinding import undo_edit

    await undo_edit(engine)


async def _redo(engine: EngineState, _: str) -> None:
    from tianshu_tui.engine.rewinding import rewind

    if not (left := branches(engine.session.stored.log)):
        raise TianshuError("Nothing has been rewound, rolled back or undone in this session.")
    await rewind(engine, left[-1], "/redo")


async def _fork(engine: EngineState, name: str) -> None:
    from tianshu_tui.engine.rewinding import fork

    if not engine.session.stored.log.records:
        raise TianshuError("This session is empty, so there is nothing to fork.")
    await fork(engine, find_point(engine.session.stored.log, name.lower()) if name else None)


COMMANDS = (
    Command("rewind", "Go back to before a prompt, files included", _rewind, "[N [files|conversation]]"),
    Command("rollback", "Restore the files of the last turn, and keep the conversation", _rollback),
    Command("undo", "Take back the last file edit", _undo),
    Command("redo", "Return to where you last went back from", _redo),
    Command("fork", "Go on in a copy of this session, from here or from before a prompt", _fork, "[N]"),
)
