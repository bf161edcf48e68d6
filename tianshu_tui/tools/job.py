"""The `job` tool, which reads, waits for or stops a background command."""

from typing import Literal

from pydantic import Field

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.shell import Shell

_DEFAULT_WAIT_SECONDS = 120
_MAX_WAIT_SECONDS = 600


class JobInput(ToolInput):
    """Get a job's new output, wait for its exit, or stop it. No id lists jobs."""

    id: int | None = None
    action: Literal["read", "wait", "stop"] = "read"
    wait_s: float | None = Field(default=None, ge=0)


def job(shell: Shell, args: JobInput) -> Action:
    if args.id is None and args.action != "read":
        raise ToolError(f"Give the id of the job. {shell.jobs.listing() or 'There are no jobs.'}")

    async def run(context: CallContext) -> Output:
        if args.id is None:
            return Output(shell.jobs.listing() or "There are no jobs.")
        if args.action == "stop":
            return await shell.jobs.stop(args.id)
        until_exit = args.action == "wait"
        default = _DEFAULT_WAIT_SECONDS if until_exit else 0
        wait_s = default if args.wait_s is None else args.wait_s
        return await shell.jobs.read(args.id, min(wait_s, _MAX_WAIT_SECONDS), until_exit=until_exit)

    return Action("list" if args.id is None else f"{args.action} {args.id}", Effects(), run)
