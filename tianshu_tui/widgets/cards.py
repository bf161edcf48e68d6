"""The blocks that are not plain text: tool calls, the todo list and the welcome."""

from pathlib import Path

from rich.cells import cell_len

from tianshu_tui import __version__
from tianshu_tui.protocol.entries import TodoList, ToolResult
from tianshu_tui.protocol.text import counted
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, GOOD, KEY, PLAIN, WARNING
from tianshu_tui.widgets.blocks import GUTTER, Block
from tianshu_tui.widgets.diff import diff_lines, diff_rows
from tianshu_tui.widgets.lines import Line, Span, clip, indent, shorten, width_of, wrap

DIFF_ROWS = 30
OUTPUT_LINES = 4
FAILURE_LINES = 8


class ToolCard(Block):
    def __init__(self, tool: str, title: str) -> None:
        super().__init__("")
        self._tool, self._title = tool, title
        self._result: ToolResult | None = None

    def finish(self, result: ToolResult) -> None:
        self._result, self._title = result, result.title or self._title
        self.rewrite(result.diff or result.output)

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

    def _heading(self, width: int) -> Line:
        result = self._result
        summary = result.summary or result.status.removeprefix("ok") if result else ""
        summary = f" · {shorten(summary, width // 3)}".replace("·", glyphs().dot) if summary else ""
        title = shorten(self._title, width - cell_len(self._tool) - cell_len(summary) - 1)
        return clip([(self._tool, BOLD), (f" {title}".rstrip(), PLAIN), (summary, DIM)], width)

    def _body(self, width: int) -> list[Line]:
        result = self._result
        if result is None or not self.has_body:
            return []
        if result.diff:
            rows = diff_rows(result.diff, self._title)
            shown = [row._replace(text=_cut_short(row.text, width)) for row in rows[:DIFF_ROWS]]
            return diff_lines(shown, width) + _left_out(len(rows) - DIFF_ROWS, "more", width)
        # The heading already says how the command ended.
        ending = f"[{result.summary.partition(' · ')[0]}]"
        lines = result.output.removesuffix(ending).strip("\n").splitlines()
        limit = OUTPUT_LINES if result.status == "ok" else FAILURE_LINES
        if result.tool == "bash" and result.status != "refused":
            body = _left_out(len(lines) - limit, "earlier", width - 2)
            body += [clip([(line[: width * 2], DIM)], width - 2) for line in lines[-limit:]]
        else:
            body = wrap([("\n".join(lines)[: width * limit * 2], DIM)], width - 2)
            body = body[:limit] + (wrap([(glyphs().ellipsis, DIM)], width - 2) if body[limit:] else [])
        bar = (f"{glyphs().bar} ", DIM)
        return indent(body, bar, bar) if lines else []


def _cut_short(text: str, width: int) -> str:
    """A minified file is one line; three rows of it are plenty."""
    return text if len(text) <= width * 3 else text[: width * 3] + glyphs().ellipsis


def _left_out(count: int, which: str, width: int) -> list[Line]:
    return [clip([(f"{glyphs().ellipsis} {counted(count, f'{which} line')}", DIM)], width)] if count > 0 else []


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


class Welcome(Block):
    """Its source is the folder. Tianshu is the star at the lip of the Big Dipper."""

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
            [(shorten(_from_home(self.source), room), PLAIN)],
            [("/help", ACCENT), (" commands  ", DIM), ("shift+tab", ACCENT), (" mode  ", DIM)],
        ]
        words[-1] += [("ctrl+j", ACCENT), (" new line", DIM)]
        return [stars + clip(row, room) for stars, row in zip(sky, words, strict=True)]


def _from_home(folder: str) -> str:
    path = Path(folder)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else folder
