"""The background colours of changed lines and of the user's prompts. They are mixed from the screen's own."""

from typing import NamedTuple

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style

from tianshu_tui.styles.palette import PLAIN

_MARKED = Style(bold=True, underline=True)
_GREEN, _RED, _BLUE = ColorTriplet(40, 190, 90), ColorTriplet(255, 70, 80), ColorTriplet(110, 160, 230)


class Tints(NamedTuple):
    """The defaults serve where the background is unknown, or there are too few colours for a tint."""

    added: Style = PLAIN
    added_words: Style = _MARKED
    removed: Style = PLAIN
    removed_words: Style = _MARKED
    prompt: Style = PLAIN


_current = Tints()


def tints() -> Tints:
    return _current


def choose_tints(background: ColorTriplet | None, colour_system: str | None) -> None:
    """`colour_system` is Rich's name for what the terminal can show."""
    global _current
    colours: list[Color] = []
    if background and colour_system == "truecolor":
        mixes = ((_GREEN, 0.16), (_GREEN, 0.4), (_RED, 0.16), (_RED, 0.4), (_BLUE, 0.2))
        colours = [Color.from_triplet(blend_rgb(background, colour, share)) for colour, share in mixes]
    elif background and colour_system == "256":  # The nearest of these colours to a faint mix would be a grey.
        is_light = sum(background) > 3 * 128
        colours = [*map(Color.from_ansi, (194, 157, 224, 217, 254) if is_light else (22, 28, 52, 88, 237))]
    _current = Tints(*(Style(bgcolor=colour) for colour in colours))
