"""`tianshu doctor`: prints the results of the checks, and runs the fixes that it may."""

import asyncio
import re
import shutil
import sys
import textwrap
from pathlib import Path

import click

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.doctor import packages
from tianshu_tui.doctor.checks import check_all
from tianshu_tui.protocol.findings import MISSING, OK, PROBLEM, Finding
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.live_check import LiveCheck
from tianshu_tui.workspace.sandbox.remedies import SetupStep, spelled

_COLOURS = {OK: "green", MISSING: "yellow", PROBLEM: "red"}
_NAME_WIDTH, _STATE_WIDTH = 11, 9


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Install ripgrep and bubblewrap, and let AppArmor allow bubblewrap.")
@click.option("--live", is_flag=True, help="Test the model instead, with a few small requests. Exits 1 if one fails.")
@click.option("--model", metavar="[PROVIDER/]ID", help="Test this model with --live.")
def command(yes: bool, live: bool, model: str | None) -> int:
    """Check what Tianshu needs on this machine, and say how to fix any problem. Exits 1 only without git."""
    if live:
        return asyncio.run(_check_live(model))
    if model:
        raise click.UsageError("--model goes with --live.")
    results = check_all(paths := Paths.around(Path()))
    tried: set[tuple[SetupStep, ...]] = {()}
    # One fix can bring the next fault to light: AppArmor refuses bubblewrap only once that is installed.
    while yes and (steps := next((each.steps for each in results.values() if each.steps not in tried), ())):
        tried.add(steps)
        click.echo(f"Running `{spelled(steps)}`.")
        click.echo("" if all(map(packages.run, steps)) else "That failed.\n")
        results = check_all(paths)
    for name, result in results.items():
        _print_row(name, result)
    if not yes and (fixable := [name for name, result in results.items() if result.steps]):
        click.echo(f"\n`tianshu doctor --yes` runs the commands for {' and '.join(fixable)}.")
    return int(results["git"].state == MISSING)


async def _check_live(name: str | None) -> int:
    paths = Paths.around(Path())
    check = LiveCheck(Catalog(load_config(paths).settings.provider), name, paths.home)
    click.echo(escape_controls(check.heading) + "\n")
    states = set()
    async for row, result in check.results():
        _print_row(row, result)
        states.add(result.state)
    if states != {OK}:
        click.echo("\nThis report holds no key and nothing of your project, so it can go into a bug ticket.")
    return int(PROBLEM in states)


def _print_row(name: str, result: Finding) -> None:
    indent = _NAME_WIDTH + _STATE_WIDTH
    width = max(20, shutil.get_terminal_size().columns - indent) if sys.stdout.isatty() else sys.maxsize
    # A command is never broken over lines, so that it can be copied.
    text = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", "\0"), escape_controls(result.detail))
    wrapped = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    lines = [line.replace("\0", " ") for line in wrapped]
    state = click.style(result.state.ljust(_STATE_WIDTH), fg=_COLOURS[result.state])
    click.echo(name.ljust(_NAME_WIDTH) + state + f"\n{' ' * indent}".join(lines))
