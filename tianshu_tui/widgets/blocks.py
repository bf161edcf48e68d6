"""What the transcript is made of: a block per message, laid out a piece at a time and only when it is seen."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat

from rich.style import Style
from textual.strip import Strip

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import PLAIN, THOUGHT
from tianshu_tui.widgets.lines import Line, Span, indent, wrap

GUTTER = 2
LINES_A_PIECE = 40
THOUGHT_LINES = 3


class Piece:
    """Some lines, kept for as long as the width stays the same."""

    def __init__(self, lay_out: Callable[[int], list[Line]]) -> None:
        self._lay_out = lay_out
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

    def __init__(self, source: str) -> None:
        self.source = source
        self.spaced = True
        self._pieces: Sequence[Piece] | None = None

    @property
    def pieces(self) -> Sequence[Piece]:
        if self._pieces is None:
            pieces = self.cut()
            self._pieces = [GAP, *pieces] if self.spaced and pieces else pieces
        return self._pieces

    def cut(self) -> Sequence[Piece]:
        return [Piece(self.lay_out)]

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
        lines = self.source.rstrip().split("\n")
        return [Piece(partial(self._lay_out_from, lines, start)) for start in range(0, len(lines), LINES_A_PIECE)]

    def _lay_out_from(self, lines: list[str], start: int, width: int) -> list[Line]:
        styles = chain(self._line_styles[start:], repeat(self._style))
        spans = zip((line.removesuffix("\r") for line in lines[start : start + LINES_A_PIECE]), styles, strict=False)
        glyph, style = (" ", PLAIN) if start else self._glyph
        return indent([row for span in spans for row in wrap([span], width - GUTTER)], (f"{glyph} ", style))


class Thought(Block):
    """The last lines of the model's reasoning."""

    def cut(self) -> Sequence[Piece]:
        return super().cut() if self.source.strip() else []

    def lay_out(self, width: int) -> list[Line]:
        # The start moves in strides, so that the lines do not reflow with every word.
        start = max(len(self.source) // 2_000 - 1, 0) * 2_000
        lines = [line for line in wrap([(self.source[start:].strip(), THOUGHT)], width - GUTTER) if line]
        return indent(lines[-THOUGHT_LINES:], (f"{glyphs().thinking} ", THOUGHT))
