"""A diff as the user goes through it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Hunk:
    file: str
    text: str  # Unified, from its `@@` line on. Empty where there are no lines to show.
    note: str = ""  # What the lines do not say: "new file", "binary".
    revertible: bool = True


@dataclass(frozen=True, slots=True)
class Remark:
    """What the user wants done about a hunk, other than to keep it."""

    hunk: int  # Its place among those shown.
    revert: bool = False
    comment: str = ""
