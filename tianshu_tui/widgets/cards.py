"""The transcript's blocks for tool calls, the todo list and the welcome banner."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from rich.cells import cell_len

from tianshu_tui import __version__
from tianshu_tui.base.text import pluralize
from tianshu_tui.presentation.calls import COMMAND_TOOLS, call_words, split_notes
from tianshu_tui.presentation.status_text import abbreviate_home
from tianshu_tui.protocol.entries import Todo, ToolResult
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, GOOD, KEY, PLAIN, WARNING
from tianshu_tui.widgets.blocks import GUTTER, Block, LayOut, Piece
from tianshu_tui.widgets.diff import DiffRow, diff_lines, diff_parts, diff_rows
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import Line, Span, add_bar, clip, indent, shorten, split_chunks, width_of, wrap

DIFF_ROWS = 30
OUTPUT_LINES = 4
FAILURE_LINES = 8
HEADING_ROWS = 8
_COUNT_STYLES = {"+": GOOD, "-": BAD}


class ToolCard(Block):
    """A tool call. When collapsed, it shows the start of the diff or, if there is none, a few lines of the output."""

    collapsible = True
    is_brief = False  # Once the work has moved on, a command shows only the end of its output.

    def __init__(self, tool: str, title: str) -> None:
        super().__init__("")
        self.tool, self.title = tool, title
        self.result: ToolResult | None = None
        self._progress = ""

    def show_progress(self, text: str) -> None:
        """Shows the text's first line in the heading, and the other lines below."""
        self._progress, _, details = text.partition("\n")
        self.set_source(details)

    def finish(self, result: ToolResult) -> None:
        self.result, self.title = result, result.title or self.title
        ending = f"[{result.summary.partition(' · ')[0]}]"  # The heading already shows the exit status.
        self.set_source(result.diff or result.output.removesuffix(ending).strip("\n"))

    def make_brief(self) -> None:
        self.is_brief = True
        self.set_source(self.source)

    @property
    def verb(self) -> str:
        return call_words(self.tool, self.title, self.result.status if self.result else None)[0]

    @property
    def subject(self) -> str:
        return call_words(self.tool, self.title, None)[1]

    @property
    def search_text(self) -> str:
        return f"{self.verb} {self.subject}\n{self.source}"

    def split(self) -> Sequence[Piece]:
        if not self.expanded:
            return super().split()
        title = split_chunks(self.subject) or [""]
        pieces = [Piece(partial(self._full_heading, title[0], len(title) == 1), f"{self.verb} {title[0]}")]
        parts: list[tuple[LayOut, str]] = [(partial(_plain_lines, text), text) for text in title[1:]]
        if self.result and self.result.diff:
            parts += diff_parts(self.source, self.title)
        else:
            parts += [(partial(_output_lines, text), text) for text in split_chunks(self.source)]
        return pieces + [Piece(partial(_indent_by_gutter, lay_out), text) for lay_out, text in parts]

    @property
    def has_body(self) -> bool:
        result = self.result
        return result is not None and bool(result.diff or result.status != "ok" or result.tool in COMMAND_TOOLS)

    def lay_out(self, width: int) -> list[Line]:
        width -= GUTTER
        return indent([*self._heading(width), *self._body(width)], self.glyph)

    @property
    def glyph(self) -> Span:
        glyph, style = {
            None: (glyphs().running, ACCENT),
            "ok": (glyphs().ok, GOOD),
            "failed": (glyphs().failed, BAD),
            "refused": (glyphs().refused, WARNING),
            "interrupted": (glyphs().interrupted, WARNING),
        }[self.result.status if self.result else None]
        return f"{glyph} ", style

    def _summary(self, width: int) -> list[Span]:
        result = self.result
        summary = result.summary or result.status.removeprefix("ok") if result else self._progress
        summary = shorten(summary.removeprefix("exit 0").removeprefix(" · "), width // 3).replace("·", glyphs().dot)
        words = re.split(r"(?<!\S)([+-]\d+)", summary) if result and result.diff else [summary]
        spans = [(word, _COUNT_STYLES[word[0]] if number % 2 else DIM) for number, word in enumerate(words)]
        return [(f" {glyphs().dot} ", DIM), *spans] if summary else []

    def _heading(self, width: int) -> list[Line]:
        """A command is shown whole, because any part of it may matter. A path or a pattern gets one row."""
        verb, summary = self.verb, self._summary(width)
        if self.tool not in COMMAND_TOOLS:
            title = shorten(self.subject, width - sum(cell_len(text) for text, _ in summary) - cell_len(verb) - 1)
            return [clip([(verb, BOLD), (f" {title}".rstrip(), PLAIN), *summary], width)]
        rows = wrap([(verb, BOLD), (f" {self.title[: width * (HEADING_ROWS + 1)]}".rstrip(), PLAIN), *summary], width)
        if len(rows) <= HEADING_ROWS:
            return rows
        rest = f"{glyphs().ellipsis} {hint('expand')} shows the rest"
        return [*rows[: HEADING_ROWS - 1], clip([(rest, DIM), *summary], width)]

    def _full_heading(self, title: str, is_last: bool, width: int) -> list[Line]:
        spans = [(self.verb, BOLD), (f" {title}".rstrip(), PLAIN), *(self._summary(width) if is_last else ())]
        return indent(wrap(spans, width - GUTTER), self.glyph)

    def _body(self, width: int) -> list[Line]:
        result, source = self.result, self.source
        if result is None and source:
            details = source.replace("·", glyphs().dot).split("\n")
            return add_bar([clip([(line[: width * 2], DIM)], width - 2) for line in details])
        if result is None or not self.has_body or not source:
            return []
        if result.diff:
            rows = list(islice(diff_rows(source, self.title), DIFF_ROWS + 1))
            shown = [row._replace(text=_truncate(row.text, width)) for row in _trim_context(rows[:DIFF_ROWS])]
            headers = source.count("\n+++ ") + source.count("\n@@ ") + 1
            more = max(source.count("\n") - headers - DIFF_ROWS, 1) if rows[DIFF_ROWS:] else 0
            return diff_lines(shown, width) + _omitted_note(more, "more", width)
        if result.tool in COMMAND_TOOLS and result.status != "refused":
            return self._command_body(width, failed=result.status != "ok")
        body = wrap([(source[: width * FAILURE_LINES * 2], PLAIN)], width - 2)
        return add_bar(body[:FAILURE_LINES] + _omitted_note(len(body) - FAILURE_LINES, "more", width - 2))

    def _command_body(self, width: int, *, failed: bool) -> list[Line]:
        output, notes = split_notes(self.source)
        limit = (FAILURE_LINES if failed else OUTPUT_LINES) // (4 if self.is_brief else 1)
        body = [] if self.is_brief else _omitted_note(output.count("\n") + 1 - limit, "earlier", width - 2)
        for line in output.rsplit("\n", limit)[-limit:] if output else ():
            if failed:
                body += wrap([(_truncate(line, width), DIM if self.is_brief else PLAIN)], width - 2)
            else:
                body.append(clip([(line[: width * 2], DIM)], width - 2))
        glyph, style = (glyphs().warning, WARNING) if failed else (glyphs().info, PLAIN)
        noted = (indent(wrap([(note[:2_000], style)], width - 2), (f"{glyph} ", style)) for note in notes[-4:])
        return add_bar(body) + [line for lines in noted for line in lines]


def _trim_context(rows: list[DiffRow]) -> Iterator[DiffRow]:
    """Keeps one unchanged line at either end of each hunk, unless it is blank."""
    for is_code, group in groupby(rows, lambda row: row.kind in ("+", "-", " ")):
        hunk = list(group)
        changed = [at for at, row in enumerate(hunk) if row.kind != " "]
        for at, row in enumerate(hunk):
            reach = bool(row.text.strip())
            if not (is_code and changed) or changed[0] - reach <= at <= changed[-1] + reach:
                yield row


def _plain_lines(text: str, width: int) -> list[Line]:
    return wrap([(text.removesuffix("\n"), PLAIN)], width)


def _output_lines(text: str, width: int) -> list[Line]:
    return add_bar(_plain_lines(text, width - 2))


def _indent_by_gutter(lay_out: LayOut, width: int) -> list[Line]:
    return indent(lay_out(width - GUTTER), (" " * GUTTER, PLAIN))


def _truncate(text: str, width: int) -> str:
    """Limits a line to three rows, because a minified file is one huge line."""
    return text if len(text) <= width * 3 else text[: width * 3] + glyphs().ellipsis


def _omitted_note(count: int, which: str, width: int) -> list[Line]:
    lines = pluralize(count, f"{which} line")
    note = f"{glyphs().ellipsis} {lines} {glyphs().dot} {hint('expand')}"
    return [clip([(note, DIM)], width)] if count > 0 else []


class TodoCard(Block):
    _todos: tuple[Todo, ...] = ()

    def update(self, todos: tuple[Todo, ...]) -> None:
        self._todos = todos
        self.set_source("\n".join(todo.text for todo in todos))

    @property
    def is_done(self) -> bool:
        return all(todo.status == "done" for todo in self._todos)

    def lay_out(self, width: int) -> list[Line]:
        done = sum(todo.status == "done" for todo in self._todos)
        lines = [clip([("Todo", BOLD), (f" {glyphs().dot} {done} of {len(self._todos)} done", DIM)], width - GUTTER)]
        for todo in self._todos:
            glyph, glyph_style, style = {
                "pending": (glyphs().pending, DIM, PLAIN),
                "doing": (glyphs().doing, ACCENT, BOLD),
                "done": (glyphs().done, GOOD, DIM),
            }[todo.status]
            lines += indent(wrap([(todo.text, style)], width - GUTTER - len(glyph) - 1), (f"{glyph} ", glyph_style))
        return indent(lines, (f"{glyphs().todos} ", ACCENT))


class WelcomeBanner(Block):
    """The banner, whose `source` is the folder. It draws the Big Dipper, in which Tianshu is a star."""

    def lay_out(self, width: int) -> list[Line]:
        star, dot = glyphs().star, "." if glyphs().dot.isascii() else glyphs().dot
        dipper: list[list[Span]] = [
            [(f"    {dot}             ", DIM), (star, KEY), ("   ", PLAIN)],
            [(f" {dot}     {dot}   {dot}          ", DIM)],
            [(f"            {dot}    {dot}    ", DIM)],
        ]
        sky = [clip(row, width) if width >= 72 else clip([("  ", PLAIN)], width) for row in dipper]
        room = width - width_of(sky[0])
        words: list[list[Span]] = [
            [("Tianshu", BOLD), (f" {__version__}", DIM)],
            [(shorten(abbreviate_home(self.source), room), PLAIN)],
            [("/help", ACCENT), (" commands  ", DIM), (hint("cycleMode"), ACCENT), (" mode  ", DIM)],
        ]
        words[-1] += [(hint("newLine"), ACCENT), (" new line", DIM)]
        return [stars + clip(row, room) for stars, row in zip(sky, words, strict=True)]
