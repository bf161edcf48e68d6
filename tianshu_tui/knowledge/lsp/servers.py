"""A project's language servers. Each runs the project's code, so it starts only with the user's consent."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.base.text import escape_controls
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.config.settings import LspSettings
from tianshu_tui.knowledge.lsp.registry import InstalledServer, find_installed, servers_for
from tianshu_tui.knowledge.lsp.server import LspServer
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.interfaces import Asker

MAX_STARTS = 3
_DECLINE, _ACCEPT = "Not now", "Start it, now and whenever this project needs it"
_RISK_WARNING = (
    "A language server runs with your rights, outside the sandbox, and may run the project's code, such as its "
    "build scripts, plugins and interpreter, including what the model writes there."
)


class LspContext(Value):
    paths: Paths
    settings: LspSettings
    trusted: bool  # Trust from a flag or a setting. It does not cover programs inside the project.
    asker: Asker
    hidden_variables: Collection[str]


class LspServers:
    def __init__(self, context: LspContext) -> None:
        self.running: dict[str, LspServer] = {}
        self._context = context
        self._starts: Counter[str] = Counter()
        self._names: dict[str, str] = {}  # By the command that was started.
        self._declined: set[str] = set()
        self._consent_lock = asyncio.Lock()

    async def server_for(self, path: Path) -> LspServer:
        """Returns the server for the file. Asks the user first if it needs consent to start."""
        if self._context.settings.start == "never":
            raise ToolError("Language servers are switched off by lsp.start. Use grep.")
        async with self._consent_lock:
            if server := await self.server_if_allowed(path):
                return server
            if not (candidates := servers_for(path, self._context.settings.servers)):
                raise ToolError(f"No language server reads {path.name}. The user can add one in lsp.servers. Use grep.")
            if not (found := next(find_installed(candidates, self._context.paths.project), None)):
                programs = " or ".join(entry.command[0] for entry in candidates.values())
                raise ToolError(f"No language server is installed for {path.name}: it takes {programs}. Use grep.")
            await self._ask_consent(found)
            return await self._start(found)

    async def server_if_allowed(self, path: Path) -> LspServer | None:
        context = self._context
        candidates = servers_for(path, context.settings.servers) if context.settings.start != "never" else {}
        for name in candidates:
            if (server := self.running.get(name)) and not server.connection.stop_reason:
                return server
        accepted = read_project_state(context.paths).language_servers if candidates else []
        for found in find_installed(candidates, context.paths.project):
            if shlex.join(found.command) in accepted or (context.trusted and not found.in_project):
                return await self._start(found)
        return None

    async def stop(self, command: str) -> None:
        if server := self.running.pop(self._names.get(command, ""), None):
            await server.aclose()

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self.running.values()))

    async def _ask_consent(self, found: InstalledServer) -> None:
        command = shlex.join(found.command)
        if command not in self._declined:
            origin = " This program comes from the project itself." if found.in_project else ""
            name = escape_controls(found.name)
            question = f"Start {name} for this project?\n\n  {escape_controls(command)}\n\n{_RISK_WARNING}{origin}"
            if await self._context.asker.ask(question, (_DECLINE, _ACCEPT), default=_DECLINE) == _ACCEPT:
                with editing_project_state(self._context.paths) as state:
                    state.language_servers.append(command)
                return
            self._declined.add(command)
        remedy = "Its program is in the project, so only they can" if found.in_project else "--trust would"
        raise ToolError(f"The user has not allowed {found.name} to start here. {remedy} allow it. Use grep.")

    async def _start(self, found: InstalledServer) -> LspServer:
        context, old = self._context, self.running.get(found.name)
        if old and self._starts[found.name] >= MAX_STARTS:
            raise ToolError(
                f"{old.connection.stop_reason} After {MAX_STARTS} tries, it is not started again in this run."
            )
        self._starts[found.name] += 1
        self._names[shlex.join(found.command)] = found.name
        hidden = context.hidden_variables
        environment = {name: value for name, value in trusted_environment().items() if name not in hidden}
        server = self.running[found.name] = LspServer(found, context.paths.project, environment)
        if old:
            await old.aclose()
        return server
