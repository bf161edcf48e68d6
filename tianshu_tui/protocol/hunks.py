"""A diff as the user goes through it."""

from tianshu_tui.base.values import Value


class Hunk(Value):
    file: str
    text: str  # Unified, from its `@@` line on. Empty where there are no lines to show.
    note: str = ""  # What the lines do not say: "new file", "binary".
    revertible: bool = True


class Remark(Value):
    """What the user wants done about a hunk, other than to keep it."""

    hunk: int  # Its place among those shown.
    revert: bool = False
    comment: str = ""
