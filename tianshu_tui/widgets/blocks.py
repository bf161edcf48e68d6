"""What the transcript is made of: a block per message, laid out a piece at a time and only when it is seen."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, repeat

from rich.style import Style
from textual.strip import Strip

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, DIM, PLAIN, THOUGHT
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import Line, Span, clip, indent, stretches, wrap, wrap_columns

GUTTER = 2
THOUGHT_LINES = 3

LayOut = Callable[[int], list[Line]]  # Takes the width.


class Piece:
    """Some lines, kept for as long as the width stays the same. `source` is the text that they show."""

    def __init__(self, lay_out: LayOut, source: str = "") -> None:
        self._lay_out, self.source = lay_out, source
        self._width = 0
        self._strips: list[Strip] = []

    def strips(self, width: int) -> list[Strip]:
        if width != self._width:
            self._width, self._strips = width, [Strip(line) for line in self._lay_out(width)]
        return self._strips

    def forget(self) -> None:
        self._width, self._strips = 0, []


GAP = Piece(lambda width: [[]])


class Block:
    """`source` is the text as it was written, for copying and searching."""

    folds = False

    def __init__(self, source: str) -> None:
        self.source = source
        self.spaced = True
        self.expanded = False
        self._pieces: Sequence[Piece] | None = None

    @property
    def pieces(self) -> Sequence[Piece]:
        if self._pieces is None:
            pieces = self.cut()
            self._pieces = [GAP, *pieces] if self.spaced and pieces else pieces
        return self._pieces

    @property
    def searchable(self) -> str:
        return self.source

    def expand(self, expanded: bool) -> None:
        if self.folds and expanded != self.expanded:
            self.expanded, self._pieces = expanded, None

    def cut(self) -> Sequence[Piece]:
        return [Piece(self.lay_out, self.source)]

    def lay_out(self, width: int) -> list[Line]:
        raise NotImplementedError

    def rewrite(self, source: str) -> None:
        self.source, self._pieces = source, None


class Said(Block):
    """Plain text behind a glyph. Its first lines may each have a style of their own."""

    def __init__(self, source: str, glyph: Span, style: Style, line_styles: Sequence[Style] = ()) -> None:
        super().__init__(source)
        self._glyph, self._style, self._line_styles = glyph, style, line_styles

    def cut(self) -> Sequence[Piece]:
        parts = stretches(self.source.rstrip()) or [""]
        starts = accumulate((part.count("\n") or 1 for part in parts), initial=0)
        return [Piece(partial(self._lay_out, part, start), part) for part, start in zip(parts, starts, strict=False)]

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap([span], width)

    def _lay_out(self, text: str, start: int, width: int) -> list[Line]:
        styles = chain(self._line_styles[start:], repeat(self._style))
        spans = zip((line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")), styles, strict=False)
        glyph, style = (" ", PLAIN) if start else self._glyph
        return indent([row for span in spans for row in self.rows(span, width - GUTTER)], (f"{glyph} ", style))


class Report(Said):
    """A slash command's output, which is often a table."""

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap_columns(span, width)


class Thought(Said):
    """The model's reasoning; folded, its last lines."""

    folds = True

    def __init__(self, source: str) -> None:
        super().__init__(source, (glyphs().thinking, THOUGHT), THOUGHT)

    def cut(self) -> Sequence[Piece]:
        if not self.source.strip():
            return []
        return super().cut() if self.expanded else [Piece(self.lay_out)]

    def lay_out(self, width: int) -> list[Line]:
        # The start moves in strides, so that the lines do not reflow with every word.
        start = max(len(self.source) // 2_000 - 1, 0) * 2_000
        lines = [line for line in wrap([(self.source[start:].strip(), THOUGHT)], width - GUTTER) if line]
        if len(lines) > THOUGHT_LINES:
            earlier = f"{glyphs().ellipsis} earlier thinking {glyphs().dot} {hint('expand')}"
            lines = [clip([(earlier, DIM)], width - GUTTER), *lines[1 - THOUGHT_LINES :]]
        return indent(lines, (f"{glyphs().thinking} ", THOUGHT))


class Summary(Said):
    """What a compaction kept; folded, only its headline."""

    def __init__(self, headline: str, summary: str) -> None:
        super().__init__(f"{headline}\n\n{summary}".rstrip(), (glyphs().info, ACCENT), PLAIN, [DIM])
        self.folds = bool(summary)
        self._folded = f"{headline} {hint('expand')} shows the summary."

    def cut(self) -> Sequence[Piece]:
        return [Piece(partial(self._lay_out, self._folded, 0))] if self.folds and not self.expanded else super().cut()
