"""Going back: the files, the conversation or both. Each step back leaves a branch to return to."""

import asyncio
from pathlib import Path

from tianshu_tui.base.text import counted, listed
from tianshu_tui.base.threads import to_the_end
from tianshu_tui.engine.memory import notebook_following
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import BranchLeft, Checkpoint, Entry, Notice, TurnEnded
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import PromptReturned, RewindChoice, RewindOffered, RewindPreviewed
from tianshu_tui.rewind.checkpoints.history import changes_by_path, last_edit, last_turn, records_after
from tianshu_tui.rewind.checkpoints.plan import CheckpointMissing, Plan, Step, plan_reversal
from tianshu_tui.rewind.checkpoints.restoring import restore
from tianshu_tui.rewind.checkpoints.space import share_checkpoints
from tianshu_tui.rewind.points import Point, branches, find_point, prompts
from tianshu_tui.session.log import Record
from tianshu_tui.session.store import StoredSession
from tianshu_tui.session.tally import Tally
from tianshu_tui.workspace.files.diffs import lines_of

PREVIEWED_FILES = 50
PREVIEWED_LINES = 400  # Of each file.
_RECORDS_AT_ONCE = 200  # Keys are answered in between.
_KEEP, _KEEP_ALL, _INSIST, _INSIST_ALL = "Keep it", "Keep all of them", "Go back anyway", "Go back in all of them"
_GO_ON, _CANCEL = "Go back", "Cancel"


async def rewind(
    engine: EngineState, point: Point, cause: str, *, files: bool = True, conversation: bool = True
) -> None:
    await engine.session.checkpoints.catch_up()
    records = records_after(engine.session.stored.log, point.record)
    plan = await _agreed(engine, records) if files else Plan()
    if plan and not conversation:
        await to_the_end(_restore_files(engine, plan, cause, f"No file has changed since {point.described}."))
    elif plan:
        kept = [] if files else [engine.session.files.label(Path(path)) for path in changes_by_path(records)]
        await to_the_end(_go_to(engine, point, plan, cause, kept))


async def roll_back(engine: EngineState) -> None:
    await engine.session.checkpoints.catch_up()
    log = engine.session.stored.log
    if (point := last_turn(log)) is None:
        raise TianshuError("This session has no turn to roll back. Use --continue for the latest session.")
    if plan := await _agreed(engine, records_after(log, point)):
        await to_the_end(_restore_files(engine, plan, "/rollback", "The last turn has left no change to roll back."))


async def undo_edit(engine: EngineState) -> None:
    await engine.session.checkpoints.catch_up()
    if (edit := last_edit(engine.session.stored.log)) is None:
        raise TianshuError("No file edit is left to undo. /rollback also takes back what commands changed.")
    if plan := await _agreed(engine, [edit]):
        await to_the_end(_restore_files(engine, plan, "/undo", "The last edit had been taken back already."))


async def fork(engine: EngineState, point: Point | None) -> None:
    await engine.session.checkpoints.catch_up()
    old, new = engine.session.stored, engine.store.create()
    try:
        await asyncio.to_thread(share_checkpoints, engine.services.paths, old.id, new.id)
        new.inherit_artifacts(old)
    except OSError as error:
        new.close()
        raise TianshuError(f"Cannot copy this session's checkpoints ({error}), so it was not forked.") from None
    await to_the_end(_go_on_in(engine, new, point))


async def _go_on_in(engine: EngineState, new: StoredSession, point: Point | None) -> None:
    old = engine.session.stored
    branch = old.log.branch(point.record if point else None)
    for at in range(0, len(branch), _RECORDS_AT_ONCE):
        new.log.adopt(branch[at : at + _RECORDS_AT_ONCE])
        await asyncio.sleep(0)
    new.log.append(*_closing(branch), Checkpoint())
    await engine.switch_to(new)
    engine.session.save_meta()
    engine.publish_status()
    engine.say(f"This is a fork, and the files are as they were. `/resume {old.id}` reopens the original.")
    if point and point.is_prompt:
        engine.services.emit(PromptReturned(point.text))


async def browse(engine: EngineState, name: str) -> None:
    """Lists the points or, given one's name, previews it."""
    log, emit = engine.session.stored.log, engine.services.emit
    if not name:
        if points := sorted((*prompts(log), *branches(log)), key=lambda point: -point.record):
            emit(RewindOffered(tuple(RewindChoice(point.name, point.text, point.at) for point in points)))
        return
    try:
        await engine.session.checkpoints.catch_up()
        plan = await _plan(engine, records_after(log, find_point(log, name).record))
    except TianshuError as error:
        emit(RewindPreviewed(name, warnings=(str(error),)))
        return
    warnings = [f"{step.trouble}. You will be asked." for step in plan.steps[:PREVIEWED_FILES] if step.doubt]
    diff = await asyncio.to_thread(lambda: "".join(map(_preview, plan.changes[:PREVIEWED_FILES])))
    emit(RewindPreviewed(name, len(plan.changes), diff, (*warnings, *plan.limits)))


