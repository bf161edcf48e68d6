"""The page for reviewing a diff. It only marks hunks; the engine acts on the marks when the user finishes."""

from msgspec.structs import replace
from textual import events

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.events import DiffOffered
from tianshu_tui.protocol.hunks import HunkDecision
from tianshu_tui.protocol.ops import SettleDiff
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, DIM, GOOD, KEY, PLAIN, WARNING
from tianshu_tui.widgets.diff_files import ListedFile, file_list, list_files
from tianshu_tui.widgets.hunk import HunkLines, fit_side_by_side
from tianshu_tui.widgets.keys import hint, hint_lines
from tianshu_tui.widgets.lines import Line, Span, clip, indent, justify, shorten, width_of, wrap
from tianshu_tui.widgets.page import (
    WIDE_COLUMNS,
    PageWidget,
    apply_key,
    input_line,
    is_cancel_key,
    is_key,
    rule,
    side_by_side,
)

GUTTER = 2
MAX_LIST_COLUMNS = 44


class DiffReview(PageWidget):
    def __init__(self, offered: DiffOffered) -> None:
        super().__init__(offered.title)
        self._request_id, self._hunks = offered.request_id, offered.hunks
        self._files = list_files(offered.hunks)
        self._file_of = [file for file in self._files for _ in file.hunks]
        # A folded file is drawn, marked and passed over as if it were one hunk.
        self._folded = {file for file in self._files if file.is_generated}
        self._remarks: dict[int, HunkDecision] = {}
        self._parsed: dict[int, HunkLines] = {}
        self._width, self._two_columns = 0, False
        self._current = self._top = 0
        self._first_row = 0  # This scrolls the current hunk if it is taller than the window.
        self._rows_shown = 1
        self._comment: str | None = None  # This is None unless a comment is being typed.
        self._confirmation: tuple[str, SettleDiff] | None = None  # This is a question, and the op that "y" sends.

    def status_text(self) -> str:
        files = pluralize(len(self._files), "file")
        return f"hunk {self._current + 1:,} of {len(self._hunks):,} {glyphs().dot} {files}"

    def clear_line_cache(self) -> None:
        self._parsed = {}

    def body(self, width: int, height: int) -> list[Line]:
        if len(self._files) == 1:
            return self._draw_hunks(width, height)
        if width >= WIDE_COLUMNS:
            left = min(width // 4, MAX_LIST_COLUMNS)
            listed = file_list(self._files, self._file, left, height)
            listed += [[]] * (height - len(listed))
            return side_by_side(listed, self._draw_hunks(width - left - 3, height), left)
        listed = file_list(self._files, self._file, width, max(height // 4, 1))
        return [*listed, rule(width), *self._draw_hunks(width, max(height - len(listed) - 1, 1))]

    def _draw_hunks(self, width: int, height: int) -> list[Line]:
        if width - GUTTER != self._width:
            self._width, self._parsed = width - GUTTER, {}
            self._two_columns = fit_side_by_side(self._hunks, self._width)
        # Earlier hunks are added above the current one for as long as all of it stays in view.
        lines, top = self._draw_hunk(self._current, height), self._current
        while top > self._top and not self._first_row:
            if len(above := self._draw_hunk(self._group(top - 1).start, height)) + len(lines) > height:
                break
            lines, top = above + lines, self._group(top - 1).start
        self._top, number = top, self._current
        while len(lines) < height and (number := self._group(number).stop) < len(self._hunks):
            lines += self._draw_hunk(number, height)
        return lines

    def footer(self, width: int) -> list[Line]:
        enter, escape = hint("send"), hint("interrupt")
        if self._comment is not None:
            hints = hint_lines([(enter, "save"), (escape, "cancel")], width)
            return [input_line("Comment:", self._comment, width), *hints]
        if self._confirmation:
            hints = hint_lines([("y", "yes"), ("n", "go back")], width)
            return [clip([(self._confirmation[0], WARNING)], width), *hints]
        revert = [(hint("revertHunk"), "revert")] if any(hunk.revertible for hunk in self._hunks) else []
        marks = [(hint("keepHunk"), "keep"), *revert, (hint("commentHunk"), "comment")]
        moves = [(glyphs().arrows, "move"), (hint("nextFile"), "file")]
        if self._file.is_generated:
            moves.append((hint("foldFile"), "unfold" if self._file in self._folded else "fold"))
        return hint_lines([*marks, *moves, (enter, "finish"), (escape, "close")], width)

    def process_key(self, key: events.Key) -> None:
        if self._comment is not None:
            self._edit_comment(self._comment, key)
        elif self._confirmation:
            (_, op), self._confirmation = self._confirmation, None
            if key.key == "y":
                self.answer(op)
        elif is_cancel_key(key):
            question = "Drop your marks and comments?" if self._change_requests() else ""
            self._finish(SettleDiff(self._request_id), question)
        elif is_key(key, "send"):
            reverts = sum(remark.revert for remark in self._change_requests())
            question = f"Revert {pluralize(reverts, 'hunk')} on disk?" if reverts else ""
            self._finish(SettleDiff(self._request_id, self._change_requests()), question)
        elif is_key(key, "commentHunk"):
            self._comment = self._remark.comment
        elif is_key(key, "keepHunk") or (is_key(key, "revertHunk") and self._hunks[self._current].revertible):
            for number in (group := self._group(self._current)):
                remark = self._remarks.get(number, HunkDecision(number))
                self._remarks[number] = replace(remark, revert=is_key(key, "revertHunk"))
            self._go_to(group.stop)
        else:
            self._navigate(key)

    def move(self, steps: int) -> None:
        """Scrolls within a hunk that is taller than the window, and then moves to the next or previous hunk."""
        if self._comment is not None:
            return
        rows = len(self._lines(self._current).rows)
        if self._first_row + self._rows_shown < rows if steps > 0 else self._first_row:
            self._first_row = max(self._first_row + steps, 0)
        else:
            self._go_to(self._group(self._current).stop if steps > 0 else self._current - 1)

    def paste(self, text: str) -> None:
        if self._comment is not None:
            self._comment += text

    @property
    def _remark(self) -> HunkDecision:
        return self._remarks.get(self._current, HunkDecision(self._current))

    @property
    def _file(self) -> ListedFile:
        return self._file_of[self._current]

    def _group(self, number: int) -> range:
        """Returns the hunks that are drawn as one with this hunk."""
        return file.hunks if (file := self._file_of[number]) in self._folded else range(number, number + 1)

    def _change_requests(self) -> tuple[HunkDecision, ...]:
        return tuple(remark for _, remark in sorted(self._remarks.items()) if remark.revert or remark.comment)

    def _finish(self, op: SettleDiff, question: str) -> None:
        if question:
            self._confirmation = (question, op)
        else:
            self.answer(op)

    def _edit_comment(self, text: str, key: events.Key) -> None:
        if is_key(key, "send"):
            self._remarks[self._current] = replace(self._remark, comment=text.strip())
        self._comment = None if is_key(key, "send") or is_cancel_key(key) else apply_key(text, key)

    def _navigate(self, key: events.Key) -> None:
        if is_key(key, "previous", "next"):
            self.move(1 if is_key(key, "next") else -1)
        elif is_key(key, "pageUp", "pageDown"):
            self.move(self._rows_shown if is_key(key, "pageDown") else -self._rows_shown)
        elif is_key(key, "nextFile"):
            self._go_to(self._file.hunks.stop % len(self._hunks))
        elif is_key(key, "previousFile"):
            self._go_to(self._file_of[self._file.hunks.start - 1].hunks.start)
        elif is_key(key, "foldFile"):
            self._folded ^= {self._file}
            self.clear_line_cache()
            self._go_to(self._current)

    def _go_to(self, number: int) -> None:
        if 0 <= number < len(self._hunks):
            self._current, self._first_row = self._group(number).start, 0

    def _lines(self, number: int) -> HunkLines:
        if number not in self._parsed:
            hunk, file = self._hunks[number], self._file_of[number]
            if file in self._folded:
                changed = pluralize(file.added + file.removed, "changed line")
                hunk = replace(hunk, text=f"{glyphs().ellipsis} {changed} {glyphs().dot} {hint('foldFile')} unfolds")
            self._parsed[number] = HunkLines(hunk, self._width, two_columns=self._two_columns)
        return self._parsed[number]

    def _draw_hunk(self, number: int, height: int) -> list[Line]:
        """Returns a hunk's heading, and as many of its lines as fit in the window."""
        width, current, hunk = self._width, number == self._current, self._lines(number)
        comment = self._remarks[number].comment if number in self._remarks else ""
        lines = wrap([("Comment: ", KEY), (comment, PLAIN)], width)[: height // 3] if comment else []
        first = end = max(min(self._first_row, len(hunk.rows) - 1), 0) if current else 0
        while end < len(hunk.rows):
            if len(lines) + len(row := hunk.lay_out(end)) >= height and end > first:
                break
            lines, end = lines + row, end + 1
        if current:
            self._first_row, self._rows_shown = first, max(end - first, 1)
        scroll_label = f"{first + 1:,}-{end:,} of {len(hunk.rows):,}" if end - first < len(hunk.rows) else ""
        bar: Span = (f"{glyphs().quote if current else ' '} ", KEY)
        return [*indent([self._hunk_heading(number, scroll_label, width), *lines], bar, bar), []]

    def _hunk_heading(self, number: int, scroll_label: str, width: int) -> Line:
        hunk, remark = self._hunks[number], self._remarks.get(number)
        mark: Span = ("", PLAIN)
        if remark:
            mark = (f" {glyphs().failed} revert", WARNING + BOLD) if remark.revert else (f" {glyphs().ok} keep", GOOD)
        right = clip([(scroll_label, DIM), mark], width)
        name = shorten(hunk.file, width * 2 // 3)
        note = ", ".join(filter(None, (hunk.note, "generated" if hunk.is_generated else "")))
        left = [(name, KEY if number == self._current else BOLD), (note and f"  {note}", DIM)]
        return justify(clip(left, width - width_of(right)), right, width)
