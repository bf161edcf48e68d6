"""Searches the transcript. Matches are counted in the blocks' sources, so only the block to show is laid out."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from time import thread_time
from typing import NamedTuple

from rich.cells import cell_len
from textual.strip import Strip

from tianshu_tui.widgets.blocks import Block
from tianshu_tui.widgets.selection import LinePosition, margin_width, text_end
from tianshu_tui.widgets.transcript import TranscriptView

SLICE_SECONDS = 0.004


class CellRange(NamedTuple):
    line: int
    start: int
    end: int


class TranscriptSearch:
    """Matches are numbered from the top. Case counts only if the query has a capital."""

    def __init__(self, query: str) -> None:
        self._query = query
        self._case_sensitive = query != query.lower()
        self._blocks: list[int] = []
        self._matches_before = [0]  # This counts the matches above each of those blocks, and ends with the total.
        # On screen, a line may wrap anywhere within a match.
        letters = (r"[ \n]" if letter == " " else re.escape(letter) for letter in query)
        self._pattern = re.compile(r"\n?".join(letters), 0 if self._case_sensitive else re.IGNORECASE)

    @property
    def total(self) -> int:
        return self._matches_before[-1]

    async def scan(self, blocks: Sequence[Block]) -> None:
        deadline = thread_time() + SLICE_SECONDS
        for index, block in enumerate(blocks):
            if count := self._count(block.search_text):
                self._blocks.append(index)
                self._matches_before.append(self.total + count)
            if not index % 50 and thread_time() > deadline:
                await asyncio.sleep(0)
                deadline = thread_time() + SLICE_SECONDS

    def last_up_to(self, block: int) -> int:
        return (self._matches_before[bisect_right(self._blocks, block)] - 1) % self.total

    def locate(self, number: int, transcript: TranscriptView) -> tuple[LinePosition, int] | None:
        """Returns the line and the column at which a match starts, and expands its block."""
        entry = bisect_right(self._matches_before, number) - 1
        block, number = self._blocks[entry], number - self._matches_before[entry]
        if block >= len(transcript.content.blocks):  # A retried stream's block was removed after the scan.
            return None
        transcript.open_folds(transcript.content.blocks[block].folds)
        if transcript.content.blocks[block].collapsible:
            transcript.set_expanded(block, True)
        pieces = transcript.pieces_of(block)
        for index, piece in enumerate(pieces):
            if number < (count := self._count(piece.source)):
                found = [cells[0] for cells in self.matches(transcript.strips_of(piece))]
                line, cell, _ = found[min(number, len(found) - 1)] if found else (0, 0, 0)
                return LinePosition(block, index, line), cell
            number -= count
        return LinePosition(block, max(len(pieces) - 1, 0), 0), 0

    def matches(self, strips: Sequence[Strip]) -> Iterator[list[CellRange]]:
        margins = [margin_width(strip) for strip in strips]
        texts = [strip.crop(margin, text_end(strip)).text for strip, margin in zip(strips, margins, strict=True)]
        starts = list(accumulate((len(text) + 1 for text in texts), initial=0))

        def cell(line: int, index: int) -> int:
            return margins[line] + cell_len(texts[line][: max(index - starts[line], 0)])

        for match in self._pattern.finditer("\n".join(texts)):
            lines = range(bisect_right(starts, match.start()) - 1, bisect_right(starts, match.end() - 1))
            yield [CellRange(line, cell(line, match.start()), cell(line, match.end())) for line in lines]

    def _count(self, text: str) -> int:
        return (text if self._case_sensitive else text.lower()).count(self._query)
