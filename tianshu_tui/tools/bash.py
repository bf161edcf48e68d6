"""The `bash` tool, which runs a shell command or starts it as a background job."""

from functools import partial

from pydantic import Field

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, Command, Effects, ToolInput
from tianshu_tui.tools.before_changes import BeforeChanges
from tianshu_tui.workspace.shell import Shell


class BashInput(ToolInput):
    """Run a command in a fresh shell; only `cd` persists. Long output is shortened and saved to a file."""

    command: str
    timeout_s: float | None = Field(
        default=None, gt=0, description="Kills it. Unset, it becomes a job at 120 s and its end wakes you"
    )
    background: bool = Field(default=False, description="For a server or watcher")
    before_changes: bool = Field(
        default=False, description="Run in a copy from before this session: did a test already fail?"
    )
    outside_sandbox: bool = Field(default=False, description="Only after a sandbox denial")


def bash(shell: Shell, args: BashInput, before: BeforeChanges | None = None) -> Action:
    # A shell would drop the character, and so run something other than what was approved.
    if "\0" in args.command:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, as in printf '\\0'.")
    command = Command(args.command, shell.cwd, args.outside_sandbox)
    if args.before_changes and before:
        return Action(args.command, Effects(runs=command), lambda context: before.run(command, context, args.timeout_s))
    run = shell.start_job if args.background else partial(shell.run, may_outlast=args.timeout_s is None)
    return Action(args.command, Effects(runs=command), lambda context: run(command, context, args.timeout_s))
