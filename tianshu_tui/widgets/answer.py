"""The model's Markdown, cut into sections so that only the open one is parsed again as it grows."""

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
from tianshu_tui.widgets.code import code_block, settled_length
from tianshu_tui.widgets.lines import Line, indent, stretches, wrap

_FENCE = re.compile(r"( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})[ \t]*([^\s]*).*\n?", re.MULTILINE)
_ANY_FENCE = re.compile("^" + _FENCE.pattern.replace(" {0,3}", " *"), re.MULTILINE)
_ITEM = re.compile(r" {0,3}(?:[-+*]|\d{1,9}[.)])[ \t]")
_LINE = re.compile(r".*\n|.+")
# Long code is highlighted a stretch at a time, cut if possible between two top-level definitions.
_STRETCH = re.compile(r"(?:.*\n){80,240}?\n(?=\S)|(?:.*\n){242}|(?s:.+)")
_TABLE_HEAD = re.compile(r"^\|.*\n[ |:-]*-[ |:-]*\r?\n", re.MULTILINE)
_TABLE_ROWS = re.compile(r"(?:\|.{0,999}(?:\n|\Z))+")
# Anything longer is laid out in parts.
LONGEST_TABLE = 3_000
LONGEST_PROSE = 12_000
LONGEST_CODE = 16_000
ROWS_A_PIECE = 20


class Section(NamedTuple):
    """A paragraph, a table, one item of a list or a fenced block: whatever can be parsed alone."""

    start: int
    end: int
    fence: re.Match[str] | None
    code_end: int = 0


class GrowingCode(Piece):
    """The end of an open fence. Only its new lines are highlighted; once it is whole, it is done again in one go."""

    def __init__(self, fence: re.Match[str], first: bool) -> None:
        self._fence, self._first, self.source = fence, first, ""
        self._settled: list[Piece] = []
        self._settled_until = 0
        self._rest: list[Piece] = []

    def grow_to(self, code: str) -> None:
        self.source = code
        new = code[self._settled_until :]
        if length := settled_length(new, self._fence[3]):
            self._settled.append(self._piece(new[:length]))
            self._settled_until += length
        rest = new[length:].rstrip("`~")  # These may be the closing fence.
        self._rest = [self._piece(rest)] if rest else []

    def strips(self, width: int) -> list[Strip]:
        return [strip for piece in self._settled + self._rest for strip in piece.strips(width)]

    def forget(self) -> None:
        for piece in self._settled + self._rest:
            piece.forget()

    def _piece(self, code: str) -> Piece:
        return _code_piece(code, self._fence, self._first and not self._settled)


