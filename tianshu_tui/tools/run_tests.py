"""The `run_tests` tool, which runs the project's tests."""

from collections.abc import Callable

from msgspec.structs import replace

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Command, Effects, Output, ToolInput
from tianshu_tui.workspace.shell import Shell

_TIMEOUT_SECONDS = 600


class RunTestsInput(ToolInput):
    """Find and run the project's tests, or those in path."""

    path: str = ""


def run_tests(shell: Shell, find: Callable[[str], Command | None], args: RunTestsInput) -> Action:
    if args.path.startswith("-") or "\0" in args.path:
        raise ToolError("path names a test file or folder. For options, use bash.")
    if (command := find(args.path)) is None:
        raise ToolError("Found no pytest, npm, cargo, go or make tests here. Run the project's check with bash.")

    async def run(context: CallContext) -> Output:
        output = await shell.run(command, context, _TIMEOUT_SECONDS)
        return replace(output, text=f"$ {command.text}\n{output.text}")

    return Action(command.text, Effects(runs=command), run)
