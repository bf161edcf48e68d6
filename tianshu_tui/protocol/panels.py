"""The sections that make up a panel of the cockpit. The engine says what to show, and the front end decides how."""

from typing import Literal

from tianshu_tui.base.values import Value

Tone = Literal["plain", "good", "fair", "poor"]


class Row(Value):
    label: str
    text: str = ""
    figure: str = ""  # A number or short value, shown at the right edge.
    tone: Tone = "plain"
    bar: tuple[float, float] | None = None  # The start and end of a bar, between 0 and 1.


class Rows(Value):
    title: str
    items: tuple[Row, ...]
    figure: str = ""


class Chart(Value):
    """A bar chart with a column for each value, oldest first."""

    title: str
    values: tuple[float, ...]  # Between 0 and 1.
    figure: str = ""
    tones: tuple[Tone, ...] = ()


class Map(Value):
    """Shows each item's share of `whole`. The remainder is shown as free."""

    title: str
    items: tuple[tuple[str, int], ...]
    whole: int
    figure: str = ""


class Note(Value):
    text: str
    title: str = ""
    figure: str = ""


class Tail(Value):
    """Lines of output. If they do not all fit, the last ones are shown."""

    title: str
    items: tuple[str, ...]
    figure: str = ""


Section = Rows | Chart | Map | Note | Tail
