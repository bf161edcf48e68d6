"""/sandbox shows and changes what sandboxed commands may reach."""

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.workspace.sandbox.grants import DOTENV, destination
from tianshu_tui.workspace.sandbox.registries import address_of

_ARGUMENTS = "[allow|forget HOST|PORT|.env]"


async def sandbox_state(engine: EngineState) -> str:
    if engine.permissions.mode is not Mode.BYPASS:
        await engine.sandbox.works()
    return engine.sandbox_label


async def _sandbox(engine: EngineState, arguments: str) -> None:
    grants = engine.sandbox.grants
    match arguments.split():
        case ["allow", name]:
            grants.add(_grant(name))
        case ["forget", name]:
            if _grant(name) not in grants.saved():
                raise TianshuError(f"{name} was not allowed. /sandbox lists what is.")
            grants.remove(_grant(name))
        case [_, *_]:
            raise TianshuError(f"Write /sandbox {_ARGUMENTS}.")
    allowed = ", ".join(["package registries", *grants.saved()])
    engine.say(table([("Sandbox", await sandbox_state(engine)), ("Allowed", allowed)]))


def _grant(name: str) -> str:
    if name == DOTENV:
        return name
    address = f"localhost:{name}" if name.isdigit() else name
    try:
        return destination(*address_of(address if "://" in address else f"https://{address}"))
    except ValueError:
        raise TianshuError(f"{name} is not a host such as example.com, a port such as 5432, or .env.") from None


COMMANDS = (
    SlashCommand("sandbox", "Show or change what sandboxed commands may reach", _sandbox, _ARGUMENTS, at_once=True),
)
