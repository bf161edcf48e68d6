"""Finds completions for the input box: slash commands, their arguments, and files to mention."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from time import monotonic

from tianshu_tui.base.fuzzy import FuzzyMatcher
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.drafting import Complete, Completion
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.search import Searcher, run_search

MAX_COMPLETIONS = 50
INDEXED_FILES = 200_000
FRESH_SECONDS = 2


class Completer:
    def __init__(self, engine: EngineState) -> None:
        self._engine = engine
        self._files = FuzzyMatcher(())
        self._listed_at = float("-inf")
        self._last_query = ""

    async def complete(self, request: Complete) -> list[Completion]:
        """Must not be called again before it returns."""
        with suppress(OSError, ValueError, ToolError, TianshuError):
            if request.kind == "command":
                return await asyncio.to_thread(self._commands, request.query)
            return await self._mentions(request.query)
        return []

    def _commands(self, query: str) -> list[Completion]:
        from tianshu_tui.engine.commands import router

        commands = router.commands(self._engine)
        name, space, argument = query.partition(" ")
        if not space:
            offered = []
            for text, marks in FuzzyMatcher(commands).best(name, len(commands)):
                command = commands[text]
                whole = command.arguments[:1] in ("", "[")
                after_slash = tuple(at + 1 for at in marks)
                offered.append(Completion(f"/{text}", after_slash, command.description, f"/{text} ", whole))
            return offered
        if (found := commands.get(name.lower())) is None or found.choices is None:
            return []
        return _arguments(found.name, found.choices(self._engine), argument.lstrip())

    async def _mentions(self, query: str) -> list[Completion]:
        files = self._engine.session.files
        before, self._last_query = self._last_query, query
        if not query.startswith(("/", "~/", "./", "../")):
            goes_on = before and query and (query.startswith(before) or before.startswith(query))
            if not goes_on and monotonic() - self._listed_at > FRESH_SECONDS:
                self._files = await run_search(files.target("."), lambda searcher: _index(searcher, files))
                self._listed_at = monotonic()
            if hits := await asyncio.to_thread(self._files.best, query, MAX_COMPLETIONS):
                return [_mention(*hit) for hit in hits]
        return await asyncio.to_thread(_in_folder, files, query)


def _arguments(name: str, choices: Mapping[str, str], typed: str) -> list[Completion]:
    """Matches by name come first, then matches by description, since people know a session by its title."""
    verb, space, _ = typed.partition(" ")
    if space and verb in choices:
        choices = {choice: note for choice, note in choices.items() if choice.startswith(f"{verb} ")}
    marks = dict(FuzzyMatcher(choices).best(typed, MAX_COMPLETIONS))
    described = [choice for choice, note in choices.items() if choice not in marks and typed.lower() in note.lower()]
    return [
        Completion(choice, marks.get(choice, ()), choices[choice], f"/{name} {choice} ")
        for choice in [*marks, *described][:MAX_COMPLETIONS]
    ]


def _index(searcher: Searcher, files: Files) -> FuzzyMatcher:
    """Files and their folders, those near the top first."""
    found = searcher.files(SearchScope.of(files.paths.launch, files.paths.project), None)[:INDEXED_FILES]
    folders: set[str] = set()
    for path in found:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in folders:
            folders.add(f"{path}/")
    return FuzzyMatcher(sorted([*found, *folders], key=lambda path: (path.count("/", 0, -1), path[0] == ".", path)))


def _in_folder(files: Files, query: str) -> list[Completion]:
    """Lists one folder, to find what the index leaves out: ignored files, and those outside the launch folder."""
    folder, slash, name = query.rpartition("/")
    with os.scandir(files.paths.launch / Path(os.path.expanduser(folder + slash))) as entries:
        names = sorted(entry.name + "/" * entry.is_dir() for entry in islice(entries, INDEXED_FILES))
    start = folder + slash
    hits = FuzzyMatcher(names).best(name, MAX_COMPLETIONS)
    return [_mention(start + text, tuple(at + len(start) for at in marks)) for text, marks in hits]


def _mention(path: str, marks: tuple[int, ...]) -> Completion:
    if " " in path:
        return Completion(path, marks, written=f'@"{path}' if path.endswith("/") else f'@"{path}" ')
    return Completion(path, marks, written=f"@{path}" if path.endswith("/") else f"@{path} ")
