"""`tianshu acp`."""

import asyncio

import click

from tianshu_tui.cli.launch import remote_option


@click.command()
@remote_option
def command(remote: bool | None) -> None:
    """Serve an editor on stdin and stdout, over the Agent Client Protocol. The editor starts this itself."""
    from tianshu_tui.bridges.acp.agent import serve

    asyncio.run(serve(remote))
