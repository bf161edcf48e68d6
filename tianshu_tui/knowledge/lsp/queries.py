"""Runs the `lsp` tool's queries about one file, and formats the results briefly."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.knowledge.lsp.positions import LineIndex, read_source, uri_to_path
from tianshu_tui.knowledge.lsp.server import LspServer
from tianshu_tui.knowledge.lsp.servers import LspServers
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, Output
from tianshu_tui.workspace.files.known_files import Files, Target
from tianshu_tui.workspace.files.pending_edits import PendingEdits, write_action
from tianshu_tui.workspace.files.reading import open_regular_file
from tianshu_tui.workspace.files.text import Replacement, with_lf
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.search import Searcher, run_search

SHOWN_LINES = 100
LINE_CHARACTERS = 160
HOVER_CHARACTERS = 2000
_NAMED_FILES = 5
_TRIED_OCCURRENCES = 8  # The first ones may be in comments.
_KINDS_WITH_LOCALS = (6, 9, 12, 13, 14)  # The kinds method, constructor, function, variable and constant.


class LspQueries(Value):
    server: LspServer
    files: Files
    target: Target
    may_show: Callable[[Path], bool]
    masker: Masker  # Text is masked before it is cut, because half a key is not recognized.

    async def definition(self, symbol: str, line: int | None) -> Output:
        return await self._format_locations(await self._definitions(await self._position(symbol, line)), "definition")

    async def references(self, symbol: str, line: int | None) -> Output:
        position = await self._position(symbol, line)
        found = await self._request("references", position=position, context={"includeDeclaration": True})
        return await self._format_locations(found or [], "reference")

    async def hover(self, symbol: str, line: int | None) -> Output:
        position = await self._position(symbol, line)
        if not all(self.may_show(_path_and_line(found)[0]) for found in await self._definitions(position)):
            raise ToolError(f"{symbol} is defined in a file that you may not read.")
        contents = (await self._request("hover", position=position) or {}).get("contents") or []
        parts = contents if isinstance(contents, list) else [contents]
        text = "\n".join(part if isinstance(part, str) else part["value"] for part in parts).strip()
        return Output(self.masker.mask(text)[:HOVER_CHARACTERS] or f"{self.server.name} knows nothing about {symbol}.")

    async def symbols(self, query: str) -> Output:
        if query:
            found = await self.server.connection.request("workspace/symbol", {"query": query})
            return await self._format_locations([symbol["location"] for symbol in found or []], "symbol")
        outline, uri = _outline(await self._request("documentSymbol") or []), self.target.path.as_uri()
        return await self._format_locations(({"uri": uri, "range": span} for span in outline), "symbol")

    async def rename(self, symbol: str, line: int | None, new_name: str) -> Action:
        position = await self._position(symbol, line, check_all=True)
        texts = self.server.open_files
        # The server reads other files in its own way, so we open each one that it would change, and ask again.
        while unseen := (edits := await self._edits(position, new_name)).keys() - texts.keys():
            for path in unseen:
                await _open_in_server(self.server, self.files.target(str(path)))
        if not edits:
            raise ToolError(f"{self.server.name} cannot rename {symbol} here. Edit the files yourself.")
        changes = [(self.files.target(str(path)), LineIndex(texts[path]), edits[path]) for path in sorted(edits)]
        untouched = [self.files.label(path) for path in await self._files_with(symbol) if path not in edits]

        def compose(draft: PendingEdits) -> None:
            count = sum(
                draft.edit(target, _replacement_finder(target, lines, edits)) for target, lines, edits in changes
            )
            draft.remarks.append(f"Renamed {symbol} to {new_name} in {pluralize(count, 'place')}.")
            if untouched:
                more = " and others" if len(untouched) > _NAMED_FILES else ""
                draft.remarks.append(f"The old name is also in {', '.join(untouched[:_NAMED_FILES])}{more}.")

        targets = [target for target, _, _ in changes]
        action = write_action(self.files, targets, compose, targets)
        return replace(action, title=f"rename {symbol} to {new_name} in {action.title}")

    async def _files_with(self, symbol: str) -> list[Path]:
        """A server misses the files that its settings leave out, and all prose."""
        project, pattern = self.files.paths.project, rf"\b{re.escape(_last_name(symbol))}\b"

        def search(searcher: Searcher) -> list[Path]:
            found = searcher.count(SearchScope.of(project, project), None, pattern)
            return list(filter(self.may_show, map(project.joinpath, sorted(found))))

        return await run_search(self.files.target(str(project)), search)

    async def _request(self, method: str, **params: Any) -> Any:
        return await self.server.request_for_file(method, self.target.path, **params)

    async def _definitions(self, position: Json) -> list[Json]:
        found = await self._request("definition", position=position) or []
        return found if isinstance(found, list) else [found]

    async def _edits(self, position: Json, new_name: str) -> dict[Path, list[Json]]:
        edit = await self._request("rename", position=position, newName=new_name) or {}
        if any("kind" in change for change in edit.get("documentChanges") or ()):
            raise ToolError("This rename would move files, which lsp does not do. Use apply_patch.")
        changes = [(change["textDocument"]["uri"], change["edits"]) for change in edit.get("documentChanges") or ()]
        return {uri_to_path(uri): edits for uri, edits in changes or (edit.get("changes") or {}).items() if edits}

    async def _position(self, symbol: str, line: int | None, *, check_all: bool = False) -> Json:
        """Models count columns badly, and see no line numbers, so an unambiguous name is enough."""
        name = _last_name(symbol)
        everywhere = LineIndex(self.server.open_files[self.target.path]).occurrences(name) if name else []
        places = [place for place in everywhere if line in (None, place["line"] + 1)]
        if not places:
            hint = f" It is on {_line_numbers(everywhere)}." if everywhere else ""
            raise ToolError(f"{symbol} is not in {self.target.label}{f' on line {line}' if line else ''}.{hint}")
        meanings: dict[object, Json] = {}
        for place in places if check_all else places[:_TRIED_OCCURRENCES]:
            if definitions := await self._definitions(place):
                meanings.setdefault(frozenset(map(_path_and_line, definitions)), place)
        if len(meanings) > 1 and line is None:
            where = _line_numbers(list(meanings.values()))
            raise ToolError(f"{name} means different things on {where} of {self.target.label}. Give line.")
        return next(iter(meanings.values()), places[0])

    async def _format_locations(self, locations: Iterable[Json], noun: str) -> Output:
        def show() -> Output:
            may_show, read = cache(self.may_show), cache(lambda path: LineIndex(read_source(path) or ""))
            resolve = cache(uri_to_path)
            unique = {_path_and_line(found, resolve) for found in locations}
            places = sorted(place for place in unique if may_show(place[0]))
            rows, last = [], None
            for path, number in places[:SHOWN_LINES]:
                rows += [self.files.label(path)] if path != last else []
                rows.append(f"{number + 1}:{self.masker.mask(read(path)[number]).rstrip()[:LINE_CHARACTERS]}")
                last = path
            if len(places) > SHOWN_LINES:
                rows.append(f"[And {len(places) - SHOWN_LINES:,} more. Use grep.]")
            return Output("\n".join(rows) or f"No {noun} in a file that you may read.", pluralize(len(places), noun))

        return await asyncio.to_thread(show)


@asynccontextmanager
async def open_queries(
    target: Target, servers: LspServers, files: Files, may_show: Callable[[Path], bool], masker: Masker
) -> AsyncIterator[LspQueries]:
    with open_regular_file(target):
        pass  # A wrong path is no reason to start a server, or to ask for one.
    server = await servers.server_for(target.path)
    server.disk_may_differ = True
    async with server.synced():
        await server.wait_for_file_list()
        await _open_in_server(server, target)
        yield LspQueries(server, files, target, may_show, masker)


async def _open_in_server(server: LspServer, target: Target) -> None:
    if (text := await asyncio.to_thread(read_source, target.path)) is None:
        raise ToolError(f"{target.label} is gone, or over the 2 MB limit for language servers. Use grep.")
    server.set_text(target.path, text)


def _last_name(symbol: str) -> str:
    return re.split(r"\.|::", symbol)[-1]


def _path_and_line(location: Json, resolve: Callable[[str], Path] = uri_to_path) -> tuple[Path, int]:
    span = location.get("targetSelectionRange") or location["range"]
    return resolve(location.get("targetUri") or location["uri"]), span["start"]["line"]


def _line_numbers(places: list[Json]) -> str:
    numbers = list(dict.fromkeys(str(place["line"] + 1) for place in places))
    return f"line{'s' if len(numbers) > 1 else ''} {', '.join(numbers[:10])}"


def _outline(symbols: list[Json]) -> Iterator[Json]:
    for symbol in symbols:
        yield symbol.get("selectionRange") or symbol["location"]["range"]
        if symbol["kind"] not in _KINDS_WITH_LOCALS:
            yield from _outline(symbol.get("children") or [])


def _replacement_finder(target: Target, lines: LineIndex, edits: list[Json]) -> Callable[[str], list[Replacement]]:
    def find(content: str) -> list[Replacement]:
        if content != lines.text:
            raise ToolError(f"{target.label} changed meanwhile, so nothing was renamed. Try again.")
        spans = [(edit["range"]["start"], edit["range"]["end"], with_lf(edit["newText"])) for edit in edits]
        found = [Replacement(lines.offset(start), lines.offset(end), new) for start, end, new in spans]
        return sorted(dict.fromkeys(found), key=lambda part: (part.start, part.end))

    return find
