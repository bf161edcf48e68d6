"""Shell completion. Click needs the subcommands as a group for this, which `main` does not use."""

import click
from click.shell_completion import CompletionItem, shell_complete

from tianshu_tui.cli.subcommands import SUBCOMMANDS, load

COMPLETE_VARIABLE = "_TIANSHU_COMPLETE"


class _CompletionGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load(cmd_name) if cmd_name in SUBCOMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Click's own method would import every subcommand to read its summary."""
        names = [CompletionItem(name, help=text) for name, text in SUBCOMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


def complete(instruction: str) -> int:
    flags = [parameter for parameter in load("run").params if isinstance(parameter, click.Option)]
    if code := shell_complete(_CompletionGroup(params=[*flags]), {}, "tianshu", COMPLETE_VARIABLE, instruction):
        click.echo(f"Set {COMPLETE_VARIABLE} to bash_source, zsh_source or fish_source, or unset it.", err=True)
    return code
