"""A terminal's screen in memory. pyte is imported with this module, so import it late."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import groupby

import pyte
from pyte.screens import Char
from rich.color import ANSI_COLOR_NAMES
from rich.style import Style

from tianshu_tui.widgets.lines import Line, clip

# Keyboard protocols and device strings, which pyte would print as text.
_UNKNOWN_TO_PYTE = re.compile(r"\x1b\[[<=>][0-9;]*[a-zA-Z]|\x1b\[\?[0-9;]*(?:\$p|[umn])|\x1b[P_][^\x1b]*\x1b\\")


class Emulator:
    def __init__(self, columns: int, rows: int) -> None:
        self._screen = pyte.Screen(columns, rows)
        self._screen.set_mode(pyte.modes.LNM)
        self._stream = pyte.Stream(self._screen)

    def resize(self, columns: int, rows: int) -> None:
        self._screen.resize(rows, columns)
        self._screen.ensure_vbounds()

    def feed(self, text: str) -> None:
        # pyte raises on a sequence with parameters that it does not expect, and is then ready for more.
        with suppress(TypeError, ValueError, IndexError, AssertionError, UnboundLocalError):
            self._stream.feed(_UNKNOWN_TO_PYTE.sub("", text))

    def lines(self, width: int) -> list[Line]:
        """Down to the last one that holds anything."""
        lines = [self._line(y, width) for y in range(self._screen.lines)]
        while lines and not lines[-1]:
            lines.pop()
        return lines

    def _line(self, y: int, width: int) -> Line:
        row = self._screen.buffer[y]
        cells = [row[x] for x in range(max(row, default=-1) + 1)]
        while cells and cells[-1] == self._screen.default_char:
            cells.pop()
        runs = groupby(cells, key=lambda cell: cell[1:])
        return clip((("".join(cell.data for cell in run), _style(look)) for look, run in runs), width)


@lru_cache(maxsize=512)
def _style(look: tuple[str | bool, ...]) -> Style:
    cell = Char(" ", *look)  # type: ignore[arg-type]
    return Style(
        color=_colour(cell.fg),
        bgcolor=_colour(cell.bg),
        bold=cell.bold,
        italic=cell.italics,
        underline=cell.underscore,
        strike=cell.strikethrough,
        reverse=cell.reverse,
    )


def _colour(name: str) -> str | None:
    if re.fullmatch("[0-9a-f]{6}", name):
        return f"#{name}"
    name = name.replace("brown", "yellow").replace("bright", "bright_")
    return name if name in ANSI_COLOR_NAMES else None
