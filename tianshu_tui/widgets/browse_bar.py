"""The bar for using the transcript by keyboard: searching it, and selecting, expanding and copying its blocks."""

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.strip import Strip

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import KEY, MATCH, PLAIN, SELECTED, WARNING
from tianshu_tui.widgets.answer import AnswerBlock
from tianshu_tui.widgets.blocks import GAP, Block
from tianshu_tui.widgets.field import MAX_QUERY, LineInput
from tianshu_tui.widgets.folds import TurnFooter
from tianshu_tui.widgets.keys import hint, hint_spans, keys_of
from tianshu_tui.widgets.line_widget import BLANK, LineWidget
from tianshu_tui.widgets.lines import Line, Span, clip, justify, width_of
from tianshu_tui.widgets.search import TranscriptSearch
from tianshu_tui.widgets.selection import LinePosition, ViewRow, restyle
from tianshu_tui.widgets.transcript import TranscriptView

MIN_FIELD_WIDTH = 24


class BrowseBar(LineWidget, can_focus=True):
    """The bar is in search mode while `_field` is set, and otherwise selects blocks."""

    def __init__(self, transcript: TranscriptView, restore_focus: Callable[[], None]) -> None:
        super().__init__()
        self._transcript, self._restore_focus = transcript, restore_focus
        self._field: LineInput | None = None
        self._search: TranscriptSearch | None = None
        self._match_number = 0
        self._match_start: tuple[LinePosition, int] | None = None
        blocks, visible = transcript.content.blocks, [position.block for position, _ in transcript.visible_rows]
        self._index = max((at for at in visible if at < len(blocks) and type(blocks[at]) is not TurnFooter), default=0)
        self._code_copies = 0

    def search(self) -> None:
        if self._field:
            self._step_match(-1)
        else:
            self._field = LineInput()
        self._redraw()

    def browse(self) -> None:
        self._field = self._search = None
        self._select(self._index)
        self._redraw()

    def on_key(self, event: events.Key) -> None:
        if event.key in (*keys_of("interrupt"), *keys_of("clearOrQuit")):
            self._restore_focus()
        elif not (self._handle_search_key(event, self._field) if self._field else self._handle_browse_key(event)):
            return
        event.stop()
        self._redraw()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._field = self._field or LineInput()
        self._field.write(event.text[:MAX_QUERY])
        self._start_search(self._field.text)

    def on_mount(self) -> None:
        self.watch(self.screen, "focused", self._close_unless_focused, init=False)

    def _close_unless_focused(self) -> None:
        if self.screen.focused not in (self, None):  # Nothing has the focus while the window is behind another.
            self._transcript.highlight = None
            self._transcript.paint()
            self.remove()

    def draw(self, width: int) -> list[Strip]:
        arrows = glyphs().arrows if hint("blockAbove") == "up" else f"{hint('blockAbove')}/{hint('blockBelow')}"
        keys, back = [(arrows, "move")], (hint("interrupt"), "back")
        if self._field is None:
            block = self._block
            if block and block.collapsible:
                keys += [(hint("expandBlock"), "fold" if block.expanded else "unfold")]
            keys += [(hint("copyBlock"), "copy")]
            keys += [(hint("copyCode"), "copy code")] if isinstance(block, AnswerBlock) and block.code else []
            return [BLANK, Strip(clip([("  ", PLAIN), *hint_spans([*keys, ("/", "search"), back])], width))]
        count = self._match_count()
        right = clip([*count, ("  ", PLAIN), *hint_spans([*keys, ("enter", "select"), back]), (" ", PLAIN)], width)
        if width - width_of(right) < MIN_FIELD_WIDTH:
            right = clip(count, width // 2)
        typed = self._field.lines(max(width - width_of(right) - 3, 2), 1, "Search")[0]
        left: Line = [Segment("/ ", KEY), *typed]
        return [BLANK, Strip(justify(left, right, width))]

    @property
    def _block(self) -> Block | None:
        return next(iter(self._transcript.content.blocks[self._index : self._index + 1]), None)

    def _match_count(self) -> list[Span]:
        if self._search is None:
            return []
        total = self._search.total
        return [(f"{self._match_number + 1:,} of {total:,}", PLAIN) if total else ("no match", WARNING)]

    def _handle_search_key(self, event: events.Key, field: LineInput) -> bool:
        before = field.text
        if field.process_key(event):
            if field.text != before:
                self._start_search(field.text)
        elif event.key == "enter":
            self._field = self._search = None
        elif direction := _direction(event.key):
            self._step_match(direction)
        else:
            return False
        return True

    def _handle_browse_key(self, event: events.Key) -> bool:
        block = self._block
        if direction := _direction(event.key):
            self._select(self._next_index(direction))
        elif event.character == "/":
            self._field = LineInput()
        elif block and block.collapsible and event.key in keys_of("expandBlock"):
            self._transcript.set_expanded(self._index, not block.expanded)
        elif block and event.key in keys_of("copyBlock"):
            self._transcript.copy(block.copied_text)
        elif isinstance(block, AnswerBlock) and event.key in keys_of("copyCode") and (code := block.code):
            self._code_copies += 1
            self._transcript.copy(code[-self._code_copies % len(code)])
        else:
            return event.is_printable
        return True

    def _next_index(self, direction: int) -> int:
        """Returns the next block's index, or that of a visible block if the selected one has scrolled out of view."""
        transcript = self._transcript
        visible = [position.block for position, _ in transcript.visible_rows]
        if visible and self._index not in visible:
            return visible[-1 if direction < 0 else 0]
        others = range(self._index + direction, -1 if direction < 0 else len(transcript.content.blocks), direction)
        return next((index for index in others if transcript.pieces_of(index)), self._index)

    def _select(self, index: int) -> None:
        self._index, self._code_copies = index, 0
        if block := self._block:
            self._transcript.reveal(LinePosition(index, int(block.gap_above), 0))

    def _start_search(self, query: str) -> None:
        async def scan() -> None:
            search = TranscriptSearch(query)
            if query:
                await search.scan(self._transcript.content.blocks)
            self._search, self._match_start = search if query else None, None
            if search.total:
                self._match_number = search.last_up_to(self._index)
                self._step_match(0)
            self._redraw()

        self.run_worker(scan, exclusive=True)  # type: ignore[arg-type]

    def _step_match(self, count: int) -> None:
        if self._search and self._search.total:
            self._match_number = (self._match_number + count) % self._search.total
            self._match_start = self._search.locate(self._match_number, self._transcript)
            if self._match_start:
                self._index = self._match_start[0].block
                self._transcript.reveal(self._match_start[0])

    def _redraw(self) -> None:
        if self.screen.focused is self:
            self._transcript.highlight = self._highlight_matches if self._field else self._highlight_block
            self._transcript.paint()
            self.paint()

    def _highlight_matches(self, rows: list[ViewRow]) -> list[ViewRow]:
        strips = [strip for _, strip in rows]
        for match in list(self._search.matches(strips)) if self._search else ():
            is_current = self._match_start == (rows[match[0].line][0], match[0].start)
            for line, start, end in match:
                strips[line] = restyle(strips[line], start, end, SELECTED + MATCH if is_current else MATCH)
        return [(position, strip) for (position, _), strip in zip(rows, strips, strict=True)]

    def _highlight_block(self, rows: list[ViewRow]) -> list[ViewRow]:
        pieces = self._transcript.pieces_of(self._index) if self._block else []

        def marked(position: LinePosition, strip: Strip) -> Strip:
            if position.block != self._index or (not position.piece and pieces[0] is GAP):
                return strip
            return Strip([*strip.adjust_cell_length(1, PLAIN), Segment(glyphs().selected, KEY), *strip.crop(2)])

        return [(position, marked(position, strip)) for position, strip in rows]


def _direction(key: str) -> int:
    return (key in keys_of("blockBelow")) - (key in keys_of("blockAbove"))
