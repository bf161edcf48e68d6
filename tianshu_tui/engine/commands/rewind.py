"""/rewind, /rollback, /undo, /redo and /fork. Each step back leaves a branch of the log to return to."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import BranchLeft, Checkpoint, Entry, Notice, TurnEnded
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import PromptReturned, RewindChoice, RewindOffered, RewindPreviewed
from tianshu_tui.rewind.checkpoints.history import changes_by_path, last_edit, last_turn, records_after
from tianshu_tui.rewind.checkpoints.plan import RewindPlan
from tianshu_tui.rewind.checkpoints.storage import share_checkpoints
from tianshu_tui.rewind.file_restorer import FileRestorer
from tianshu_tui.rewind.points import RewindPoint, branch_points, find_point, prompt_points
from tianshu_tui.session.log import Record
from tianshu_tui.session.metadata import MetadataBuilder
from tianshu_tui.session.store import StoredSession

_RECORDS_AT_ONCE = 200  # A fork copies this many at a time, so that keys are answered in between.


async def browse(engine: EngineState, name: str) -> None:
    """Lists the points to go back to or, given one's name, previews it."""
    log = engine.session.stored.log
    if not name:
        if points := sorted((*prompt_points(log), *branch_points(log)), key=lambda point: -point.record):
            engine.emit(RewindOffered(tuple(RewindChoice(point.name, point.text, point.at) for point in points)))
        return
    try:
        await engine.session.checkpoints.catch_up()
        engine.emit(await _restorer(engine).preview(name, records_after(log, find_point(log, name).record)))
    except TianshuError as error:
        engine.emit(RewindPreviewed(name, warnings=(str(error),)))


async def _rewind(engine: EngineState, arguments: str) -> None:
    log = engine.session.stored.log
    name, *rest = arguments.lower().split() or [""]
    if rest not in ([], ["files"], ["conversation"]):
        raise TianshuError("Use /rewind N, /rewind N files or /rewind N conversation.")
    if name:
        cause, point = " ".join(["/rewind", name, *rest]), find_point(log, name)
        await _rewind_to(engine, point, cause, files=rest != ["conversation"], conversation=rest != ["files"])
    elif not (points := [*prompt_points(log), *branch_points(log)]):
        engine.say("This session has no prompt to go back to.")
    elif engine.options.full_screen:
        await browse(engine, "")
    else:
        engine.say(f"{table([(point.name, point.title) for point in points])}\n/rewind N goes back to just before one.")


async def _rollback(engine: EngineState, _: str) -> None:
    await engine.session.checkpoints.catch_up()
    log = engine.session.stored.log
    if (point := last_turn(log)) is None:
        raise TianshuError("This session has no turn to roll back. Use --continue for the latest session.")
    if plan := await _agreed_plan(engine, records_after(log, point)):
        if_nothing = "The last turn has left no change to roll back."
        await defer_cancellation(_restore_files(engine, plan, "/rollback", if_nothing))


async def _undo(engine: EngineState, _: str) -> None:
    await engine.session.checkpoints.catch_up()
    if (edit := last_edit(engine.session.stored.log)) is None:
        raise TianshuError("No file edit is left to undo. /rollback also takes back what commands changed.")
    if plan := await _agreed_plan(engine, [edit]):
        await defer_cancellation(_restore_files(engine, plan, "/undo", "The last edit had been taken back already."))


async def _redo(engine: EngineState, _: str) -> None:
    if not (left := branch_points(engine.session.stored.log)):
        raise TianshuError("Nothing has been rewound, rolled back or undone in this session.")
    await _rewind_to(engine, left[-1], "/redo")


async def _fork(engine: EngineState, name: str) -> None:
    old = engine.session.stored
    if not old.log.records:
        raise TianshuError("This session is empty, so there is nothing to fork.")
    point = find_point(old.log, name.lower()) if name else None
    await engine.session.checkpoints.catch_up()
    new = engine.store.create()
    try:
        await asyncio.to_thread(share_checkpoints, engine.paths, old.id, new.id)
        new.inherit_artifacts(old)
    except OSError as error:
        new.close()
        raise TianshuError(f"Cannot copy this session's checkpoints ({error}), so it was not forked.") from None
    await defer_cancellation(_continue_in(engine, new, point))


