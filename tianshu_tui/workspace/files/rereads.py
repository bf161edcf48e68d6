"""Answers a repeated read with a short note or a diff, when the model's context already holds the text."""

from collections.abc import Sequence

from tianshu_tui.workspace.files.diffs import hunks, lines_of
from tianshu_tui.workspace.files.known_files import EarlierRead
from tianshu_tui.workspace.files.reading import FilePage


def unchanged_note(page: FilePage, earlier: Sequence[EarlierRead]) -> str | None:
    """Returns a note if the page is unchanged since the latest read of these lines, which the model will look at."""
    first, last = page.first_line, page.last_line
    latest = next((read for read in earlier if read.seen.first_line <= last and first <= read.seen.last_line), None)
    if not latest or not latest.seen.first_line <= first <= last <= latest.seen.last_line:
        return None
    if latest.seen.digest != page.digest and (page.whole or not _contains(latest, page)):
        return None
    subject = "Unchanged" if page.whole else f"Lines {first}-{last} are unchanged"
    answer = f"[{subject} since your last read. fresh=true gives the text.]"
    return answer if len(answer) < len(page.text) else None


def diff_since_read(page: FilePage, earlier: Sequence[EarlierRead]) -> str | None:
    """Returns a diff against the last full text, so that the model never has to apply one diff to another."""
    base = next((shown for shown in earlier if shown.seen.shown == "text"), None)
    if not page.whole or not base or base.seen.first_line != 1:
        return None
    changes = hunks("".join(_lines(base)), page.text, context=2)
    since = "your last read" if base is earlier[0] else "you last got its full text (earlier diffs included)"
    answer = f"[Changed since {since}:]\n{changes}"
    return answer if changes and len(answer) * 2 < len(page.text) else None


def _contains(shown: EarlierRead, page: FilePage) -> bool:
    first = shown.seen.first_line
    wanted = _lines(shown)[page.first_line - first : page.last_line - first + 1]
    return shown.seen.shown == "text" and "".join(wanted) == page.text


def _lines(shown: EarlierRead) -> list[str]:
    return lines_of(shown.output)[: shown.seen.last_line - shown.seen.first_line + 1]
