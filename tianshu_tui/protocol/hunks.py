"""The parts of a diff that the user reviews, and the user's decisions about them."""

from tianshu_tui.base.values import Value


class Hunk(Value):
    file: str
    text: str  # A unified diff, from its `@@` line on. Empty where there are no lines to show.
    note: str = ""  # A fact that the lines do not show, such as "new file" or "binary".
    revertible: bool = True
    is_generated: bool = False  # A program wrote its file, so few people want to read it.


class HunkDecision(Value):
    """What the user wants done about a hunk, other than to keep it."""

    hunk: int  # The index of the hunk among those shown.
    revert: bool = False
    comment: str = ""
