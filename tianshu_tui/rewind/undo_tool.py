"""The `undo` tool, with which the model reverts its last file edit."""

import asyncio
from pathlib import Path

from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.protocol.entries import FileWritten
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.rewind.checkpoints.history import changes_by_path, last_edit
from tianshu_tui.rewind.checkpoints.plan import RewindPlan, plan_reversal
from tianshu_tui.rewind.checkpoints.restoring import restore
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.workspace.files.known_files import Files


class UndoInput(ToolInput):
    """Take back your last file edit."""


def undo(files: Files, checkpoints: Checkpoints, _: UndoInput) -> Action:
    if (edit := last_edit(checkpoints.log)) is None:
        raise ToolError("No edit of a file tool is left to take back.")
    paths = tuple(map(Path, changes_by_path([edit])))

    async def make_plan() -> RewindPlan:
        try:
            plan = await asyncio.to_thread(plan_reversal, [edit], checkpoints.copies, files.label)
        except TianshuError as error:
            raise ToolError(f"{error} Edit the file instead.") from None
        if warning := [*(f"{step.label} {step.doubt}." for step in plan.steps if step.doubt), *plan.limits]:
            raise ToolError(f"{warning[0]} Nothing was changed. Edit the file instead.")
        return plan

    async def preview() -> str:
        return "".join(step.diff() for step in (await make_plan()).changes)

    async def run(context: CallContext) -> Output:
        plan = await make_plan()
        try:
            failures = await defer_cancellation(restore(plan, checkpoints, files.paths))
        except TianshuError as error:
            raise ToolError(str(error)) from None
        diff = "".join(step.diff() for step in plan.changes if context.may_read(step.path))
        written = tuple(FileWritten(str(step.path)) for step in plan.changes)
        text = " ".join(failures.values()) or f"Took back the edit of {title}."
        return Output(text, "", bool(failures), diff, facts=written)

    title = ", ".join(map(files.label, paths))
    return Action(title, Effects(writes=paths), run, preview)
