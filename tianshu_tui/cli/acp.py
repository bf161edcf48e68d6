"""`tianshu acp`: serves an editor over the Agent Client Protocol."""

import sys
from typing import TextIO

import click

from tianshu_tui.base.threads import run_event_loop
from tianshu_tui.cli.launch import remote_option
from tianshu_tui.protocol.errors import TianshuError


@click.command()
@remote_option
@click.option("--setup", is_flag=True, help="Run the guided set-up instead. An editor adds this to sign you in.")
def command(remote: bool | None, setup: bool) -> int:
    """Serve an editor on stdin and stdout, over the Agent Client Protocol. The editor starts this itself."""
    if setup:
        from tianshu_tui.cli.config import guided_setup

        return guided_setup(None, make_default=True)
    if sys.platform != "win32" and (_is_a_file(sys.stdin) or _is_a_file(sys.stdout)):
        raise TianshuError("`tianshu acp` needs pipes for stdin and stdout. Let your editor start it.")
    from tianshu_tui.bridges.acp.agent import serve

    run_event_loop(serve(remote))
    return 0


def _is_a_file(stream: TextIO) -> bool:
    """An event loop cannot wait on a regular file, nor on /dev/null."""
    return stream.seekable() and not stream.isatty()
