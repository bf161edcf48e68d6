"""python -m benchmarks.wide [PATTERN] [--scales 1 10] [--seed N]

Times the rows whose names match, in milliseconds. Exits with 1 if one fails, or something has no row. Needs Linux.
"""

import argparse
import logging
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import click

from benchmarks.wide.browsing import Browser
from benchmarks.wide.places import Places
from benchmarks.wide.rows import APP, FIRST_TURN, PAGES, SHELL, UNTIMED
from benchmarks.wide.timing import App, Failed, in_shell
from benchmarks.wide.world import TIANSHU
from tests.support.model import call
from tianshu_tui.cli.subcommands import SUBCOMMANDS, load
from tianshu_tui.engine.commands.router import _COMMANDS


def offered(world):
    """The engine lists its tools to a model that calls one that it lacks."""
    for name in SUBCOMMANDS:
        actions = group.commands if isinstance(group := load(name), click.Group) else [""]
        yield from (f"tianshu {name} {action}".strip() for action in actions)
    yield from (f"/{name}" for name in _COMMANDS)
    world.model.will(call("no_such_tool"))
    subprocess.run([TIANSHU, "-p", "Hello"], cwd=world.project, input=b"", capture_output=True, check=True)
    tools = world.model.requests[-1].last_tool_result.partition("The tools are: ")[2]
    yield from (f"tool {name}" for name in tools.rstrip(".").split(", "))


def without_a_row(world):
    names = [row.name for rows in (*APP.values(), SHELL) for row in rows]
    names += [name for group in UNTIMED.values() for name in group]
    return [thing for thing in offered(world) if not any(re.match(rf"{thing}([ ,]|$)", name) for name in names)]


def measure(world, pattern):
    """Yields each row's name with its times, or with none if it fails."""

    def chosen(rows):
        return [row for row in rows if re.search(pattern, row.name)]

    for place, rows in APP.items():
        yield from _in_the_app(chosen(rows), world, place)
    if pages := chosen(PAGES):
        with Browser(world) as browser:
            yield from (_attempt(row, browser.time) for row in pages)
    yield from (_attempt(row, lambda row: in_shell(row, world)) for row in chosen(SHELL))


def _in_the_app(rows, world, place):
    while rows:
        with closing(App(world, getattr(world, place))) as app:
            if rows[0] is not FIRST_TURN:
                app.time(FIRST_TURN)  # It takes the first snapshot, and may compact the session.
            times = True
            while rows and times:  # A failure may leave a dialog open, so the next row gets a new app.
                name, times = _attempt(rows.pop(0), app.time)
                yield name, times


def _attempt(row, timed):
    try:
        return row.name, timed(row)
    except Failed as failure:
        print(f"{row.name} failed:\n{failure}", file=sys.stderr)
        return row.name, None


def show(columns):
    print(f"{'':44}" + "".join(f"{f'{scale}×: wall':>12}{'CPU':>7}{'loop':>6}" for scale in columns) + "  CPU grows")
    first, *_ = columns.values()
    for name in first:
        found = [column[name] for column in columns.values()]
        cells = (
            f"{1000 * t.wall:12.0f}{1000 * t.cpu:7.0f}{1000 * t.loop:6.0f}" if t else f"{'failed':>25}" for t in found
        )
        growth = f"{found[-1].cpu / found[0].cpu:10.1f}×" if all(found) else ""
        print(f"{name:44.44}{''.join(cells)}{growth}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--seed", type=int, default=0)
    given, columns, missing = parser.parse_args(), {}, None
    logging.disable(logging.INFO)  # The MCP server tells of each request.
    for scale in given.scales:
        with tempfile.TemporaryDirectory() as folder, Places(Path(folder).resolve(), scale, given.seed) as world:
            columns[scale] = dict(measure(world, given.pattern))
            missing = without_a_row(world) if missing is None else missing
    show(columns)
    if not given.pattern:
        print("", *(f"Not timed, as it {why}: {', '.join(names)}" for why, names in UNTIMED.items()), sep="\n")
    if missing:
        print(f"No row for: {', '.join(missing)}")
    return bool(missing) or not all(times for column in columns.values() for times in column.values())


if __name__ == "__main__":
    sys.exit(main())
