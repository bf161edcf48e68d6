"""The search index and the language servers, which all sessions share. Each is loaded at its first use."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.agent.observers import FinishedCall
from tianshu_tui.agent.services import Services
from tianshu_tui.base.text import pluralize
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.knowledge.lsp.tool import LspInput, lsp
from tianshu_tui.knowledge.search.tool import SearchCodeInput, search_code
from tianshu_tui.protocol.entries import Entry, UserMessage
from tianshu_tui.protocol.tools import AnyTool, Output, Tool
from tianshu_tui.workspace.files.known_files import Files, Target

if TYPE_CHECKING:
    from tianshu_tui.knowledge.lsp.edits import EditChecks
    from tianshu_tui.knowledge.lsp.queries import LspQueries
    from tianshu_tui.knowledge.search.index import SearchIndex

SHOWN_ERRORS = 10
ERROR_CHARACTERS = 300


class CodeKnowledge:
    def __init__(self, services: Services, hidden_variables: Collection[str], *, trust: bool) -> None:
        self._services = services
        self._hidden_variables = hidden_variables
        self._trusts_servers = trust or services.settings.lsp.start == "always"
        self._index: SearchIndex | None = None
        self._lsp: EditChecks | None = None

    def tools(self, files: Files) -> list[AnyTool]:
        return [
            Tool("search_code", SearchCodeInput, partial(search_code, files, self._open_index, self._may_index)),
            Tool("lsp", LspInput, partial(lsp, files, partial(self._open_queries, files))),
        ]

    def apply(self, entry: Entry) -> None:
        """The user may have changed files since their last prompt."""
        if isinstance(entry, UserMessage):
            self._mark_stale()

    def _mark_stale(self, *, by_file_tool: bool = False) -> None:
        if self._index:
            self._index.mark_stale()
        if self._lsp and not by_file_tool:
            for server in self._lsp.servers.running.values():
                server.disk_may_differ = True

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        if call.mutating:
            self._mark_stale(by_file_tool=bool(output.originals))
        originals = {path: data for path, data in output.originals if self._may_show(path)}
        if not originals or not (self._lsp or self._may_start_unasked()):
            return output
        problems = await self._open_lsp().introduced_by(originals)
        if not (problems := [problem for problem in problems if self._may_show(problem.path)]):
            return output
        label = Files(self._services.paths).label
        rows = [f"{label(found.path)}:{found.line}: {found.message[:ERROR_CHARACTERS]}" for found in problems]
        more = [f"[And {len(rows) - SHOWN_ERRORS:,} more.]"] if len(rows) > SHOWN_ERRORS else []
        text = "\n".join([output.text, "New errors:", *rows[:SHOWN_ERRORS], *more])
        return replace(output, text=text, summary=f"{output.summary}, {pluralize(len(rows), 'new error')}")

    async def disallow_server(self, command: str) -> None:
        with editing_project_state(self._services.paths) as state:
            state.language_servers = [other for other in state.language_servers if other != command]
        if self._lsp:
            await self._lsp.servers.stop(command)

    async def aclose(self) -> None:
        if self._index:
            self._index.close()
        if self._lsp:
            await self._lsp.aclose()

    def _may_show(self, path: Path) -> bool:
        permissions = self._services.permissions
        return permissions.may_read(path) and permissions.boundary.can_read(path)

    def _may_index(self, path: Path) -> bool:
        """The index outlasts this run, so neither bypass nor an allow rule lets a secret in."""
        permissions = self._services.permissions
        return permissions.reads_freely(path) and not permissions.boundary.is_secret(path)

    def _may_start_unasked(self) -> bool:
        return self._trusts_servers or bool(read_project_state(self._services.paths).language_servers)

    def _open_index(self) -> "SearchIndex":
        from tianshu_tui.knowledge.search.index import IndexPolicy, SearchIndex

        if not self._index:
            services = self._services
            permissions = services.permissions

            def rules() -> str:
                return repr((permissions.rules.deny, permissions.rules.ask, permissions.boundary.links))

            policy = IndexPolicy(self._may_index, rules, services.masker)
            self._index = SearchIndex(services.paths, policy, services.emit)
        return self._index

    def _open_lsp(self) -> "EditChecks":
        from tianshu_tui.knowledge.lsp.edits import EditChecks
        from tianshu_tui.knowledge.lsp.servers import LspContext, LspServers

        if not self._lsp:
            services = self._services
            settings, trusted = services.settings.lsp, self._trusts_servers
            context = LspContext(services.paths, settings, trusted, services.dialogs, self._hidden_variables)
            self._lsp = EditChecks(LspServers(context), settings.wait_seconds, cache(services.warn))
        return self._lsp

    def _open_queries(self, files: Files, target: Target) -> AbstractAsyncContextManager["LspQueries"]:
        from tianshu_tui.knowledge.lsp.queries import open_queries

        def may_show(path: Path) -> bool:
            return path == target.path or self._may_show(path)  # The policy has been asked about the target.

        return open_queries(target, self._open_lsp().servers, files, may_show, self._services.masker)
