"""The transcript's blocks, one for each message. A block is split into pieces, which are laid out only when seen."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, repeat

from rich.style import Style
from textual.strip import Strip

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BOLD, DIM, KEY, PLAIN, THOUGHT
from tianshu_tui.styles.tints import tints
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.lines import (
    Filler,
    Line,
    Span,
    clip,
    code_spans,
    indent,
    split_chunks,
    tint,
    without_backticks,
    wrap,
    wrap_columns,
)

GUTTER = 2
THOUGHT_LINES = 3

LayOut = Callable[[int], list[Line]]  # The argument is the width.


class Piece:
    """A part of a block, whose lines are cached until the width changes. `source` is the text that they show."""

    def __init__(self, lay_out: LayOut, source: str = "") -> None:
        self._lay_out, self.source = lay_out, source
        self._width = 0
        self._strips: list[Strip] = []

    def strips(self, width: int) -> list[Strip]:
        if width != self._width:
            self._width, self._strips = width, [Strip(line) for line in self._lay_out(width)]
        return self._strips

    def clear_cache(self) -> None:
        self._width, self._strips = 0, []


GAP = Piece(lambda width: [[]])


class Block:
    """One message or tool call. `source` is its original text, for copying and searching."""

    collapsible = False
    folds: "tuple[Block, ...]" = ()  # The block is hidden unless all of these are expanded.

    def __init__(self, source: str) -> None:
        self.source = source
        self.gap_above = True
        self.expanded = False
        self._pieces: Sequence[Piece] | None = None

    @property
    def pieces(self) -> Sequence[Piece]:
        if self._pieces is None:
            pieces = self.split()
            self._pieces = [GAP, *pieces] if self.gap_above and pieces else pieces
        return self._pieces

    @property
    def search_text(self) -> str:
        return self.source

    @property
    def copied_text(self) -> str:
        return self.source or self.search_text

    def set_gap(self, gap_above: bool) -> None:
        self.gap_above, self._pieces = gap_above, None

    def expand(self, expanded: bool) -> None:
        if self.collapsible and expanded != self.expanded:
            self.expanded, self._pieces = expanded, None

    def split(self) -> Sequence[Piece]:
        return [Piece(self.lay_out, self.source)]

    def lay_out(self, width: int) -> list[Line]:
        raise NotImplementedError

    def set_source(self, source: str) -> None:
        self.source, self._pieces = source, None


class TextBlock(Block):
    """Plain text after a glyph. `line_styles` overrides the style of its first lines."""

    def __init__(self, source: str, glyph: Span, style: Style, line_styles: Sequence[Style] = ()) -> None:
        super().__init__(source)
        self._glyph, self._style, self._line_styles = glyph, style, line_styles

    def split(self) -> Sequence[Piece]:
        parts = split_chunks(self.source.rstrip()) or [""]
        starts = accumulate((part.count("\n") or 1 for part in parts), initial=0)
        placed = zip(parts, starts, strict=False)
        return [Piece(partial(self._lay_out, part, start), self.as_drawn(part)) for part, start in placed]

    @property
    def search_text(self) -> str:
        return self.as_drawn(self.source)

    def as_drawn(self, text: str) -> str:
        return text

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap([span], width)

    def _lay_out(self, text: str, start: int, width: int) -> list[Line]:
        styles = chain(self._line_styles[start:], repeat(self._style))
        spans = zip((line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")), styles, strict=False)
        glyph, style = (" ", PLAIN) if start else self._glyph
        return indent([row for span in spans for row in self.rows(span, width - GUTTER)], (f"{glyph} ", style))


class PromptBlock(TextBlock):
    """What the user asked, on a tinted band. Where nothing can be tinted, the text itself has a colour."""

    def __init__(self, source: str) -> None:
        super().__init__(source, (glyphs().user, KEY), BOLD)

    def split(self) -> Sequence[Piece]:
        above, below = (Piece(partial(_band_edge, edge)) for edge in glyphs().edges)
        return [above, *super().split(), below]

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap([(span[0], BOLD if tints().prompt.bgcolor else KEY)], width)

    def _lay_out(self, text: str, start: int, width: int) -> list[Line]:
        return [tint(line, tints().prompt, width) for line in super()._lay_out(text, start, width)]


def _band_edge(edge: str, width: int) -> list[Line]:
    colour = tints().prompt.bgcolor
    return [[Filler(edge * width, Style(color=colour))]] if colour and edge else []


class NoticeBlock(TextBlock):
    """A message in Tianshu's own words."""

    def as_drawn(self, text: str) -> str:
        return without_backticks(text)

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap(code_spans(*span), width)


class CommandOutputBlock(NoticeBlock):
    """A slash command's output, which is often a table."""

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap_columns(span, width, marks_code=True)


class VerbatimBlock(TextBlock):
    """Output in which every character counts, such as a program's."""

    def rows(self, span: Span, width: int) -> list[Line]:
        return wrap_columns(span, width)


class ThinkingBlock(TextBlock):
    """The model's reasoning. When collapsed, it shows only the last lines."""

    collapsible = True

    def __init__(self, source: str) -> None:
        super().__init__(source, (glyphs().thinking, THOUGHT), THOUGHT)

    def split(self) -> Sequence[Piece]:
        if not self.source.strip():
            return []
        return super().split() if self.expanded else [Piece(self.lay_out)]

    def lay_out(self, width: int) -> list[Line]:
        # The start moves in large steps, so that the lines do not reflow with every word.
        start = max(len(self.source) // 2_000 - 1, 0) * 2_000
        lines = [line for line in wrap([(self.source[start:].strip(), THOUGHT)], width - GUTTER) if line]
        if len(lines) > THOUGHT_LINES:
            earlier = f"{glyphs().ellipsis} earlier thinking {glyphs().dot} {hint('expand')}"
            lines = [clip([(earlier, DIM)], width - GUTTER), *lines[1 - THOUGHT_LINES :]]
        return indent(lines, (f"{glyphs().thinking} ", THOUGHT))


class CompactionBlock(TextBlock):
    """The summary from a compaction. When collapsed, it shows only the headline."""

    def __init__(self, headline: str, summary: str) -> None:
        super().__init__(f"{headline}\n\n{summary}".rstrip(), (glyphs().info, ACCENT), PLAIN, [DIM])
        self.collapsible = bool(summary)
        self._collapsed_text = f"{headline} {hint('expand')} shows the summary."

    def split(self) -> Sequence[Piece]:
        is_collapsed = self.collapsible and not self.expanded
        return [Piece(partial(self._lay_out, self._collapsed_text, 0))] if is_collapsed else super().split()
