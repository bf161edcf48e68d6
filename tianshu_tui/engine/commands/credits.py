"""/credits."""

import asyncio
from importlib import import_module

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.engine.commands.command import Command
from tianshu_tui.engine.workbench import Workbench


async def _credits(bench: Workbench, _: str) -> None:
    await asyncio.to_thread(import_module, "tianshu_tui.providers.account")
    from tianshu_tui.providers.account import open_credits

    bench.say(await open_credits(Credentials(bench.services.paths.home, bench.services.masker)))
    bench.balance.refresh()


COMMANDS = (Command("credits", "Show the balance on your server, and open its page", _credits, at_once=True),)
