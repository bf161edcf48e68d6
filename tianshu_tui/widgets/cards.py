"""The transcript's blocks for tool calls, the todo list and the welcome banner."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from rich.cells import cell_len

from tianshu_tui import __version__
from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import TodoList, ToolResult
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, GOOD, KEY, PLAIN, WARNING
from tianshu_tui.widgets.blocks import GUTTER, Block, LayOut, Piece
from tianshu_tui.widgets.diff import diff_lines, diff_parts, diff_rows
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import Line, Span, add_bar, clip, indent, shorten, split_chunks, width_of, wrap

DIFF_ROWS = 30
OUTPUT_LINES = 4
FAILURE_LINES = 8


class ToolCard(Block):
    """A tool call. When collapsed, it shows the start of the diff or, if there is none, a few lines of the output."""

    collapsible = True

    def __init__(self, tool: str, title: str) -> None:
        super().__init__("")
        self._tool, self._title = tool, title
        self._result: ToolResult | None = None
        self._progress = ""

    def show_progress(self, text: str) -> None:
        """Shows the text's first line in the heading, and the other lines below."""
        self._progress, _, details = text.partition("\n")
        self.set_source(details)

    def finish(self, result: ToolResult) -> None:
        self._result, self._title = result, result.title or self._title
        ending = f"[{result.summary.partition(' · ')[0]}]"  # The heading already shows the exit status.
        self.set_source(result.diff or result.output.removesuffix(ending).strip("\n"))

    @property
    def search_text(self) -> str:
        return f"{self._tool} {self._title}\n{self.source}"

    def split(self) -> Sequence[Piece]:
        if not self.expanded:
            return super().split()
        title = split_chunks(self._title) or [""]
        pieces = [Piece(partial(self._full_heading, title[0], len(title) == 1), f"{self._tool} {title[0]}")]
        parts: list[tuple[LayOut, str]] = [(partial(_plain_lines, text), text) for text in title[1:]]
        if self._result and self._result.diff:
            parts += diff_parts(self.source, self._title)
        else:
            parts += [(partial(_output_lines, text), text) for text in split_chunks(self.source)]
        return pieces + [Piece(partial(_indent_by_gutter, lay_out), text) for lay_out, text in parts]

    @property
    def has_body(self) -> bool:
        result = self._result
        return result is not None and bool(result.diff or result.status != "ok" or result.tool == "bash")

    def lay_out(self, width: int) -> list[Line]:
        width -= GUTTER
        return indent([self._heading(width), *self._body(width)], self._glyph())

    def _glyph(self) -> Span:
        glyph, style = {
            None: (glyphs().running, ACCENT),
            "ok": (glyphs().ok, GOOD),
            "failed": (glyphs().failed, BAD),
            "refused": (glyphs().refused, WARNING),
            "interrupted": (glyphs().interrupted, WARNING),
        }[self._result.status if self._result else None]
        return f"{glyph} ", style

    def _summary(self, width: int) -> str:
        result = self._result
        summary = result.summary or result.status.removeprefix("ok") if result else self._progress
        return f" · {shorten(summary, width // 3)}".replace("·", glyphs().dot) if summary else ""

    def _heading(self, width: int) -> Line:
        summary = self._summary(width)
        title = shorten(self._title, width - cell_len(self._tool) - cell_len(summary) - 1)
        return clip([(self._tool, BOLD), (f" {title}".rstrip(), PLAIN), (summary, DIM)], width)

    def _full_heading(self, title: str, is_last: bool, width: int) -> list[Line]:
        spans = [(self._tool, BOLD), (f" {title}".rstrip(), PLAIN), (self._summary(width) if is_last else "", DIM)]
        return indent(wrap(spans, width - GUTTER), self._glyph())

    def _body(self, width: int) -> list[Line]:
        result, source = self._result, self.source
        if result is None and source:
            details = source.replace("·", glyphs().dot).split("\n")
            return add_bar([clip([(line[: width * 2], DIM)], width - 2) for line in details])
        if result is None or not self.has_body or not source:
            return []
        if result.diff:
            rows = list(islice(diff_rows(source, self._title), DIFF_ROWS + 1))
            shown = [row._replace(text=_truncate(row.text, width)) for row in rows[:DIFF_ROWS]]
            headers = source.count("\n+++ ") + source.count("\n@@ ") + 1
            more = max(source.count("\n") - headers - DIFF_ROWS, 1) if rows[DIFF_ROWS:] else 0
            return diff_lines(shown, width) + _omitted_note(more, "more", width)
        limit = OUTPUT_LINES if result.status == "ok" else FAILURE_LINES
        if result.tool == "bash" and result.status != "refused":
            body = _omitted_note(source.count("\n") + 1 - limit, "earlier", width - 2)
            body += [clip([(line[: width * 2], DIM)], width - 2) for line in source.rsplit("\n", limit)[-limit:]]
        else:
            body = wrap([(source[: width * limit * 2], DIM)], width - 2)
            body = body[:limit] + (wrap([(glyphs().ellipsis, DIM)], width - 2) if body[limit:] else [])
        return add_bar(body)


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
    def __init__(self, todos: TodoList) -> None:
        super().__init__("\n".join(todo.text for todo in todos.items))
        self._todos = todos.items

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
            [(shorten(_abbreviate_home(self.source), room), PLAIN)],
            [("/help", ACCENT), (" commands  ", DIM), (hint("cycleMode"), ACCENT), (" mode  ", DIM)],
        ]
        words[-1] += [(hint("newLine"), ACCENT), (" new line", DIM)]
        return [stars + clip(row, room) for stars, row in zip(sky, words, strict=True)]


def _abbreviate_home(folder: str) -> str:
    path = Path(folder)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else folder