async def _continue_in(engine: EngineState, new: StoredSession, point: RewindPoint | None) -> None:
    old = engine.session.stored
    branch = old.log.branch(point.record if point else None)
    for at in range(0, len(branch), _RECORDS_AT_ONCE):
        new.log.adopt(branch[at : at + _RECORDS_AT_ONCE])
        await asyncio.sleep(0)
    new.log.append(*_end_of_open_turn(branch), Checkpoint())
    await engine.switch_to(new)
    engine.session.save_meta()
    engine.publish_status()
    engine.say(f"This is a fork, and the files are as they were. `/resume {old.id}` reopens the original.")
    if point and point.is_prompt:
        engine.emit(PromptReturned(point.text))


async def _rewind_to(
    engine: EngineState, point: RewindPoint, cause: str, *, files: bool = True, conversation: bool = True
) -> None:
    await engine.session.checkpoints.catch_up()
    records = records_after(engine.session.stored.log, point.record)
    plan = await _agreed_plan(engine, records) if files else RewindPlan()
    if plan and not conversation:
        await defer_cancellation(_restore_files(engine, plan, cause, f"No file has changed since {point.described}."))
    elif plan:
        kept = [] if files else [engine.session.files.label(Path(path)) for path in changes_by_path(records)]
        await defer_cancellation(_restore_all(engine, point, plan, cause, kept))


def _restorer(engine: EngineState) -> FileRestorer:
    asker = engine.dialogs if engine.options.attended else None
    return FileRestorer(engine.session.checkpoints, engine.paths, engine.session.files.label, asker)


async def _agreed_plan(engine: EngineState, records: list[Record]) -> RewindPlan | None:
    if (plan := await _restorer(engine).agreed_plan(records)) is None:
        engine.say("Nothing was changed.")
    return plan


async def _restore_files(engine: EngineState, plan: RewindPlan, cause: str, if_nothing: str) -> None:
    session = engine.session
    if plan.changes:
        session.journal.record(BranchLeft(cause))
    with session.memory.syncing_notebook() if session.memory else nullcontext():
        report = await _restorer(engine).carry_out(plan)
    if plan.changes:
        names = join_limited([step.label for step in plan.changes])
        session.journal.record(Notice("rewind", f"The user took back your changes ({cause}) to: {names}"))
        session.stored.log.sync()
        report.append("/redo takes this back.")
    engine.say("\n".join(report) or if_nothing)


async def _restore_all(engine: EngineState, point: RewindPoint, plan: RewindPlan, cause: str, kept: list[str]) -> None:
    session, log = engine.session, engine.session.stored.log
    session.journal.record(BranchLeft(cause))
    kept += [step.label for step in plan.steps if step.doubt]
    notices = [Notice("rewind", f"Changed on disk since this point: {join_limited(kept)}")] if kept else []
    with session.memory.syncing_notebook() if session.memory else nullcontext():
        report = await _restorer(engine).carry_out(plan)
        log.move_head(point.record, *_end_of_open_turn(log.branch(point.record)), *notices)
    await engine.reload()
    engine.say("\n".join([f"Went back to {point.described}.", *report, "/redo takes this back."]))
    if point.is_prompt:
        engine.emit(PromptReturned(point.text))


def _end_of_open_turn(branch: list[Record]) -> list[Entry]:
    """A branch that ends just before a steering prompt ends inside a turn, so that turn must be closed."""
    tally = MetadataBuilder()
    for record in branch:
        tally.apply(record.entry)
    return [TurnEnded("interrupted", "Rewound to here.")] if tally.ended == "running" else []


COMMANDS = (
    SlashCommand("rewind", "Go back to before a prompt, files included", _rewind, "[N [files|conversation]]"),
    SlashCommand("rollback", "Restore the files of the last turn, and keep the conversation", _rollback),
    SlashCommand("undo", "Take back the last file edit", _undo),
    SlashCommand("redo", "Return to where you last went back from", _redo),
    SlashCommand("fork", "Go on in a copy of this session, from here or from before a prompt", _fork, "[N]"),
)