class Answer(Block):
    """Its source only grows, until it is finished."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._finished = False
        self._closed: list[Piece] = []
        self._closed_until = 0
        self._stretches: dict[tuple[int, int], Piece] = {}
        self._growing: dict[int, GrowingCode] = {}

    def finish(self) -> None:
        self._finished = True
        self.rewrite(self.source)

    @property
    def code(self) -> list[str]:
        """Each fenced block, those within lists too."""
        found, position = [], 0
        while fence := _ANY_FENCE.search(self.source, position):
            section = _fenced(self.source, fence)
            found.append(_dedented(self.source[fence.end() : section.code_end], fence))
            position = section.end
        return found

    def cut(self) -> Sequence[Piece]:
        # The last line may yet turn out to be something else, so nothing that it touches is closed.
        last_line = self.source.rfind("\n") + 1
        still_open: list[Piece] = []
        for section in _sections(self.source, self._closed_until):
            if self._finished or section.end < last_line:
                self._closed += self._pieces_of(section)
                self._closed_until = section.end
            else:
                still_open += self._pieces_of(section)
        return self._closed + still_open

    def _pieces_of(self, section: Section) -> list[Piece]:
        source = self.source
        first = not self._closed and not source[: section.start].strip()
        if section.fence:
            pieces = list(self._code_pieces(section, section.fence, first))
        else:
            pieces = list(_prose_pieces(source[section.start : section.end], first))
        return pieces if first or _follows_an_item(source, section.start) else [GAP, *pieces]

    def _code_pieces(self, section: Section, fence: re.Match[str], first: bool) -> Iterator[Piece]:
        for stretch in _STRETCH.finditer(self.source, fence.end(), section.code_end):
            if len(stretch[0]) > LONGEST_CODE:
                yield from (_code_piece(part, fence, first and not n) for n, part in enumerate(stretches(stretch[0])))
            elif stretch.end() == section.end and not self._finished:
                growing = self._growing.setdefault(stretch.start(), GrowingCode(fence, first))
                growing.grow_to(stretch[0])
                yield growing
            else:
                self._growing.pop(stretch.start(), None)
                yield self._stretches.setdefault(stretch.span(), _code_piece(stretch[0], fence, first))
            first = False


def _sections(source: str, position: int) -> Iterator[Section]:
    while line := _LINE.match(source, position):
        if line[0].isspace():
            position = line.end()
            continue
        fence = _FENCE.match(source, position)
        section = _fenced(source, fence) if fence else Section(position, _prose_end(source, line), None)
        yield section
        position = section.end


def _fenced(source: str, fence: re.Match[str]) -> Section:
    pattern = rf"^ {{0,{len(fence[1]) + 3}}}{fence[2]}{fence[2][0]}*[ \t\r]*$\n?"
    # Finding the backticks first is a hundred times as quick as trying each place.
    marks = source.find(fence[2], fence.end())
    line = max(source.rfind("\n", 0, marks), fence.end())
    closing = re.compile(pattern, re.MULTILINE).search(source, line) if marks >= 0 else None
    code_end, end = closing.span() if closing else (len(source), len(source))
    return Section(fence.start(), end, fence, code_end)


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
    """Whether this is an item with no blank line above it."""
    line_above = source[source.rfind("\n", 0, start - 1) + 1 : start]
    return bool(_ITEM.match(source, start)) and not line_above.isspace()


def _code_piece(code: str, fence: re.Match[str], first: bool) -> Piece:
    def lay_out(width: int) -> list[Line]:
        return _in_gutter(code_block(_dedented(code, fence), fence[3], width - GUTTER), first)

    return Piece(lay_out, code)


def _dedented(code: str, fence: re.Match[str]) -> str:
    return "\n".join(line.removeprefix(fence[1]).removesuffix("\r") for line in code.removesuffix("\n").split("\n"))


def _prose_pieces(source: str, first: bool) -> Iterator[Piece]:
    head = _TABLE_HEAD.search(source, 0, LONGEST_TABLE) if len(source) > LONGEST_TABLE else None
    if head and (rows := _TABLE_ROWS.match(source, head.end())):
        if before := source[: head.start()]:
            yield from (*_prose_pieces(before, first), GAP)
        yield from _table_pieces(head[0], rows[0].removesuffix("\n").split("\n"), first and not before)
        if (after := source[rows.end() :]).strip():
            yield from (GAP, *_prose_pieces(after, False))
    elif len(source) <= LONGEST_PROSE:
        yield Piece(partial(_prose, source, first), source)
    else:
        # Code that is cut off from its fence would be read as Markdown.
        lay_out = _as_written if "```" in source or "~~~" in source else _prose
        for number, part in enumerate(stretches(source)):
            yield Piece(partial(lay_out, part, first and not number), part)


def _table_pieces(head: str, rows: list[str], first: bool) -> Iterator[Piece]:
    """Each is parsed together with the rows that hold the longest cells, so that their columns line up."""
    columns = zip_longest(*(row.strip(" |").split("|") for row in rows), fillvalue="")
    samples = sorted({rows[column.index(max(column, key=cell_len))] for column in columns})

    def lay_out(start: int, width: int) -> list[Line]:
        from tianshu_tui.widgets.prose import table_part

        source = head + "\n".join([*samples, *rows[start : start + ROWS_A_PIECE]])
        return _in_gutter(table_part(source, len(samples), not start, width - GUTTER), first and not start)

    for start in range(0, len(rows), ROWS_A_PIECE):
        yield Piece(partial(lay_out, start), ("" if start else head) + "\n".join(rows[start : start + ROWS_A_PIECE]))


def _prose(source: str, first: bool, width: int) -> list[Line]:
    from tianshu_tui.widgets.prose import prose

    return _in_gutter(prose(source, width - GUTTER), first)


def _as_written(source: str, first: bool, width: int) -> list[Line]:
    return _in_gutter(wrap([(source.removesuffix("\n"), PLAIN)], width - GUTTER), first)


def _in_gutter(lines: list[Line], first: bool) -> list[Line]:
    return indent(lines, (f"{glyphs().answer if first else ' '} ", PLAIN))
