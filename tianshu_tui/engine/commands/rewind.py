"""/rewind, /rollback, /undo, /redo and /fork. Each step back leaves a branch of the log to return to."""

import asyncio
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.policy.boundary import is_within
from tianshu_tui.protocol.entries import BranchLeft, Checkpoint, Entry, Notice, Rewound, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced, PromptReturned, RewindChoice, RewindOffered, RewindPreviewed
from tianshu_tui.rewind.checkpoints.history import changes_by_path, last_edit, last_turn, records_after, step_back
from tianshu_tui.rewind.checkpoints.plan import RewindPlan
from tianshu_tui.rewind.checkpoints.storage import share_checkpoints
from tianshu_tui.rewind.file_restorer import FileRestorer, RestoreReport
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
    if with_unsure := rest[-1:] == ["all"]:
        rest.pop()
    if rest not in ([], ["files"], ["conversation"]):
        raise TianshuError("Use /rewind N, /rewind N files or /rewind N conversation.")
    if name:
        cause, point = " ".join(["/rewind", name, *rest]), find_point(log, name)
        files, conversation = rest != ["conversation"], rest != ["files"]
        await _rewind_to(engine, point, cause, files=files, conversation=conversation, with_unsure=with_unsure)
    elif not (points := [*prompt_points(log), *branch_points(log)]):
        engine.say("This session has no prompt to go back to.")
    elif engine.options.full_screen:
        await browse(engine, "")
    else:
        engine.say(f"{table([(point.name, point.title) for point in points])}\n/rewind N goes back to just before one.")


async def _rollback(engine: EngineState, arguments: str) -> None:
    await engine.session.checkpoints.catch_up()
    log = engine.session.stored.log
    if (point := last_turn(log)) is None:
        raise TianshuError("This session has no turn to roll back. Use --continue for the latest session.")
    if plan := await _agreed_plan(engine, records_after(log, point), with_unsure=arguments.lower() == "all"):
        if_nothing = "The last turn has left no change to roll back."
        await defer_cancellation(_restore_files(engine, plan, "/rollback", if_nothing))


async def _undo(engine: EngineState, arguments: str) -> None:
    await engine.session.checkpoints.catch_up()
    if (edit := last_edit(engine.session.stored.log)) is None:
        raise TianshuError("No file edit is left to undo. /rollback also takes back what commands changed.")
    if plan := await _agreed_plan(engine, [edit], always_ask=False, with_unsure=arguments.lower() == "all"):
        await defer_cancellation(_restore_files(engine, plan, "/undo", "The last edit had been taken back already."))


async def _redo(engine: EngineState, arguments: str) -> None:
    """It reverses only the step back, so whatever was done since stays."""
    await engine.session.checkpoints.catch_up()
    log = engine.session.stored.log
    if not (left := branch_points(log)):
        raise TianshuError("Nothing has been rewound, rolled back or undone in this session.")
    if arguments:
        await _redo_files(engine, arguments)
        return
    point = left[-1]
    later = [record.entry for record in list(log.records.values()) if record.id > point.record]
    if not (plan := await _agreed_plan(engine, step_back(log, point.record), reverses=point.cause)):
        return
    if any(isinstance(entry, UserMessage) for entry in later):
        nothing = f"The files are as they were. `/rewind {point.name} conversation` returns to that conversation."
        await defer_cancellation(_restore_files(engine, plan, "/redo", nothing))
    elif plan.steps or plan.limits or any(isinstance(entry, Rewound) for entry in later):
        await defer_cancellation(_restore_all(engine, point, plan, "/redo", []))
    else:
        engine.say("The last step back has been returned already. `/redo FILE` returns a file from an earlier one.")


async def _redo_files(engine: EngineState, name: str) -> None:
    """Returns a file, or those in a folder, from the last step back that changed it."""
    log, places = engine.session.stored.log, (engine.paths.launch, engine.paths.project)
    targets = [os.path.normpath(place / os.path.expanduser(name.removeprefix("@"))) for place in places]
    for point in reversed(branch_points(log)):
        records = step_back(log, point.record)
        changed = [path for path, each in changes_by_path(records, with_others=True).items() if not each[0].git_folder]
        for target in targets:
            if paths := {path for path in changed if is_within(path, [target])}:
                plan = await _agreed_plan(
                    engine, records, always_ask=len(paths) > 1, only=paths.__contains__, reverses=point.cause
                )
                if plan:
                    plan.reverses = ()
                    await defer_cancellation(_restore_files(engine, plan, "", f"{name} is as it was before."))
                return
    raise TianshuError(f"Going back has not changed {name} in this session.")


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
    engine: EngineState, point: RewindPoint, cause: str, *, files: bool, conversation: bool, with_unsure: bool
) -> None:
    await engine.session.checkpoints.catch_up()
    records = records_after(engine.session.stored.log, point.record)
    plan = await _agreed_plan(engine, records, with_unsure=with_unsure) if files else RewindPlan()
    if plan and not conversation:
        await defer_cancellation(_restore_files(engine, plan, cause, f"No file has changed since {point.described}."))
    elif plan:
        kept = [] if files else [engine.session.files.label(Path(path)) for path in changes_by_path(records)]
        await defer_cancellation(_restore_all(engine, point, plan, cause, kept))


