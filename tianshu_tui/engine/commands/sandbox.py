"""/sandbox shows and changes what sandboxed commands may reach."""

import re
import shlex
from pathlib import Path

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.workspace.sandbox.grants import DOTENV, GIT_PREFIX, destination
from tianshu_tui.workspace.sandbox.registries import address_of

_ARGUMENTS = "[allow|forget HOST|PORT|.env|FOLDER]"


async def sandbox_state(engine: EngineState) -> str:
    if engine.permissions.mode is not Mode.BYPASS:
        await engine.sandbox.works()
    return engine.sandbox_label


async def _sandbox(engine: EngineState, arguments: str) -> None:
    grants = engine.sandbox.grants
    try:
        words = shlex.split(arguments)
    except ValueError:
        words = arguments.split()
    match words:
        case ["allow", name]:
            grants.add(_checked(_grant(name, engine), engine))
        case ["forget", name]:
            if _grant(name, engine) not in grants.saved():
                raise TianshuError(f"{name} was not allowed. /sandbox lists what is.")
            grants.remove(_grant(name, engine))
        case [_, *_]:
            raise TianshuError(f"Write /sandbox {_ARGUMENTS}.")
    allowed = ", ".join(["package registries", *grants.saved()])
    engine.say(table([("Sandbox", await sandbox_state(engine)), ("Allowed", allowed)]))


def _checked(grant: str, engine: EngineState) -> str:
    from tianshu_tui.workspace.sandbox.needs import can_be_shown

    folder = Path(grant)
    if folder.is_absolute() and not (folder.is_dir() and can_be_shown(folder, engine.permissions.boundary)):
        raise TianshuError(f"{grant} is not a folder, or holds your home folder or your keys.")
    return grant


def _grant(name: str, engine: EngineState) -> str:
    if name == DOTENV or re.fullmatch(rf"{GIT_PREFIX}[A-Za-z][^=\s]*\.[^=\s]+=.*", name):
        return name
    if name.startswith(("/", "~/", "./", "../")):
        return str((engine.paths.launch / Path(name).expanduser()).resolve())
    address = f"localhost:{name}" if name.isdigit() else name
    try:
        return destination(*address_of(address if "://" in address else f"https://{address}"))
    except ValueError:
        raise TianshuError(f"{name} is not a host such as example.com, a port such as 5432, .env or a path.") from None


COMMANDS = (
    SlashCommand("sandbox", "Show or change what sandboxed commands may reach", _sandbox, _ARGUMENTS, at_once=True),
)
