"""Finds the errors that an edit introduced: those that a server reports for the new text, but not for the old."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import field

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.knowledge.lsp.positions import MAX_FILE_BYTES, LineIndex, read_source
from tianshu_tui.knowledge.lsp.server import MAX_OPEN_FILES, LspServer
from tianshu_tui.knowledge.lsp.servers import LspServers
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.text import decode


class LspDiagnostic(Value):
    path: Path
    line: int
    message: str
    source: str  # The line's text.


class EditChecks(Value):
    servers: LspServers
    wait_seconds: float
    warn: Callable[[str], None]
    _checks: dict[LspServer, asyncio.Task[list[LspDiagnostic]]] = field(default_factory=dict)

    async def introduced_by(self, originals: Mapping[Path, bytes | None]) -> list[LspDiagnostic]:
        """A check that times out keeps running, and later edits skip its server until it has finished."""
        edits: dict[LspServer, dict[Path, bytes | None]] = defaultdict(dict)
        for path, original in originals.items():
            try:
                if len(original or b"") <= MAX_FILE_BYTES and (server := await self.servers.server_if_allowed(path)):
                    edits[server][path] = original
            except ToolError:
                continue  # The user was told when it failed.
        checks = []
        for server, files in edits.items():
            if server in self._checks and not self._checks[server].done():
                server.disk_may_differ = True
            else:
                self._checks[server] = asyncio.create_task(self._check(server, files))
                checks.append(self._checks[server])
        if checks:
            await asyncio.wait(checks, timeout=self.wait_seconds)
        return [problem for check in checks if check.done() for problem in check.result()]

    async def aclose(self) -> None:
        for check in self._checks.values():
            check.cancel()
        await self.servers.aclose()

    async def _check(self, server: LspServer, originals: dict[Path, bytes | None]) -> list[LspDiagnostic]:
        texts = await asyncio.to_thread(
            lambda: {path: (_decode_text(data), read_source(path)) for path, data in originals.items()}
        )
        try:
            async with server.synced(except_for=texts):
                # Files that were opened recently may use what the edit changed.
                others = [path for path in server.open_files if path not in texts and server.supports_pull_diagnostics]
                watched = [*texts, *reversed(others)][:MAX_OPEN_FILES]
                for path, (old, _) in texts.items():
                    server.set_text(path, old)
                before = await _collect_errors(server, watched)
                for path, (_, new) in texts.items():
                    server.set_text(path, new)
                server.notify_changed({path: (originals[path] is not None, path.exists()) for path in texts})
                return new_errors(before, await _collect_errors(server, watched))
        except TimeoutError:
            return []
        except ToolError as error:
            self.warn(f"An edit went unchecked. {str(error).removesuffix(' Use grep.')}")
            return []


def new_errors(before: list[LspDiagnostic], after: list[LspDiagnostic]) -> list[LspDiagnostic]:
    """An old error may have moved, and its line may have been reworded."""
    keys: tuple[Callable[[LspDiagnostic], object], ...] = (
        lambda problem: (problem.path, problem.message, problem.source),
        lambda problem: (problem.path, problem.message),
    )
    for key in keys:
        before, after = _subtract(before, after, key), _subtract(after, before, key)
    return after


def _subtract(
    problems: list[LspDiagnostic], others: list[LspDiagnostic], key: Callable[[LspDiagnostic], object]
) -> list[LspDiagnostic]:
    counts, left = Counter(map(key, others)), []
    for problem in problems:
        counts[key(problem)] -= 1
        if counts[key(problem)] < 0:
            left.append(problem)
    return left


async def _collect_errors(server: LspServer, paths: list[Path]) -> list[LspDiagnostic]:
    problems = []
    for path in filter(server.open_files.__contains__, paths):
        lines = LineIndex(server.open_files[path])
        for error in await server.errors(path):
            number = error["range"]["start"]["line"]
            problems.append(LspDiagnostic(path, number + 1, one_line(error["message"]), lines[number].strip()))
    return problems


def _decode_text(data: bytes | None) -> str:
    text = decode(data or b"")
    return text.content if text else ""
