"""The `git` tool, which runs one git command and keeps secret files out of commits."""

import shlex

from msgspec.structs import replace
from pydantic import Field

from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Command, Effects, Output, ToolInput
from tianshu_tui.workspace.files.comparison import shown_to_model
from tianshu_tui.workspace.git.exclude_secrets import exclude_secrets
from tianshu_tui.workspace.shell import Shell


class GitInput(ToolInput):
    """Run git. Commits leave secret files out."""

    args: str = Field(description="e.g. commit -am 'Fix x'")


def git(shell: Shell, args: GitInput) -> Action:
    words = _split_args(args.args)
    command = Command(_command_line(words), shell.cwd)

    async def run(context: CallContext) -> Output:
        try:
            narrow = await exclude_secrets(words, command.cwd, shown_to_model(context.may_read))
        except TianshuError as error:
            raise ToolError(str(error)) from None
        output = await shell.run(replace(command, text=" && ".join(map(_command_line, narrow.commands))), context)
        if not narrow.left_out:
            return output
        names = ", ".join(narrow.left_out)
        text = f"{output.text}\n[Left out as secret or denied: {names}]"
        return replace(output, text=text, summary=output.summary if output.failed else f"left out {names}")

    return Action(shlex.join(words), Effects(runs=command), run)


def _split_args(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ToolError(f"Cannot read args: {error}. Quote them as for a shell.") from None
    words = words[1:] if words[:1] == ["git"] else words
    if not words or words[0].startswith("-") or "\0" in text:
        raise ToolError("args must start with a subcommand, such as status, and hold no NUL.")
    if {"&&", "||", "|", ";", ">"} & set(words) or any(word.startswith("$(") for word in words):
        raise ToolError("args is one git command, and no shell expands it. Make a call for each, in plain text.")
    return words


def _command_line(words: list[str]) -> str:
    return shlex.join(["git", *words])
