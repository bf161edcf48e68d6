"""`tianshu doctor`: prints the results of the checks, and installs missing tools."""

import shutil
import sys
import textwrap
from pathlib import Path

import click

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.paths import Paths
from tianshu_tui.doctor import packages
from tianshu_tui.doctor.checks import MISSING, OK, PROBLEM, Diagnosis, check_all

_COLOURS = {OK: "green", MISSING: "yellow", PROBLEM: "red"}
_NAME_WIDTH, _STATE_WIDTH = 11, 9


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Install ripgrep and bubblewrap, if they are missing.")
def command(yes: bool) -> int:
    """Check what Tianshu needs on this machine, and say how to mend what is amiss. Exits 1 only without git."""
    results = check_all(paths := Paths.around(Path()))
    missing = [result.package for result in results.values() if result.package]
    install_command = packages.install_command(*missing) if missing else []
    if install_command and yes:
        click.echo(f"Running `{' '.join(install_command)}`.")
        succeeded = packages.run(install_command)
        click.echo("" if succeeded else "That failed. Its package lists may need refreshing first.\n")
        results = check_all(paths)
    for name, result in results.items():
        _print_row(name, result)
    if install_command and not yes:
        click.echo(f"\n`tianshu doctor --yes` installs {' and '.join(missing)}.")
    return int(results["git"].state == MISSING)


def _print_row(name: str, result: Diagnosis) -> None:
    indent = _NAME_WIDTH + _STATE_WIDTH
    width = max(20, shutil.get_terminal_size().columns - indent) if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(escape_controls(result.detail), width, break_long_words=False, break_on_hyphens=False)
    state = click.style(result.state.ljust(_STATE_WIDTH), fg=_COLOURS[result.state])
    click.echo(name.ljust(_NAME_WIDTH) + state + f"\n{' ' * indent}".join(lines))
