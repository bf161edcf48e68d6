"""The scrolling view of the conversation, which lays out only the lines that it shows."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.base.text import escape_controls, pluralize
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import Event, SessionOpened
from tianshu_tui.styles.palette import ACCENT, PLAIN, SELECTED
from tianshu_tui.widgets.line_widget import BLANK, LineWidget
from tianshu_tui.widgets.selection import CellPosition, LinePosition, MouseSelection, ViewRow

if TYPE_CHECKING:
    from tianshu_tui.widgets.blocks import Block, Piece
    from tianshu_tui.widgets.transcript_content import TranscriptContent

NOTE_SECONDS = 2.0
CACHED_PIECES = 500
LONG_HISTORY = 2_000  # This counts entries.


class TranscriptView(LineWidget):
    """The total height is never computed. The view is anchored at the line `_top`, or at the end if that is None."""

    class Scrolled(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self._content: TranscriptContent | None = None
        self._prepared: tuple[SessionOpened, TranscriptContent] | None = None
        self._top: LinePosition | None = None
        self._cached_pieces: dict[Piece, None] = {}  # The least recently shown piece comes first.
        self.visible_rows: list[ViewRow] = []
        self.highlight: Callable[[list[ViewRow]], list[ViewRow]] | None = None  # The browse bar sets this.
        self._selection: MouseSelection | None = None
        self._all_expanded = False
        self._expanded: dict[Block, bool] = {}  # These blocks override `_all_expanded`.
        self._note = ""

    @property
    def content(self) -> "TranscriptContent":
        """The blocks are imported late, because the first frame is empty and should not wait for them."""
        if self._content is None:
            from tianshu_tui.widgets.transcript_content import TranscriptContent

            self._content = TranscriptContent()
        return self._content

    @property
    def is_at_end(self) -> bool:
        return self._top is None

    @property
    def has_selection(self) -> bool:
        return self._selection is not None and self._selection.start != self._selection.end

    def clear_selected_text(self) -> None:
        self._anchor_at(self._top)

    def copy_last_answer(self) -> None:
        if text := self.content.last_answer.strip():
            self.copy(text)
        else:
            self.show_note("There is no answer to copy")

    def scroll_to_end(self) -> None:
        self._top = self._selection = None

    def pieces_of(self, index: int) -> Sequence["Piece"]:
        block = self.content.blocks[index]
        for fold in block.folds:
            if not self._expanded.get(fold, self._all_expanded):
                return ()
        block.expand(self._expanded.get(block, self._all_expanded))
        return block.pieces

    def open_folds(self, folds: Iterable["Block"]) -> None:
        self._expanded.update(dict.fromkeys(folds, True))

    async def prepare(self, opened: SessionOpened) -> None:
        """Builds a long history's blocks in a thread, so that keys are answered meanwhile. `add` then shows them."""
        if len(opened.history) > LONG_HISTORY:
            content = type(self.content)(self.content.currency)
            await asyncio.to_thread(content.add, opened)
            self._prepared = opened, content

    def add(self, event: Event) -> None:
        """A turn does not fold away under a user who has scrolled up into it, or is selecting from it."""
        if isinstance(event, TurnEnded) and (turn := self.content.turn):
            is_reading = self._top is not None and self._top.block >= turn.index
            turn.stays_open = is_reading or bool(self.highlight) or self.has_selection
        if self._prepared and self._prepared[0] is event:
            self._content, self._prepared = self._prepared[1], None
        else:
            self.content.add(event)

    def set_expanded(self, index: int, expanded: bool) -> None:
        """Expands or collapses a block, without moving the lines above it."""
        self._expanded[self.content.blocks[index]] = expanded
        top = self.visible_rows[0][0] if self.visible_rows else None
        self._anchor_at(LinePosition(index, 0, 0) if top and top.block == index else top)

    def toggle_all(self) -> None:
        self._all_expanded, self._expanded = not self._all_expanded, {}
        self._anchor_at(self._top and LinePosition(self._top.block, 0, 0))

    def reveal(self, position: LinePosition) -> None:
        """Scrolls to a position that is out of view, and shows some lines above it too."""
        top = self._top
        if position not in dict(self._rows_in_view()[:-1]):
            above = list(islice(self._lines_above(position), self.outer_size.height // 3))
            top = above[-1][0] if above else position
        self._anchor_at(top)

    def copy(self, text: str) -> None:
        self.app.copy_to_clipboard(escape_controls(text))
        lines = text.rstrip("\n").count("\n") + 1
        self.show_note(f"Copied {pluralize(lines, 'line') if lines > 1 else pluralize(len(text), 'character')}")

    def show_note(self, note: str) -> None:
        """Shows a note in the bottom corner for a moment."""

        def clear() -> None:
            if self._note is note:
                self._note = ""
                self.paint()

        self._note = note
        self.set_timer(NOTE_SECONDS, clear)
        self.paint()

    def clear_line_cache(self) -> None:
        for piece in self._cached_pieces:
            piece.clear_cache()

    def scroll_lines(self, count: int) -> None:
        if count < 0:
            hidden = self.outer_size.height if self._top is None else 0
            above = list(islice(self._lines_above(self._top), hidden - count))
            self._top = above[-1][0] if len(above) > hidden else self._top
        elif self._top is not None:
            below = list(islice(self._lines_from(self._top), count + self.outer_size.height + 1))
            self._top = below[count][0] if len(below) > count + self.outer_size.height else None
        self.paint()
        self.post_message(self.Scrolled())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self.visible_rows:
            self._selection = MouseSelection(self._cell_at(event))
            self.capture_mouse()
            self.paint()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._selection and self.app.mouse_captured is self:
            if not 0 < event.y < self.outer_size.height:
                self.scroll_lines(1 if event.y > 0 else -1)
            self._selection.end = self._cell_at(event)
            self.paint()

    def on_mouse_up(self) -> None:
        self.release_mouse()
        if (selection := self._selection) is None:
            return
        blocks = self.content.blocks
        if self.has_selection:
            if text := selection.text(self._lines_from(selection.first_position)):
                self.copy(text)
        elif (index := selection.first_position.block) < len(blocks) and blocks[index].collapsible:
            self.set_expanded(index, not blocks[index].expanded)

    def on_click(self, event: events.Click) -> None:
        selection = self._selection
        if event.chain > 1 and selection and (strip := dict(self.visible_rows).get(selection.first_position)):
            selection.select_word(strip, whole_line=event.chain > 2)
            self.on_mouse_up()

    def on_resize(self) -> None:
        self._selection = None

    def resize_to(self, height: int) -> None:
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        # The resize event comes a frame late, and that frame would make the text jump.
        if len(self._rows) != self.outer_size.height:
            self._rows = self.draw(self.outer_size.width)
        return super().render_lines(crop)

    def draw(self, width: int) -> list[Strip]:
        rows = self.visible_rows = self._rows_in_view()
        if self.highlight:
            rows = self.highlight(rows)
        if self._selection:
            rows = self._selection.highlight(rows)
        strips = [BLANK] * (self.outer_size.height - len(rows)) + [strip for _, strip in rows]
        if self._note and strips:
            left = strips[-1].adjust_cell_length(max(width - len(self._note) - 3, 0), PLAIN)
            strips[-1] = Strip([*left, Segment(f" {self._note} ", SELECTED + ACCENT)])
        return strips

    def _rows_in_view(self) -> list[ViewRow]:
        if self._content is None:
            return []
        height = self.outer_size.height
        if self._top is not None:
            rows = list(islice(self._lines_from(self._top), height + 1))
            if len(rows) > height:
                return rows[:height]
            self._top = None
        return list(islice(self._lines_above(None), height))[::-1]

    def _anchor_at(self, top: LinePosition | None) -> None:
        self._top, self._selection = top, None
        self.paint()
        self.post_message(self.Scrolled())

    def _cell_at(self, event: events.MouseEvent) -> CellPosition:
        row = event.y - self.outer_size.height + len(self.visible_rows)
        return self.visible_rows[max(min(row, len(self.visible_rows) - 1), 0)][0], max(event.x, 0)

    def _lines_from(self, position: LinePosition) -> Iterator[ViewRow]:
        for block in range(position.block, len(self.content.blocks)):
            pieces = self.pieces_of(block)
            for piece in range(position.piece if block == position.block else 0, len(pieces)):
                strips = self.strips_of(pieces[piece])
                for line in range(position.line if (block, piece) == position[:2] else 0, len(strips)):
                    yield LinePosition(block, piece, line), strips[line]

    def _lines_above(self, position: LinePosition | None) -> Iterator[ViewRow]:
        """Yields the lines above the position, or above the end if it is None, nearest first."""
        position = position or LinePosition(len(self.content.blocks), 0, 0)
        for block in reversed(range(min(position.block + 1, len(self.content.blocks)))):
            pieces = self.pieces_of(block)
            for piece in reversed(range(len(pieces))[: position.piece + 1 if block == position.block else None]):
                strips = self.strips_of(pieces[piece])
                for line in reversed(range(len(strips))[: position.line if (block, piece) == position[:2] else None]):
                    yield LinePosition(block, piece, line), strips[line]

    def strips_of(self, piece: "Piece") -> list[Strip]:
        self._cached_pieces.pop(piece, None)
        self._cached_pieces[piece] = None
        if len(self._cached_pieces) > CACHED_PIECES:
            oldest = next(iter(self._cached_pieces))
            del self._cached_pieces[oldest]
            oldest.clear_cache()
        return piece.strips(max(self.outer_size.width - 1, 1))