def _restorer(engine: EngineState) -> FileRestorer:
    ask = engine.dialogs.pick_files if engine.options.attended else None
    return FileRestorer(engine.session.checkpoints, engine.paths, engine.session.files.label, ask)


async def _agreed_plan(
    engine: EngineState,
    records: list[Record],
    *,
    always_ask: bool = True,
    with_unsure: bool = False,
    only: Callable[[str], bool] = bool,
    reverses: str = "",
) -> RewindPlan | None:
    """The app lists the files first. Other front ends ask only if something is in doubt or cannot go back."""
    always_ask = always_ask and engine.options.full_screen and engine.options.lists_restores
    plan = await _restorer(engine).agreed_plan(
        records, always_ask=always_ask, with_unsure=with_unsure, only=only, reverses=reverses
    )
    if plan is None:
        engine.say("Nothing was changed.")
    return plan


def _report(engine: EngineState, text: str, report: RestoreReport) -> None:
    engine.say(text)
    if not (report.is_complete or engine.options.attended):
        engine.emit(Announced("Not everything could go back.", "error"))


async def _restore_files(engine: EngineState, plan: RewindPlan, cause: str, if_nothing: str) -> None:
    """Without a `cause`, it leaves no point to return to, so that /redo keeps its meaning."""
    session = engine.session
    if plan.changes and cause:
        session.journal.record(BranchLeft(cause))
    with session.memory.syncing_notebook() if session.memory else nullcontext():
        report = await _restorer(engine).carry_out(plan)
    if plan.changes:
        names = join_limited(list(dict.fromkeys(step.label for step in plan.changes)))
        what = "brought back earlier versions of" if cause in ("", "/redo") else f"took back your changes ({cause}) to"
        session.journal.record(Notice("rewind", f"The user {what}: {names}"))
        session.stored.log.sync()
    hint = ["/redo takes this back, and /redo FILE one file."] if plan.changes and cause else []
    _report(engine, "\n".join([*report.lines, *hint]) or if_nothing, report)


async def _restore_all(engine: EngineState, point: RewindPoint, plan: RewindPlan, cause: str, kept: list[str]) -> None:
    session, log = engine.session, engine.session.stored.log
    session.journal.record(BranchLeft(cause))
    kept += dict.fromkeys(step.label for step in plan.steps if step.doubt or step.wanted == step.now)
    notices = [Notice("rewind", f"Changed on disk since this point: {join_limited(kept)}")] if kept else []
    with session.memory.syncing_notebook() if session.memory else nullcontext():
        report = await _restorer(engine).carry_out(plan)
        log.move_head(point.record, *_end_of_open_turn(log.branch(point.record)), *notices)
    await engine.reload()
    if cause != "/redo":
        went = f"Went back to {point.described}."
    elif point.cause == "/redo":
        went = "Took back the last /redo."
    else:
        went = f"Returned to where you were before {point.cause}."
    hint = "Another /redo takes this back." if cause == "/redo" else "/redo takes this back."
    _report(engine, "\n".join([went, *report.lines, hint]), report)
    if point.is_prompt:
        engine.emit(PromptReturned(point.text))


def _end_of_open_turn(branch: list[Record]) -> list[Entry]:
    """A branch that ends just before a steering prompt ends inside a turn, so that turn must be closed."""
    tally = MetadataBuilder()
    for record in branch:
        tally.apply(record.entry)
    return [TurnEnded("interrupted", "Rewound to here.")] if tally.ended == "running" else []


COMMANDS = (
    SlashCommand("rewind", "Go back to before a prompt, files included", _rewind, "[N [files|conversation] [all]]"),
    SlashCommand("rollback", "Restore the files of the last turn, and keep the conversation", _rollback, "[all]"),
    SlashCommand("undo", "Take back the last file edit", _undo, "[all]"),
    SlashCommand("redo", "Reverse the last undo or rewind, or one file of it", _redo, "[FILE]"),
    SlashCommand("fork", "Continue in a copy of this session, from here or from before a prompt", _fork, "[N]"),
)
