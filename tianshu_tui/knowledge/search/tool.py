"""The `search_code` tool, which ranks the project's files by topic."""

import asyncio
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.events import ToolProgressed
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.known_files import Files

if TYPE_CHECKING:
    from tianshu_tui.knowledge.search.index import SearchIndex
    from tianshu_tui.knowledge.search.store import ChunkHit

SHOWN_FILES = 10
LINES_PER_FILE = 3
LINE_CHARACTERS = 160


class SearchCodeInput(ToolInput):
    """Rank files by topic, when you lack an exact name to grep."""

    query: str = Field(min_length=1, max_length=1000)


def search_code(
    files: Files, open_index: "Callable[[], SearchIndex]", may_read: Callable[[Path], bool], args: SearchCodeInput
) -> Action:
    project = files.paths.project

    def excerpts(hits: "list[ChunkHit]", masker: Masker) -> list[str]:
        allowed = (hit for hit in hits if may_read((project / hit.path).resolve()))
        return list(islice(filter(None, (_excerpt(files, hit, args.query, masker) for hit in allowed)), SHOWN_FILES))

    async def run(context: CallContext) -> Output:
        index = open_index()
        hits = await index.search(args.query, lambda text: context.emit(ToolProgressed(context.call_id, text)))
        shown = await asyncio.to_thread(excerpts, hits, context.masker)
        text = "\n".join(shown) or "No matches. Try other words, or grep."
        if progress := index.indexing:
            text += f"\n[Incomplete: {progress} so far. Ask again later, or grep.]"
        return Output(text, ", ".join(filter(None, [pluralize(len(shown), "file"), progress or index.embedding])))

    return Action(args.query, Effects(reads=(project,)), run)


def _excerpt(files: Files, hit: "ChunkHit", query: str, masker: Masker) -> str:
    """Returns the hit's file and line range, and its lines that hold the most words of the query."""

    from tianshu_tui.knowledge.search.chunks import source_of
    from tianshu_tui.knowledge.search.words import words

    def stems(text: str) -> set[str]:
        return {word[:5] for word in words(text).split()}

    path, wanted = files.paths.project / hit.path, stems(query)
    numbered = enumerate(source_of(path).split("\n")[hit.first_line - 1 : hit.last_line], hit.first_line)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    best = sorted(sorted(lines, key=lambda line: -len(wanted & stems(line[1])))[:LINES_PER_FILE])
    quoted = "".join(f"\n{number}:{masker.mask(line)[:LINE_CHARACTERS]}" for number, line in best)
    return quoted and f"{files.label(path)} ({hit.first_line}-{hit.last_line}){quoted}"
