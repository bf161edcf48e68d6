"""The block for a model's answer. Its Markdown is split into sections, so streaming parses only the last again."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from textual.strip import Strip

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import PLAIN
from tianshu_tui.widgets.blocks import GAP, GUTTER, Block, Piece
from tianshu_tui.widgets.code import code_block, stable_length
from tianshu_tui.widgets.lines import Line, indent, split_chunks, wrap

_FENCE = re.compile(r"( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})[ \t]*([^\s]*).*\n?", re.MULTILINE)
_ANY_FENCE = re.compile("^" + _FENCE.pattern.replace(" {0,3}", " *"), re.MULTILINE)
_ITEM = re.compile(r" {0,3}(?:[-+*]|\d{1,9}[.)])[ \t]")
_LINE = re.compile(r".*\n|.+")
# Long code is highlighted in chunks, split between two top-level definitions if possible.
_CODE_CHUNK = re.compile(r"(?:.*\n){80,240}?\n(?=\S)|(?:.*\n){242}|(?s:.+)")
_TABLE_HEAD = re.compile(r"^\|.*\n[ |:-]*-[ |:-]*\r?\n", re.MULTILINE)
_TABLE_ROWS = re.compile(r"(?:\|.{0,999}(?:\n|\Z))+")
# Anything with more characters than these is laid out in parts.
MAX_TABLE = 3_000
MAX_PROSE = 12_000
MAX_CODE = 16_000
ROWS_PER_PIECE = 20


class MarkdownSection(NamedTuple):
    """A range that can be parsed alone: a paragraph, a table, one list item or a fenced block."""

    start: int
    end: int
    fence: re.Match[str] | None
    code_end: int = 0


class StreamingCode(Piece):
    """The end of a code block that is still streaming. Only its new lines are highlighted, until it is complete."""

    def __init__(self, fence: re.Match[str], first: bool) -> None:
        self._fence, self._first, self.source = fence, first, ""
        self._stable: list[Piece] = []
        self._stable_end = 0
        self._rest: list[Piece] = []

    def update(self, code: str) -> None:
        self.source = code
        new = code[self._stable_end :]
        if length := stable_length(new, self._fence[3]):
            self._stable.append(self._piece(new[:length]))
            self._stable_end += length
        rest = new[length:].rstrip("`~")  # These may be the closing fence.
        self._rest = [self._piece(rest)] if rest else []

    def strips(self, width: int) -> list[Strip]:
        return [strip for piece in self._stable + self._rest for strip in piece.strips(width)]

    def clear_cache(self) -> None:
        for piece in self._stable + self._rest:
            piece.clear_cache()

    def _piece(self, code: str) -> Piece:
        return _code_piece(code, self._fence, self._first and not self._stable)


class AnswerBlock(Block):
    """Until `finish` is called, the source may only be appended to."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._finished = False
        self._closed: list[Piece] = []
        self._closed_end = 0
        self._code_chunks: dict[tuple[int, int], Piece] = {}
        self._streaming: dict[int, StreamingCode] = {}

    def finish(self) -> None:
        self._finished = True
        self.set_source(self.source)

    @property
    def code(self) -> list[str]:
        """The text of each fenced block, including those inside lists."""
        found, position = [], 0
        while fence := _ANY_FENCE.search(self.source, position):
            section = _fenced_section(self.source, fence)
            found.append(_dedent(self.source[fence.end() : section.code_end], fence))
            position = section.end
        return found

    def split(self) -> Sequence[Piece]:
        # More text may change what the last line means, so a section that reaches it stays open.
        last_line = self.source.rfind("\n") + 1
        still_open: list[Piece] = []
        for section in _split_sections(self.source, self._closed_end):
            if self._finished or section.end < last_line:
                self._closed += self._pieces_of(section)
                self._closed_end = section.end
            else:
                still_open += self._pieces_of(section)
        return self._closed + still_open

    def _pieces_of(self, section: MarkdownSection) -> list[Piece]:
        source = self.source
        first = not self._closed and not source[: section.start].strip()
        if section.fence:
            pieces = list(self._code_pieces(section, section.fence, first))
        else:
            pieces = list(_prose_pieces(source[section.start : section.end], first))
        return pieces if first or _follows_an_item(source, section.start) else [GAP, *pieces]

    def _code_pieces(self, section: MarkdownSection, fence: re.Match[str], first: bool) -> Iterator[Piece]:
        for chunk in _CODE_CHUNK.finditer(self.source, fence.end(), section.code_end):
            if len(chunk[0]) > MAX_CODE:
                yield from (_code_piece(part, fence, first and not n) for n, part in enumerate(split_chunks(chunk[0])))
            elif chunk.end() == section.end and not self._finished:
                streaming = self._streaming.setdefault(chunk.start(), StreamingCode(fence, first))
                streaming.update(chunk[0])
                yield streaming
            else:
                self._streaming.pop(chunk.start(), None)
                yield self._code_chunks.setdefault(chunk.span(), _code_piece(chunk[0], fence, first))
            first = False


