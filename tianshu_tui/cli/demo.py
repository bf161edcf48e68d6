"""`tianshu demo`."""

import sys
import tempfile
from pathlib import Path

import click

from tianshu_tui.cli.launch import has_terminal, print_run
from tianshu_tui.config.paths import Paths
from tianshu_tui.demo.project import PROMPT
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.seams import Engine


@click.command()
def command() -> int:
    """Watch a recorded model fix a bug in a temporary project. Needs no key and no network."""
    return play()


def play() -> int:
    full_screen = has_terminal() and sys.stdout.isatty()
    with tempfile.TemporaryDirectory(prefix="tianshu-demo-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()

        def connect() -> Engine:
            from tianshu_tui.demo.engine import demo_engine

            engine = demo_engine(scratch, attended=full_screen)
            if full_screen:
                engine.submit(Prompt(PROMPT))
            return engine

        if not full_screen:
            return print_run(connect, Prompt(PROMPT), "text", scratch)
        from tianshu_tui.app import run_app

        closed, status = run_app(connect, Paths.around(scratch))
        if closed.error:
            raise TianshuError(closed.error)
        return status
