"""`tianshu demo`: plays a recorded session."""

import click

from tianshu_tui.cli.launch import launch_demo


@click.command()
def command() -> int:
    """Watch a recorded model fix a bug in a temporary project. Needs no key and no network."""
    return launch_demo()
