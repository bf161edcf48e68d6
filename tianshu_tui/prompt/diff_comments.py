"""Turns the user's comments on a diff into a prompt."""

from collections.abc import Sequence

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.hunks import Hunk, HunkDecision
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.workspace.files.comparison import line_ranges

QUOTED_LINES = 12
MAX_LINE_CHARACTERS = 200


def comments_prompt(hunks: Sequence[Hunk], remarks: Sequence[HunkDecision]) -> Prompt | None:
    comments = [f"{quote_hunk(hunks[remark.hunk])}\nComment: {remark.comment}" for remark in remarks if remark.comment]
    return Prompt("\n\n".join(["Act on my comments on the diff.", *comments]), verbatim_from=0) if comments else None


def quote_hunk(hunk: Hunk) -> str:
    changed = [line[:MAX_LINE_CHARACTERS] for line in hunk.text.split("\n") if line.startswith(("+", "-"))]
    more = [f"({pluralize(len(changed) - QUOTED_LINES, 'more line')})"] if len(changed) > QUOTED_LINES else []
    return "\n".join([hunk_location(hunk), *changed[:QUOTED_LINES], *more])


def hunk_location(hunk: Hunk) -> str:
    return f"{hunk.file} ({hunk.note})" if hunk.note else f"{hunk.file}:{line_ranges(hunk)[1].start + 1}"
