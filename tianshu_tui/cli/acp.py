"""`tianshu acp`."""

import asyncio

import click


@click.command()
def command() -> None:
    """Serve an editor on stdin and stdout, over the Agent Client Protocol. The editor starts this itself."""
    from tianshu_tui.bridges.acp.agent import serve

    asyncio.run(serve())
