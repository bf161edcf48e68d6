"""`tianshu update`: installs the newest signed release."""

from pathlib import Path

import click

from tianshu_tui.config.paths import Paths
from tianshu_tui.release.updating import installed, newer_release, update


@click.command()
@click.option("--check", is_flag=True, help="Only say whether there is a newer release.")
@click.option("--staged", is_flag=True, hidden=True, help="For a worker: only build it, and print its folder.")
def command(check: bool, staged: bool) -> None:
    """Install the newest signed release of the server that Tianshu was installed from."""
    Paths.around(Path())  # This marks the project as untrusted, so that a `uv` inside it is never run.
    old = installed()
    if check and (release := newer_release(old)):
        click.echo(f"Tianshu {release.version} is available, and {old.version} is installed. Run `tianshu update`.")
    elif not check and (new := update(staged=staged)):
        message = f"Updated Tianshu from {old.version} to {new.version}. What is running keeps its version."
        click.echo(new.folder if staged else message)
    else:
        click.echo(f"Tianshu {installed().version} is up to date.")
