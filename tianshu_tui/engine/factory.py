"""Picks local or remote mode from the user's flags, variables and sign-in, never from a project's files."""

import os

from msgspec.structs import replace

from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.interfaces import Engine


def engine_for(options: Options) -> Engine:
    """The engine is imported here, so that the app draws its first frame without it."""
    from tianshu_tui.engine.local import LocalEngine

    return LocalEngine(replace(options, remote=wants_server(options)))


def wants_server(options: Options) -> bool:
    if options.remote is not None:
        return options.remote
    # A token without an address is a mistake, and must not make the code go to a local provider instead.
    in_environment = os.environ.get("TIANSHU_URL") or os.environ.get("TIANSHU_TOKEN")
    return bool(in_environment) or (Paths.around(options.folder, options.home).home / "server.json").exists()
