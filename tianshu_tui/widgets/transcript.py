"""The conversation, as one view that lays out only what it shows."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.widgets.blocks import Piece
from tianshu_tui.widgets.fold import Fold
from tianshu_tui.widgets.painted import BLANK, Painted

WHEEL_LINES = 3
PIECES_KEPT = 500


class Place(NamedTuple):
    block: int
    piece: int
    line: int


class Transcript(Painted):
    """It never knows its whole height: the view hangs from its top line or, while it follows, stands on the tail."""

    class Scrolled(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.fold = Fold()
        self._top: Place | None = None
        self._laid_out: dict[Piece, None] = {}  # Least recently seen first.

    @property
    def follows(self) -> bool:
        return self._top is None

    def follow(self) -> None:
        self._top = None

    def forget_layout(self) -> None:
        for piece in self._laid_out:
            piece.forget()

    def scroll_lines(self, count: int) -> None:
        """Down if positive."""
        if count < 0:
            hidden = self.size.height if self._top is None else 0
            above = list(islice(self._lines_above(self._top), hidden - count))
            self._top = above[-1][0] if len(above) > hidden else self._top
        elif self._top is not None:
            below = list(islice(self._lines_from(self._top), count + self.size.height + 1))
            self._top = below[count][0] if len(below) > count + self.size.height else None
        self.paint()
        self.post_message(self.Scrolled())

    def scroll_pages(self, count: int) -> None:
        self.scroll_lines(count * max(self.size.height - 2, 1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.scroll_lines(-WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.scroll_lines(WHEEL_LINES)

    def resize_to(self, height: int) -> None:
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        # The news of a new height comes a frame late, and that frame would make the text jump.
        if len(self._rows) != self.size.height:
            self._rows = self.draw(self.size.width)
        return super().render_lines(crop)

    def draw(self, width: int) -> list[Strip]:
        height = self.size.height
        if self._top is not None:
            rows = [strip for _, strip in islice(self._lines_from(self._top), height)]
            if len(rows) == height:
                return rows
            self.follow()
        rows = [strip for _, strip in islice(self._lines_above(None), height)]
        return [BLANK] * (height - len(rows)) + rows[::-1]

    def _lines_from(self, place: Place) -> Iterator[tuple[Place, Strip]]:
        for block in range(place.block, len(self.fold.blocks)):
            pieces = self.fold.blocks[block].pieces
            for piece in range(place.piece if block == place.block else 0, len(pieces)):
                strips = self._strips(pieces[piece])
                for line in range(place.line if (block, piece) == place[:2] else 0, len(strips)):
                    yield Place(block, piece, line), strips[line]

    def _lines_above(self, place: Place | None) -> Iterator[tuple[Place, Strip]]:
        """Nearest first; from the tail if there is no place."""
        place = place or Place(len(self.fold.blocks), 0, 0)
        for block in reversed(range(min(place.block + 1, len(self.fold.blocks)))):
            pieces = self.fold.blocks[block].pieces
            for piece in reversed(range(len(pieces))[: place.piece + 1 if block == place.block else None]):
                strips = self._strips(pieces[piece])
                for line in reversed(range(len(strips))[: place.line if (block, piece) == place[:2] else None]):
                    yield Place(block, piece, line), strips[line]

    def _strips(self, piece: Piece) -> list[Strip]:
        self._laid_out.pop(piece, None)
        self._laid_out[piece] = None
        if len(self._laid_out) > PIECES_KEPT:
            stalest = next(iter(self._laid_out))
            del self._laid_out[stalest]
            stalest.forget()
        return piece.strips(max(self.size.width - 1, 1))
