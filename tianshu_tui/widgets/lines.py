"""Cuts and wraps styled text by terminal cells. All outside text passes here, which disarms its control characters."""

import re
import sys
from collections.abc import Iterable, Iterator

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from tianshu_tui.base.text import escape_controls, one_line
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, DIM, PLAIN

Line = list[Segment]
Span = tuple[str, Style]

TAB = "    "
_IDEOGRAPH = "\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
# Chinese breaks between any two characters, but not before closing punctuation.
_WORD = f"(?:[^ {_IDEOGRAPH}]+|[^ ])[，。、；：！？）」』》]* *| +"
_CHUNK = re.compile(r"(?:.{0,999}\n){1,40}|.{2000}[^ \n]{0,200} ?\n?|.+\n?")
_CODE = re.compile(r"(?<![\w`])`([^`\n]+)`(?![\w`])")


class Margin(Segment):
    """A segment that is drawn beside the text, and left out when the text is copied."""

    __slots__ = ()


class Filler(Segment):
    """The spaces that carry a row's background colour to the edge. They are not part of its text."""

    __slots__ = ()


class WrapMarker(Segment):
    """An empty segment that marks its row as the continuation of the row above."""

    __slots__ = ()


class SpaceWrapMarker(WrapMarker):
    __slots__ = ()


def split_chunks(text: str) -> list[str]:
    """Splits the text into chunks that are each quick to lay out."""
    return _CHUNK.findall(text)


def code_spans(text: str, style: Style) -> list[Span]:
    """Our messages put commands in backticks, for front ends without colour. Here they are drawn as in an answer."""
    return [(part, style + ACCENT if at % 2 else style) for at, part in enumerate(_CODE.split(text))]


def without_backticks(text: str) -> str:
    """Returns the text that `code_spans` draws."""
    return _CODE.sub(r"\1", text)


def width_of(line: Line) -> int:
    return sum(cell_len(segment.text) for segment in line)


def split_lines(spans: Iterable[Span]) -> list[Line]:
    lines: list[Line] = [[]]
    for text, style in spans:
        for number, part in enumerate(escape_controls(text).replace("\t", TAB).split("\n")):
            if number:
                lines.append([])
            if part:
                lines[-1].append(Segment(part, style))
    return lines


def wrap(spans: Iterable[Span], width: int) -> list[Line]:
    """Wraps between words where possible."""
    return [row for line in split_lines(spans) for row in wrap_line(line, width)]


def wrap_line(line: Line, width: int, *, words: bool = True) -> list[Line]:
    """With `words` false, as for code, every row is filled and every space is kept."""
    width = max(width, 2)
    text = "".join(segment.text for segment in line)
    if cell_len(text) <= width:
        return [line]
    rows = _word_rows(text, width) if words else chop_cells(text, width)
    wrapped: list[Line] = []
    start = 0
    for row in rows:
        kind = SpaceWrapMarker if words and text[start - 1] == " " else WrapMarker
        mark: Line = [kind("", PLAIN)] if start else []
        wrapped.append(mark + _slice(line, start, start + len(row.rstrip(" ") if words else row)))
        start += len(row)
    return wrapped


def wrap_columns(span: Span, width: int, *, marks_code: bool = False) -> list[Line]:
    """Wraps a line of a plain-text table, keeping the last column's text within that column.

    Code is marked only in the last column, because dropping backticks before it would break the alignment.
    """
    text, style = escape_controls(span[0]), span[1]
    columns = re.fullmatch(r"(.*\S {2,})(\S.*)", text) if marks_code or cell_len(text) > width else None
    head, tail = columns.groups() if columns else ("", text)
    last = code_spans(tail, style) if marks_code else [(tail, style)]
    if not head or cell_len(text) <= width:
        return wrap([(head, style), *last], width)
    if (room := width - cell_len(head)) >= 24:
        return indent(wrap(last, room), (head, style), margin=False)
    below = wrap(last, width - 4)
    return wrap([(head.rstrip(), style)], width) + indent(below, (TAB, PLAIN), margin=False)


def clip(spans: Iterable[Span], width: int) -> Line:
    """Returns the first line cut to `width`, with an ellipsis if anything was left out."""
    line, *more = split_lines(spans)
    if not more and width_of(line) <= width:
        return line
    ellipsis = glyphs().ellipsis[: max(width, 0)]
    kept = Segment.adjust_line_length(line, max(width - len(ellipsis), 0), pad=False)
    return [*kept, Segment(ellipsis, DIM)]


def shorten(text: str, width: int) -> str:
    """Fits the text on one line by cutting its middle, since both ends of a path or a command matter."""
    if len(text) > 4_000:
        text = text[:2_000] + text[-2_000:]
    text = one_line(escape_controls(text))
    if cell_len(text) <= width:
        return text
    room = max(width - len(glyphs().ellipsis), 0)
    tail = set_cell_size(text[: -room - 1 : -1], room // 2).rstrip()[::-1]
    return set_cell_size(text, room - room // 2).rstrip() + glyphs().ellipsis + tail


def indent(lines: Iterable[Line], first: Span, rest: Span | None = None, *, margin: bool = True) -> list[Line]:
    """Puts `first` before the first line, and `rest`, or else as many spaces, before the others."""
    kind = Margin if margin else Segment
    head, others = kind(*first), kind(*(rest or (" " * cell_len(first[0]), PLAIN)))
    return [[others if number else head, *line] for number, line in enumerate(lines)]


def add_bar(lines: Iterable[Line]) -> list[Line]:
    bar = (f"{glyphs().bar} ", DIM)
    return indent(lines, bar, bar)


def tint(line: Line, style: Style, width: int) -> Line:
    """Puts the style's background colour behind the whole row, except where a segment has its own."""
    if style.bgcolor is None:
        return line
    tinted = [type(segment)(segment.text, style + segment.style) for segment in line]
    return [*tinted, Filler(" " * (width - width_of(line)), style)]


def restyle_range(line: Line, start: int, end: int, style: Style) -> Line:
    """Adds the style to a range of characters."""
    middle = Segment.apply_style(_slice(line, start, end), post_style=style)
    return [*_slice(line, 0, start), *middle, *_slice(line, end, sys.maxsize)]


def justify(left: Line, right: Line, width: int, filler: str = " ") -> Line:
    return [*left, Segment(filler * (width - width_of(left) - width_of(right)), DIM), *right]


def _word_rows(text: str, width: int) -> Iterator[str]:
    """Yields rows that join to give the exact text, so trailing spaces may exceed the width."""
    row, used = "", 0
    for word in re.findall(_WORD, text):
        letters = word.rstrip(" ")
        size = cell_len(letters)
        if row and used + size > width:
            yield row
            row, used = "", 0
        if size > width:
            *full, last = chop_cells(letters, width)
            yield from full
            word = last + word[len(letters) :]
        row += word
        used += cell_len(word)
    yield row


def _slice(line: Line, start: int, end: int) -> Line:
    sliced, offset = [], 0
    for text, style, _ in line:
        if offset >= end:
            break
        if part := text[max(start - offset, 0) : end - offset]:
            sliced.append(Segment(part, style))
        offset += len(text)
    return sliced