def _split_sections(source: str, position: int) -> Iterator[MarkdownSection]:
    while line := _LINE.match(source, position):
        if line[0].isspace():
            position = line.end()
            continue
        fence = _FENCE.match(source, position)
        section = _fenced_section(source, fence) if fence else MarkdownSection(position, _prose_end(source, line), None)
        yield section
        position = section.end


def _fenced_section(source: str, fence: re.Match[str]) -> MarkdownSection:
    pattern = rf"^ {{0,{len(fence[1]) + 3}}}{fence[2]}{fence[2][0]}*[ \t\r]*$\n?"
    # Finding the backticks first is a hundred times faster than trying the pattern everywhere.
    marks = source.find(fence[2], fence.end())
    line = max(source.rfind("\n", 0, marks), fence.end())
    closing = re.compile(pattern, re.MULTILINE).search(source, line) if marks >= 0 else None
    code_end, end = closing.span() if closing else (len(source), len(source))
    return MarkdownSection(fence.start(), end, fence, code_end)


def _prose_end(source: str, first: re.Match[str]) -> int:
    in_item, after_blank = bool(_ITEM.match(first[0])), False
    for line in _LINE.finditer(source, first.end()):
        text = line[0]
        is_item = bool(_ITEM.match(text))
        at_margin = not text[0].isspace()
        opens_fence = (at_margin or not in_item) and _FENCE.match(text)
        if opens_fence or (at_margin and (after_blank or (in_item and is_item))):
            return line.start()
        in_item, after_blank = in_item or is_item, text.isspace()
    return len(source)


def _follows_an_item(source: str, start: int) -> bool:
    """Returns whether a list item starts here with no blank line above it."""
    line_above = source[source.rfind("\n", 0, start - 1) + 1 : start]
    return bool(_ITEM.match(source, start)) and not line_above.isspace()


def _code_piece(code: str, fence: re.Match[str], first: bool) -> Piece:
    def lay_out(width: int) -> list[Line]:
        return _add_gutter(code_block(_dedent(code, fence), fence[3], width - GUTTER), first)

    return Piece(lay_out, code)


def _dedent(code: str, fence: re.Match[str]) -> str:
    return "\n".join(line.removeprefix(fence[1]).removesuffix("\r") for line in code.removesuffix("\n").split("\n"))


def _prose_pieces(source: str, first: bool) -> Iterator[Piece]:
    head = _TABLE_HEAD.search(source, 0, MAX_TABLE) if len(source) > MAX_TABLE else None
    if head and (rows := _TABLE_ROWS.match(source, head.end())):
        if before := source[: head.start()]:
            yield from (*_prose_pieces(before, first), GAP)
        yield from _table_pieces(head[0], rows[0].removesuffix("\n").split("\n"), first and not before)
        if (after := source[rows.end() :]).strip():
            yield from (GAP, *_prose_pieces(after, False))
    elif len(source) <= MAX_PROSE:
        yield Piece(partial(_lay_out_prose, source, first), source)
    else:
        # Code that is cut off from its fence would be read as Markdown.
        lay_out = _lay_out_plain if "```" in source or "~~~" in source else _lay_out_prose
        for number, part in enumerate(split_chunks(source)):
            yield Piece(partial(lay_out, part, first and not number), part)


def _table_pieces(head: str, rows: list[str], first: bool) -> Iterator[Piece]:
    """Splits a long table. Each part is parsed with the rows that hold the longest cells, so that columns line up."""
    columns = zip_longest(*(row.strip(" |").split("|") for row in rows), fillvalue="")
    samples = sorted({rows[column.index(max(column, key=cell_len))] for column in columns})

    def lay_out(start: int, width: int) -> list[Line]:
        from tianshu_tui.widgets.markdown import render_table_part

        source = head + "\n".join([*samples, *rows[start : start + ROWS_PER_PIECE]])
        return _add_gutter(render_table_part(source, len(samples), not start, width - GUTTER), first and not start)

    for start in range(0, len(rows), ROWS_PER_PIECE):
        yield Piece(partial(lay_out, start), ("" if start else head) + "\n".join(rows[start : start + ROWS_PER_PIECE]))


def _lay_out_prose(source: str, first: bool, width: int) -> list[Line]:
    from tianshu_tui.widgets.markdown import render_markdown

    return _add_gutter(render_markdown(source, width - GUTTER), first)


def _lay_out_plain(source: str, first: bool, width: int) -> list[Line]:
    return _add_gutter(wrap([(source.removesuffix("\n"), PLAIN)], width - GUTTER), first)


def _add_gutter(lines: list[Line], first: bool) -> list[Line]:
    return indent(lines, (f"{glyphs().answer if first else ' '} ", PLAIN))
