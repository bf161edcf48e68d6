"""`tianshu doctor`."""

import shutil
import sys
import textwrap
from pathlib import Path

import click

from tianshu_tui.base.text import inert
from tianshu_tui.config.paths import Paths
from tianshu_tui.doctor import packages
from tianshu_tui.doctor.checks import MISSING, OK, PROBLEM, Finding, check_all

_COLOURS = {OK: "green", MISSING: "yellow", PROBLEM: "red"}
_NAME_WIDTH, _STATE_WIDTH = 11, 9


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Install ripgrep and bubblewrap, if they are missing.")
def command(yes: bool) -> int:
    """Check what Tianshu needs on this machine, and say how to mend what is amiss. Exits 1 only without git."""
    findings = check_all(paths := Paths.around(Path()))
    wanted = [finding.package for finding in findings.values() if finding.package]
    installing = packages.install_command(*wanted) if wanted else []
    if installing and yes:
        click.echo(f"Running `{' '.join(installing)}`.")
        click.echo("" if packages.run(installing) else "That failed. Its package lists may need refreshing first.\n")
        findings = check_all(paths)
    for name, finding in findings.items():
        _show(name, finding)
    if installing and not yes:
        click.echo(f"\n`tianshu doctor --yes` installs {' and '.join(wanted)}.")
    return int(findings["git"].state == MISSING)


def _show(name: str, finding: Finding) -> None:
    indent = _NAME_WIDTH + _STATE_WIDTH
    width = max(20, shutil.get_terminal_size().columns - indent) if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(inert(finding.detail), width, break_long_words=False, break_on_hyphens=False)
    state = click.style(finding.state.ljust(_STATE_WIDTH), fg=_COLOURS[finding.state])
    click.echo(name.ljust(_NAME_WIDTH) + state + f"\n{' ' * indent}".join(lines))