async def _plan(engine: EngineState, records: list[Record]) -> Plan:
    try:
        return await asyncio.to_thread(
            plan_reversal, records, engine.session.checkpoints.copies, engine.session.files.label
        )
    except CheckpointMissing as error:
        advice = "So the files cannot go back that far, and nothing was changed. `/rewind N conversation` needs none."
        raise TianshuError(f"{error} {advice}") from None


async def _agreed(engine: EngineState, records: list[Record]) -> Plan | None:
    """None if the user calls it off. With nobody to ask, whatever is in doubt stays."""
    plan, ask = await _plan(engine, records), engine.services.dialogs.ask
    if not engine.services.options.attended:
        return plan
    answer: str | None = _GO_ON
    if plan.limits and plan.steps:
        answer = await ask("\n".join(["Not everything can go back.", *plan.limits]), (_GO_ON, _CANCEL), default=_GO_ON)
    doubtful = [at for at, step in enumerate(plan.steps) if step.doubt]
    for at in doubtful:
        step = plan.steps[at]
        if answer not in (None, _CANCEL, _KEEP_ALL, _INSIST_ALL):
            for_all = (_KEEP_ALL, _INSIST_ALL) if at != doubtful[-1] else ()
            question = f"{step.trouble}. Going back anyway would do this:\n\n{_preview(step.insisting()).rstrip()}"
            answer = await ask(question, (_KEEP, _INSIST, *for_all, _CANCEL), default=_KEEP)
        if answer in (_INSIST, _INSIST_ALL):
            plan.steps[at] = step.insisting()
    if answer in (None, _CANCEL):
        engine.say("Nothing was changed.")
        return None
    return plan


async def _restore_files(engine: EngineState, plan: Plan, cause: str, if_nothing: str) -> None:
    session = engine.session
    if plan.changes:
        session.journal.record(BranchLeft(cause))
    with notebook_following(session.memory):
        report = await _carry_out(engine, plan)
    if plan.changes:
        names = listed([step.label for step in plan.changes])
        session.journal.record(Notice("rewind", f"The user took back your changes ({cause}) to: {names}"))
        session.stored.log.sync()
        report.append("/redo takes this back.")
    engine.say("\n".join(report) or if_nothing)


async def _go_to(engine: EngineState, point: Point, plan: Plan, cause: str, kept: list[str]) -> None:
    log = engine.session.stored.log
    engine.session.journal.record(BranchLeft(cause))
    kept += [step.label for step in plan.steps if step.doubt]
    told = [Notice("rewind", f"Changed on disk since this point: {listed(kept)}")] if kept else []
    with notebook_following(engine.session.memory):
        report = await _carry_out(engine, plan)
        log.move_head(point.record, *_closing(log.branch(point.record)), *told)
    await engine.reload()
    engine.say("\n".join([f"Went back to {point.described}.", *report, "/redo takes this back."]))
    if point.is_prompt:
        engine.services.emit(PromptReturned(point.text))


async def _carry_out(engine: EngineState, plan: Plan) -> list[str]:
    changes, kept = plan.changes, [step for step in plan.steps if step.doubt]
    failures = await restore(changes, plan.reverses, engine.session.checkpoints, engine.services.paths)
    report = []
    for verb, exists in (("Restored", True), ("Removed", False)):
        if names := [step.label for step in changes if bool(step.wanted) == exists and step.path not in failures]:
            report.append(f"{verb} {listed(names)}.")
    report += [f"{step.trouble}, so that change was left as it is." for step in kept[:PREVIEWED_FILES]]
    if rest := kept[PREVIEWED_FILES:]:
        report.append(f"So were those to {listed([step.label for step in rest])}.")
    return [*report, *failures.values(), *plan.limits]


def _closing(branch: list[Record]) -> list[Entry]:
    """Before a prompt that steered a turn, that turn is still running."""
    tally = Tally()
    for record in branch:
        tally.apply(record.entry)
    return [TurnEnded("interrupted", "Rewound to here.")] if tally.ended == "running" else []


def _preview(step: Step) -> str:
    lines = lines_of(step.diff())
    rest = f"… and {counted(len(lines) - PREVIEWED_LINES, 'more line')}\n" if len(lines) > PREVIEWED_LINES else ""
    return "".join(lines[:PREVIEWED_LINES]) + rest
