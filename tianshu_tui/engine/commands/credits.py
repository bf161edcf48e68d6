"""/credits shows the balance on the user's server."""

import asyncio
from importlib import import_module

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState


async def _credits(engine: EngineState, _: str) -> None:
    await asyncio.to_thread(import_module, "tianshu_tui.remote.account")
    from tianshu_tui.remote.account import open_credits

    engine.say(await open_credits(Credentials(engine.paths.home, engine.masker)))
    engine.balance.refresh()


COMMANDS = (SlashCommand("credits", "Show the balance on your server, and open its page", _credits, at_once=True),)
