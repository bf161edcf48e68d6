"""A project's language servers. Each runs the project's code, so it starts only with the user's consent."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.base.text import inert
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.config.settings import LspSettings
from tianshu_tui.knowledge.lsp.known import Installed, installed, readers_of
from tianshu_tui.knowledge.lsp.server import Server
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.seams import Asker

MOST_STARTS = 3
_DECLINE, _ACCEPT = "Not now", "Start it, now and whenever this project needs it"
_STAKES = (
    "A language server runs with your rights, outside the sandbox, and may run the project's code, such as its "
    "build scripts, plugins and interpreter, including what the model writes there."
)


class Surroundings(Value):
    paths: Paths
    settings: LspSettings
    trusted: bool  # By a flag or a setting, which covers no program inside the project.
    asker: Asker
    hidden_variables: Collection[str]


class Servers:
    def __init__(self, around: Surroundings) -> None:
        self.running: dict[str, Server] = {}
        self._around = around
        self._starts: Counter[str] = Counter()
        self._names: dict[str, str] = {}  # By the command that was started.
        self._declined: set[str] = set()
        self._asking = asyncio.Lock()

    async def serving(self, path: Path) -> Server:
        """Asks the user, if that is what it takes."""
        if self._around.settings.start == "never":
            raise ToolError("Language servers are switched off by lsp.start. Use grep.")
        async with self._asking:
            if server := await self.serving_unasked(path):
                return server
            if not (readers := readers_of(path, self._around.settings.servers)):
                raise ToolError(f"No language server reads {path.name}. The user can add one in lsp.servers. Use grep.")
            if not (found := next(installed(readers, self._around.paths.project), None)):
                programs = " or ".join(entry.command[0] for entry in readers.values())
                raise ToolError(f"No language server is installed for {path.name}: it takes {programs}. Use grep.")
            await self._ask_for(found)
            return await self._started(found)

    async def serving_unasked(self, path: Path) -> Server | None:
        around = self._around
        readers = readers_of(path, around.settings.servers) if around.settings.start != "never" else {}
        for name in readers:
            if (server := self.running.get(name)) and not server.connection.ended:
                return server
        accepted = read_project_state(around.paths).language_servers if readers else []
        for found in installed(readers, around.paths.project):
            if shlex.join(found.command) in accepted or (around.trusted and not found.in_project):
                return await self._started(found)
        return None

    async def stop(self, command: str) -> None:
        if server := self.running.pop(self._names.get(command, ""), None):
            await server.aclose()

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self.running.values()))

    async def _ask_for(self, found: Installed) -> None:
        command = shlex.join(found.command)
        if command not in self._declined:
            origin = " This program comes from the project itself." if found.in_project else ""
            question = f"Start {inert(found.name)} for this project?\n\n  {inert(command)}\n\n{_STAKES}{origin}"
            if await self._around.asker.ask(question, (_DECLINE, _ACCEPT), default=_DECLINE) == _ACCEPT:
                with editing_project_state(self._around.paths) as state:
                    state.language_servers.append(command)
                return
            self._declined.add(command)
        remedy = "Its program is in the project, so only they can" if found.in_project else "--trust would"
        raise ToolError(f"The user has not allowed {found.name} to start here. {remedy} allow it. Use grep.")

    async def _started(self, found: Installed) -> Server:
        around, old = self._around, self.running.get(found.name)
        if old and self._starts[found.name] >= MOST_STARTS:
            raise ToolError(f"{old.connection.ended} After {MOST_STARTS} tries, it is not started again in this run.")
        self._starts[found.name] += 1
        self._names[shlex.join(found.command)] = found.name
        hidden = around.hidden_variables
        environment = {name: value for name, value in trusted_environment().items() if name not in hidden}
        server = self.running[found.name] = Server(found, around.paths.project, environment)
        if old:
            await old.aclose()
        return server
