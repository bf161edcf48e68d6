"""The dark and light themes: a filter that replaces the sixteen ANSI colours and the background in the output."""

from functools import lru_cache
from typing import NamedTuple

from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from textual.filter import LineFilter


class Colours(NamedTuple):
    background: str
    text: str
    dim: str | None  # None leaves dimming to the terminal.
    ansi: str  # Black, red, green, yellow, blue, magenta, cyan and white. The bright ones are the same.


_TRUE_COLOUR = {
    "dark": Colours("#16181d", "#d8dce4", "#8b93a3", "#3a404c #f0808a #93cf8a #e6c07b #7fb2f5 #c9a0f0 #6ccbd6 #d8dce4"),
    "light": Colours(
        "#fcfcfa", "#23272f", "#666d7a", "#23272f #bf2633 #1c7433 #8a5c00 #1b5cc4 #8639b8 #06707f #9aa0ab"
    ),
}
_SIXTEEN_COLOUR = {
    "dark": Colours("black", "white", None, "bright_black bright_red green yellow bright_blue magenta cyan white"),
    # Yellow and cyan cannot be read on white.
    "light": Colours("bright_white", "black", None, "black red green magenta blue magenta blue bright_black"),
}


def background_of(theme: str) -> ColorTriplet:
    return Color.parse(_TRUE_COLOUR[theme].background).get_truecolor()


class ThemeFilter(LineFilter):
    def __init__(self, theme: str, *, sixteen: bool) -> None:
        super().__init__()
        self._colours = (_SIXTEEN_COLOUR if sixteen else _TRUE_COLOUR)[theme]

    def apply(self, segments: list[Segment], background: object) -> list[Segment]:
        return [Segment(text, _apply_theme(style, self._colours), control) for text, style, control in segments]


@lru_cache(4096)
def _apply_theme(style: Style | None, colours: Colours) -> Style:
    def themed(colour: Color | None, default: str) -> Color | str:
        if colour is None or colour.is_default:
            return default
        return colours.ansi.split()[colour.number % 8] if colour.number is not None and colour.number < 16 else colour

    style = style or Style()
    # Many terminals dim by blending with their own background, which is not the theme's.
    dim = colours.dim if style.dim else None
    text, background = themed(style.color, dim or colours.text), themed(style.bgcolor, colours.background)
    return style + Style(color=text, bgcolor=background, dim=False if dim else None)
