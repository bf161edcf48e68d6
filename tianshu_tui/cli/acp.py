"""`tianshu acp`: serves an editor over the Agent Client Protocol."""

import sys
from typing import TextIO

import click

from tianshu_tui.base.threads import run_event_loop
from tianshu_tui.cli.launch import remote_option
from tianshu_tui.protocol.errors import TianshuError


@click.command()
@remote_option
def command(remote: bool | None) -> None:
    """Serve an editor on stdin and stdout, over the Agent Client Protocol. The editor starts this itself."""
    if sys.platform != "win32" and (_is_a_file(sys.stdin) or _is_a_file(sys.stdout)):
        raise TianshuError("`tianshu acp` needs pipes for stdin and stdout. Let your editor start it.")
    from tianshu_tui.bridges.acp.agent import serve

    run_event_loop(serve(remote))


def _is_a_file(stream: TextIO) -> bool:
    """An event loop cannot wait on a regular file, nor on /dev/null."""
    return stream.seekable() and not stream.isatty()
