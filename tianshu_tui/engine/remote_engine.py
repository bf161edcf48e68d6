"""The local engine, with its log, tools and policy, but with a Tianshu server's models in place of the user's."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.engine.options import Options

if TYPE_CHECKING:
    from tianshu_tui.config.credentials import Credentials
    from tianshu_tui.config.settings import Config
    from tianshu_tui.providers.models import Models


class RemoteEngine(LocalEngine):
    def __init__(self, options: Options) -> None:
        super().__init__(replace(options, remote=True), served=_served)


async def _served(config: "Config", credentials: "Credentials") -> "tuple[Config, Models]":
    await asyncio.to_thread(import_module, "tianshu_tui.remote.models")
    from tianshu_tui.remote.models import load_server_models

    return await load_server_models(config, credentials)
