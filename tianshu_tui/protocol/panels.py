"""What the cockpit's panels are made of. The engine says what to show, and the front end decides how."""

from dataclasses import dataclass

from tianshu_tui.protocol.events import Tone


@dataclass(frozen=True, slots=True)
class Row:
    label: str
    text: str = ""
    figure: str = ""  # Goes at the right edge.
    tone: Tone = "plain"
    bar: tuple[float, float] | None = None  # From where to where, between 0 and 1.


@dataclass(frozen=True, slots=True)
class Rows:
    title: str
    items: tuple[Row, ...]
    figure: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """A column for each value, oldest first."""

    title: str
    values: tuple[float, ...]  # Between 0 and 1.
    figure: str = ""
    tones: tuple[Tone, ...] = ()


@dataclass(frozen=True, slots=True)
class Map:
    """How a whole is shared out. What the items leave is free."""

    title: str
    items: tuple[tuple[str, int], ...]
    whole: int
    figure: str = ""


@dataclass(frozen=True, slots=True)
class Note:
    text: str
    title: str = ""
    figure: str = ""


@dataclass(frozen=True, slots=True)
class Tail:
    """Lines, of which the last matter most."""

    title: str
    items: tuple[str, ...]
    figure: str = ""


Section = Rows | Chart | Map | Note | Tail
