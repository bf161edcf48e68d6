"""One running language server, kept in sync with the project's files."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.threads import run_stoppable
from tianshu_tui.knowledge.lsp.connection import REQUEST_TIMEOUT_SECONDS, LspConnection
from tianshu_tui.knowledge.lsp.positions import read_source, uri_to_path
from tianshu_tui.knowledge.lsp.registry import InstalledServer, language_of
from tianshu_tui.knowledge.stamps import file_stamps
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError

MAX_OPEN_FILES = 12
_PUSH_TIMEOUT_SECONDS = 10
_CREATED, _CHANGED, _DELETED = 1, 2, 3
_TSSERVER = "typescript.tsserverRequest"
_PYRIGHT_HAS_LISTED = re.compile(r"Found \d+ source file|No source files found")
_CAPABILITIES = {
    "textDocument": {
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {"dynamicRegistration": True},
    },
    "workspace": {"configuration": True, "workspaceFolders": True, "didChangeWatchedFiles": {}},
    "experimental": {"serverStatusNotification": True},
}


class LspServer:
    def __init__(self, installed: InstalledServer, project: Path, environment: Mapping[str, str]) -> None:
        self.name = installed.name
        self.connection = LspConnection(installed.name, self._handle)
        self.open_files: dict[Path, str] = {}  # The least recently used comes first.
        self.disk_may_differ = True
        self._installed = installed
        self._project = project
        self._versions = count(1)
        self._version_of: dict[Path, int] = {}
        self._stamps: dict[str, int] | None = None
        self._pulled: dict[Path, list[Json]] = {}
        self._pushed: dict[Path, asyncio.Future[list[Json]]] = {}
        self._offers_pull = self._is_tsserver = self._has_new_files = False
        self._is_pyright = "pyright" in Path(installed.command[0]).name
        self._loaded = asyncio.Event()
        self._lock = asyncio.Lock()
        self._starting = asyncio.create_task(self._start(environment))

    @property
    def supports_pull_diagnostics(self) -> bool:
        """Whether it can be asked for a file's errors. The others send them, and only for a file that has changed."""
        return self._offers_pull or self._is_tsserver

    @asynccontextmanager
    async def synced(self, except_for: Collection[Path] = ()) -> AsyncIterator[None]:
        """Locks the server for the caller, after telling it of the changes on disk."""
        await asyncio.shield(self._starting)
        async with self._lock:
            if self.disk_may_differ:
                await self._sync_with_disk()
            for path in list(self.open_files)[:-MAX_OPEN_FILES]:
                self.set_text(path, None)
            paths = [path for path in self.open_files if path not in except_for]
            for path, text in zip(paths, await asyncio.to_thread(list, map(read_source, paths)), strict=True):
                self.set_text(path, text)
            await self._wait_until_loaded()
            yield

    async def wait_for_file_list(self) -> None:
        """pyright finds new files after a delay, and until then would rename in only some of them."""
        if self._is_pyright and self._has_new_files:
            self._has_new_files = False
            self._loaded.clear()
            self.connection.notify("workspace/didChangeConfiguration", {"settings": None})
            await self._wait_until_loaded()

    def set_text(self, path: Path, text: str | None) -> None:
        """Opens or updates the file in the server. None closes it, so that the server reads the disk again."""
        old = self.open_files.pop(path, None)
        if text is not None:
            self.open_files[path] = text
        if text == old:
            return
        self._pulled.clear()
        self._pushed[path] = asyncio.Future()
        self._version_of[path] = version = next(self._versions)
        document, notify = {"uri": path.as_uri(), "version": version}, self.connection.notify
        if text is None:
            del self._pushed[path], self._version_of[path]
            notify("textDocument/didClose", {"textDocument": document})
        elif old is None:
            opened = {**document, "languageId": language_of(path), "text": text}
            notify("textDocument/didOpen", {"textDocument": opened})
        else:
            notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def notify_changed(self, existed: Mapping[Path, tuple[bool, bool]]) -> None:
        """Reports files that changed on disk. Each value says whether the file existed before and after."""
        changes = [
            {"uri": path.as_uri(), "type": _DELETED if not now else _CHANGED if before else _CREATED}
            for path, (before, now) in existed.items()
        ]
        self._has_new_files |= any(change["type"] == _CREATED for change in changes)
        if changes:
            self._pulled.clear()
            self.connection.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    async def request_for_file(self, method: str, path: Path, **params: Any) -> Any:
        document = {"uri": path.as_uri()}
        return await self.connection.request(f"textDocument/{method}", {"textDocument": document, **params})

    async def errors(self, path: Path) -> list[Json]:
        """Returns an open file's errors, without warnings."""
        if not self.supports_pull_diagnostics:
            found = await with_timeout(asyncio.shield(self._pushed[path]), _PUSH_TIMEOUT_SECONDS)
        elif path in self._pulled:
            found = self._pulled[path]
        else:
            found = self._pulled[path] = await self._pull(path)
        return [diagnostic for diagnostic in found if diagnostic.get("severity", 1) == 1]

    async def aclose(self) -> None:
        self._starting.cancel()
        await asyncio.gather(self._starting, return_exceptions=True)
        await self.connection.aclose()

    async def _start(self, environment: Mapping[str, str]) -> None:
        root = self._project.as_uri()
        params = {
            "processId": os.getpid(),
            "rootUri": root,
            "workspaceFolders": [{"uri": root, "name": self._project.name}],
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._installed.entry.options,
        }
        self._loaded.set()
        try:
            await self.connection.open(self._installed.command, self._project, environment)
            capabilities = (await self.connection.request("initialize", params))["capabilities"]
        except ToolError as error:
            self.connection.stop_reason = str(error)
            raise
        self._offers_pull |= bool(capabilities.get("diagnosticProvider"))
        self._is_tsserver = _TSSERVER in (capabilities.get("executeCommandProvider") or {}).get("commands", ())
        if self._is_pyright or self.name == "rust-analyzer":
            self._loaded.clear()  # These servers give empty answers until they report that they have loaded.
        self.connection.notify("initialized", {})
        self.connection.notify("workspace/didChangeConfiguration", {"settings": None})

    async def _wait_until_loaded(self) -> None:
        for _ in range(REQUEST_TIMEOUT_SECONDS):
            if self.connection.stop_reason:
                raise ToolError(self.connection.stop_reason)
            with suppress(TimeoutError):
                await with_timeout(self._loaded.wait(), 1)
                return
        raise ToolError(f"{self.name} is still loading the project. Try later, or use grep.")

    async def _sync_with_disk(self) -> None:
        old = self._stamps
        new = await run_stoppable(lambda check: file_stamps(self._project, check, self._installed.entry.extensions))
        self._stamps, self.disk_may_differ = new, False
        if old is not None:
            changed = {name for name, _ in old.items() ^ new.items()}
            self.notify_changed({self._project / name: (name in old, name in new) for name in changed})

    async def _pull(self, path: Path) -> list[Json]:
        if not self._is_tsserver:
            return list((await self.request_for_file("diagnostic", path))["items"])
        # What this server sends by itself has no version, and does not come at all for a file that stays clean.
        found: list[Json] = []
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            call = {"command": _TSSERVER, "arguments": [command, {"file": path.as_uri()}]}
            found += (await self.connection.request("workspace/executeCommand", call)).get("body") or []
        return [
            {"message": item["text"], "range": {"start": {"line": item["start"]["line"] - 1}}}
            for item in found
            if item["category"] == "error"
        ]

    def _handle(self, method: str, params: Any) -> Any:
        match method:
            case "textDocument/publishDiagnostics":
                path = uri_to_path(params["uri"])
                if path in self._pushed and params.get("version") in (None, self._version_of[path]):
                    if self._pushed[path].done():
                        self._pushed[path] = asyncio.Future()
                    self._pushed[path].set_result(params["diagnostics"])
            case "client/registerCapability":
                self._offers_pull |= any(
                    item["method"] == "textDocument/diagnostic" for item in params["registrations"]
                )
            case "window/logMessage" if _PYRIGHT_HAS_LISTED.match(params["message"]):
                self._loaded.set()
            case "experimental/serverStatus" if params.get("quiescent"):
                self._loaded.set()
            case "experimental/serverStatus":
                self._loaded.clear()
            case "workspace/configuration":
                return [self._settings(item.get("section")) for item in params["items"]]
        return None

    def _settings(self, section: str | None) -> Json | None:
        """Without the project's interpreter, pyright finds none of its dependencies."""
        if section != "python":
            return self._installed.entry.options if section == self.name else None
        folders = filter(None, (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv", "venv"))
        programs = (
            Path(self._project, folder, name) for folder in folders for name in ("bin/python", "Scripts/python.exe")
        )
        return next(({"pythonPath": str(program)} for program in programs if program.exists()), None)
