"""What the cockpit's panels are made of. The engine says what to show, and the front end decides how."""

from typing import Literal

from tianshu_tui.base.values import Value

Tone = Literal["plain", "good", "fair", "poor"]


class Row(Value):
    label: str
    text: str = ""
    figure: str = ""  # Goes at the right edge.
    tone: Tone = "plain"
    bar: tuple[float, float] | None = None  # From where to where, between 0 and 1.


class Rows(Value):
    title: str
    items: tuple[Row, ...]
    figure: str = ""


class Chart(Value):
    """A column for each value, oldest first."""

    title: str
    values: tuple[float, ...]  # Between 0 and 1.
    figure: str = ""
    tones: tuple[Tone, ...] = ()


class Map(Value):
    """How a whole is shared out. What the items leave is free."""

    title: str
    items: tuple[tuple[str, int], ...]
    whole: int
    figure: str = ""


class Note(Value):
    text: str
    title: str = ""
    figure: str = ""


class Tail(Value):
    """Lines, of which the last matter most."""

    title: str
    items: tuple[str, ...]
    figure: str = ""


Section = Rows | Chart | Map | Note | Tail
