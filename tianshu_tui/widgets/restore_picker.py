"""The page that lists every file before going back, and lets the user keep any."""

from collections.abc import Sequence

from textual import events

from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.events import QuestionAsked, RestoreChoice
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, WARNING
from tianshu_tui.widgets.diff_picker import DiffPicker
from tianshu_tui.widgets.keys import hint, hint_lines
from tianshu_tui.widgets.lines import Line, code_spans, indent, wrap
from tianshu_tui.widgets.page import is_cancel_key, is_key

_MAX_LIMIT_LINES = 6


class RestorePicker(DiffPicker[RestoreChoice]):
    noun = "file"
    list_share = 0.45

    def __init__(self, question: QuestionAsked) -> None:
        super().__init__(question.title, [file for file in question.restores if file.action != "limit"])
        self._question = question
        self._limits = [file.name for file in question.restores if file.action == "limit"]
        self._picked = {file for file in self.items if not file.reason}

    def matching(self, query: str) -> Sequence[RestoreChoice]:
        return [file for file in self.items if query.casefold() in file.name.casefold()]

    def status_text(self) -> str:
        return f"{len(self._picked):,} to change {glyphs().dot} {len(self.items) - len(self._picked):,} to keep"

    def body(self, width: int, height: int) -> list[Line]:
        sign = (f"{glyphs().warning} ", WARNING)
        lines = [line for text in self._limits for line in indent(wrap(code_spans(text, WARNING), width - 2), sign)]
        if len(lines) > _MAX_LIMIT_LINES:
            lines[_MAX_LIMIT_LINES - 1 :] = wrap([("  The report afterwards names the rest.", WARNING)], width)[:1]
        return [*lines, *super().body(width, height - len(lines))]

    def footer(self, width: int) -> list[Line]:
        keys = [(glyphs().arrows, "move"), (hint("pickFile"), "change or keep"), (hint("pickAllFiles"), "all")]
        keys += [(hint("pageDown"), "scroll"), (hint("send"), "apply"), (hint("interrupt"), "cancel")]
        return hint_lines(keys, width)

    def process_key(self, key: events.Key) -> None:
        if is_cancel_key(key):
            self.answer(Answer(self._question.request_id, None))
        elif is_key(key, "send"):
            picked = tuple(at for at, file in enumerate(self._question.restores) if file in self._picked)
            self.answer(Answer(self._question.request_id, self._question.default, picked=picked))
        elif is_key(key, "pickFile"):
            self._picked ^= {self.current} if self.matches else set()
        elif is_key(key, "pickAllFiles"):
            shown = set(self.matches)
            self._picked = self._picked - shown if shown <= self._picked else self._picked | shown
        else:
            super().process_key(key)

    def row(self, item: RestoreChoice, width: int) -> tuple[str, str, str]:
        is_picked = item in self._picked
        note = f"{'unsure, ' if item.reason else ''}{item.action if is_picked else 'keep'}"
        return "[x] " if is_picked else "[ ] ", one_line(item.name), note

    def list_height(self, height: int) -> int:
        return min(len(self.matches), height * 2 // 3)

    def preview(self, width: int, height: int) -> list[Line]:
        file = self.current
        title = f"{file.name} {file.reason}." if file.reason else file.name
        lines = wrap([(one_line(title), WARNING if file.reason else BOLD)], width)
        return self.draw_diff(lines, file.diff, width, height, named=file.name)
