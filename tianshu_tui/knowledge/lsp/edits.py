"""The errors that an edit introduced: those that a server finds in the new text, but not in the old."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.knowledge.lsp.positions import LARGEST_FILE, Lines, text_of
from tianshu_tui.knowledge.lsp.server import MOST_OPEN, Server
from tianshu_tui.knowledge.lsp.servers import Servers
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.text import decode


class Problem(Value):
    path: Path
    line: int
    message: str
    source: str  # The line's text.


class EditChecks:
    def __init__(self, servers: Servers, wait_seconds: float, warn: Callable[[str], None]) -> None:
        self._servers = servers
        self._wait_seconds = wait_seconds
        self._warn = warn
        self._checks: dict[Server, asyncio.Task[list[Problem]]] = {}

    async def introduced_by(self, originals: Mapping[Path, bytes | None]) -> list[Problem]:
        """A server that is late goes on with its work, and no edit waits for it again until it has caught up."""
        edits: dict[Server, dict[Path, bytes | None]] = defaultdict(dict)
        for path, original in originals.items():
            try:
                if len(original or b"") <= LARGEST_FILE and (server := await self._servers.serving_unasked(path)):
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
            await asyncio.wait(checks, timeout=self._wait_seconds)
        return [problem for check in checks if check.done() for problem in check.result()]

    def close(self) -> None:
        for check in self._checks.values():
            check.cancel()

    async def _check(self, server: Server, originals: dict[Path, bytes | None]) -> list[Problem]:
        texts = await asyncio.to_thread(
            lambda: {path: (_text(data), text_of(path)) for path, data in originals.items()}
        )
        try:
            async with server.in_step(except_for=texts):
                # Files that were looked at lately may use what the edit changed.
                others = [path for path in server.open_files if path not in texts and server.answers_on_request]
                watched = [*texts, *reversed(others)][:MOST_OPEN]
                for path, (old, _) in texts.items():
                    server.show(path, old)
                before = await _problems(server, watched)
                for path, (_, new) in texts.items():
                    server.show(path, new)
                server.report({path: (originals[path] is not None, path.exists()) for path in texts})
                return introduced(before, await _problems(server, watched))
        except TimeoutError:
            return []
        except ToolError as error:
            self._warn(f"An edit went unchecked. {str(error).removesuffix(' Use grep.')}")
            return []


def introduced(before: list[Problem], after: list[Problem]) -> list[Problem]:
    """An old error may have moved, and its line may have been reworded."""
    keys: tuple[Callable[[Problem], object], ...] = (
        lambda problem: (problem.path, problem.message, problem.source),
        lambda problem: (problem.path, problem.message),
    )
    for key in keys:
        before, after = _without(before, after, key), _without(after, before, key)
    return after


def _without(problems: list[Problem], others: list[Problem], key: Callable[[Problem], object]) -> list[Problem]:
    counts, left = Counter(map(key, others)), []
    for problem in problems:
        counts[key(problem)] -= 1
        if counts[key(problem)] < 0:
            left.append(problem)
    return left


async def _problems(server: Server, paths: list[Path]) -> list[Problem]:
    problems = []
    for path in filter(server.open_files.__contains__, paths):
        lines = Lines(server.open_files[path])
        for error in await server.errors(path):
            number = error["range"]["start"]["line"]
            problems.append(Problem(path, number + 1, one_line(error["message"]), lines[number].strip()))
    return problems


def _text(data: bytes | None) -> str:
    text = decode(data or b"")
    return text.content if text else ""
