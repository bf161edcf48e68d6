"""The conversation, as one view that lays out only what it shows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.base.text import counted, inert
from tianshu_tui.styles.palette import ACCENT, PLAIN, SELECTED
from tianshu_tui.widgets.painted import BLANK, Painted

if TYPE_CHECKING:
    from tianshu_tui.widgets.blocks import Block, Piece
    from tianshu_tui.widgets.fold import Fold
    from tianshu_tui.widgets.selection import Selection

WHEEL_LINES = 3
NOTE_SECONDS = 2.0
PIECES_KEPT = 500


class Place(NamedTuple):
    block: int
    piece: int
    line: int


Row = tuple[Place, Strip]


class Transcript(Painted):
    """It never knows its whole height: the view hangs from its top line or, while it follows, stands on the tail."""

    class Scrolled(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self._fold: Fold | None = None
        self._top: Place | None = None
        self._laid_out: dict[Piece, None] = {}  # Least recently seen first.
        self.in_sight: list[Row] = []
        self.mark: Callable[[list[Row]], list[Row]] | None = None  # Shows what is selected or found by key.
        self._selection: Selection | None = None
        self._all_expanded = False
        self._expanded: dict[Block, bool] = {}  # The exceptions.
        self._note = ""

    @property
    def fold(self) -> "Fold":
        """The first frame is empty, and does not wait for the code of every kind of block."""
        if self._fold is None:
            from tianshu_tui.widgets.fold import Fold

            self._fold = Fold()
        return self._fold

    @property
    def follows(self) -> bool:
        return self._top is None

    @property
    def has_selection(self) -> bool:
        return self._selection is not None and self._selection.start != self._selection.end

    def unselect(self) -> None:
        self._hang_from(self._top)

    def copy_last_answer(self) -> None:
        if text := self.fold.last_answer.strip():
            self.copy(text)
        else:
            self.tell("There is no answer to copy")

    def follow(self) -> None:
        self._top = self._selection = None

    def pieces_of(self, index: int) -> Sequence["Piece"]:
        block = self.fold.blocks[index]
        block.expand(self._expanded.get(block, self._all_expanded))
        return block.pieces

    def set_expanded(self, index: int, expanded: bool) -> None:
        """What is above the block stays where it is."""
        self._expanded[self.fold.blocks[index]] = expanded
        top = self.in_sight[0][0] if self.in_sight else None
        self._hang_from(Place(index, 0, 0) if top and top.block == index else top)

    def toggle_all(self) -> None:
        self._all_expanded, self._expanded = not self._all_expanded, {}
        self._hang_from(self._top and Place(self._top.block, 0, 0))

    def reveal(self, place: Place) -> None:
        """Scrolls only if the place is out of sight, and then leaves some of what leads up to it."""
        top = self._top
        if place not in dict(self.draw_rows()[:-1]):
            top = [place, *(above for above, _ in islice(self._lines_above(place), self.outer_size.height // 3))][-1]
        self._hang_from(top)

    def copy(self, text: str) -> None:
        self.app.copy_to_clipboard(inert(text))
        lines = text.rstrip("\n").count("\n") + 1
        self.tell(f"Copied {counted(lines, 'line') if lines > 1 else counted(len(text), 'character')}")

    def tell(self, note: str) -> None:
        """For a moment, in the bottom corner."""

        def withdraw() -> None:
            if self._note is note:
                self._note = ""
                self.paint()

        self._note = note
        self.set_timer(NOTE_SECONDS, withdraw)
        self.paint()

    def forget_layout(self) -> None:
        for piece in self._laid_out:
            piece.forget()

    def scroll_lines(self, count: int) -> None:
        """Down if positive."""
        if count < 0:
            hidden = self.outer_size.height if self._top is None else 0
            above = list(islice(self._lines_above(self._top), hidden - count))
            self._top = above[-1][0] if len(above) > hidden else self._top
        elif self._top is not None:
            below = list(islice(self._lines_from(self._top), count + self.outer_size.height + 1))
            self._top = below[count][0] if len(below) > count + self.outer_size.height else None
        self.paint()
        self.post_message(self.Scrolled())

    def scroll_pages(self, count: int) -> None:
        self.scroll_lines(count * max(self.outer_size.height - 2, 1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.scroll_lines(-WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.scroll_lines(WHEEL_LINES)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        from tianshu_tui.widgets.selection import Selection

        if event.button == 1 and self.in_sight:
            self._selection = Selection(self._spot(event))
            self.capture_mouse()
            self.paint()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._selection and self.app.mouse_captured is self:
            if not 0 < event.y < self.outer_size.height:
                self.scroll_lines(1 if event.y > 0 else -1)
            self._selection.end = self._spot(event)
            self.paint()

    def on_mouse_up(self) -> None:
        self.release_mouse()
        if (selection := self._selection) is None:
            return
        if self.has_selection:
            if text := selection.text(self._lines_from(selection.first_place)):
                self.copy(text)
        elif (index := selection.first_place.block) < len(self.fold.blocks) and self.fold.blocks[index].folds:
            self.set_expanded(index, not self.fold.blocks[index].expanded)

    def on_click(self, event: events.Click) -> None:
        if event.chain > 1 and self._selection and (strip := dict(self.in_sight).get(self._selection.first_place)):
            self._selection.widen(strip, whole_line=event.chain > 2)
            self.on_mouse_up()

    def on_resize(self) -> None:
        self._selection = None

    def resize_to(self, height: int) -> None:
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        # The news of a new height comes a frame late, and that frame would make the text jump.
        if len(self._rows) != self.outer_size.height:
            self._rows = self.draw(self.outer_size.width)
        return super().render_lines(crop)

    def draw(self, width: int) -> list[Strip]:
        rows = self.in_sight = self.draw_rows()
        if self.mark:
            rows = self.mark(rows)
        if self._selection:
            rows = self._selection.mark(rows)
        strips = [BLANK] * (self.outer_size.height - len(rows)) + [strip for _, strip in rows]
        if self._note and strips:
            left = strips[-1].adjust_cell_length(max(width - len(self._note) - 3, 0), PLAIN)
            strips[-1] = Strip([*left, Segment(f" {self._note} ", SELECTED + ACCENT)])
        return strips

    def draw_rows(self) -> list[Row]:
        if self._fold is None:
            return []
        height = self.outer_size.height
        if self._top is not None:
            rows = list(islice(self._lines_from(self._top), height + 1))
            if len(rows) > height:
                return rows[:height]
            self._top = None
        return list(islice(self._lines_above(None), height))[::-1]

    def _hang_from(self, top: Place | None) -> None:
        self._top, self._selection = top, None
        self.paint()
        self.post_message(self.Scrolled())

    def _spot(self, event: events.MouseEvent) -> tuple[Place, int]:
        row = event.y - self.outer_size.height + len(self.in_sight)
        return self.in_sight[max(min(row, len(self.in_sight) - 1), 0)][0], max(event.x, 0)

    def _lines_from(self, place: Place) -> Iterator[Row]:
        for block in range(place.block, len(self.fold.blocks)):
            pieces = self.pieces_of(block)
            for piece in range(place.piece if block == place.block else 0, len(pieces)):
                strips = self.strips_of(pieces[piece])
                for line in range(place.line if (block, piece) == place[:2] else 0, len(strips)):
                    yield Place(block, piece, line), strips[line]

    def _lines_above(self, place: Place | None) -> Iterator[Row]:
        """Nearest first; from the tail if there is no place."""
        place = place or Place(len(self.fold.blocks), 0, 0)
        for block in reversed(range(min(place.block + 1, len(self.fold.blocks)))):
            pieces = self.pieces_of(block)
            for piece in reversed(range(len(pieces))[: place.piece + 1 if block == place.block else None]):
                strips = self.strips_of(pieces[piece])
                for line in reversed(range(len(strips))[: place.line if (block, piece) == place[:2] else None]):
                    yield Place(block, piece, line), strips[line]

    def strips_of(self, piece: "Piece") -> list[Strip]:
        self._laid_out.pop(piece, None)
        self._laid_out[piece] = None
        if len(self._laid_out) > PIECES_KEPT:
            stalest = next(iter(self._laid_out))
            del self._laid_out[stalest]
            stalest.forget()
        return piece.strips(max(self.outer_size.width - 1, 1))
