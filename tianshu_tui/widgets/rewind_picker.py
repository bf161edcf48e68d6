"""The page that lists the points to rewind to, with a preview of what each would do to the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from textual import events
from textual.message import Message

from tianshu_tui.base.text import one_line, pluralize
from tianshu_tui.protocol.events import RewindChoice, RewindOffered, RewindPreviewed
from tianshu_tui.protocol.ops import BrowseRewind, Prompt
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, CURSOR, DIM, WARNING
from tianshu_tui.widgets.diff_picker import DiffPicker
from tianshu_tui.widgets.keys import hint, hint_lines
from tianshu_tui.widgets.lines import Line, clip, code_spans, indent, wrap
from tianshu_tui.widgets.page import is_cancel_key, is_key

LIST_ROWS = 7
_ACTIONS = {
    "files and conversation": "/rewind {}",
    "files only": "/rewind {} files",
    "conversation only": "/rewind {} conversation",
    "fork": "/fork {}",
}


class RewindPicker(DiffPicker[RewindChoice]):
    noun = "prompt"
    list_share = 0.4

    @dataclass
    class Moved(Message):
        op: BrowseRewind

    def __init__(self, offered: RewindOffered) -> None:
        super().__init__("Go back to before", offered.choices)
        self._previews: dict[str, RewindPreviewed] = {}
        self._action_index = 0

    def on_mount(self) -> None:
        self.move(0)

    def show(self, preview: RewindPreviewed) -> None:
        self._previews[preview.name] = preview
        self.paint()

    def matching(self, query: str) -> Sequence[RewindChoice]:
        words = query.casefold().split()
        return [choice for choice in self.items if all(word in choice.text.casefold() for word in words)]

    def footer(self, width: int) -> list[Line]:
        actions = [(f" {action} ", CURSOR if at == self._action_index else DIM) for at, action in enumerate(_ACTIONS)]
        keys = [(glyphs().arrows, "move"), (hint("rewindWay"), "choose what"), (hint("pageDown"), "scroll")]
        keys += [(hint("send"), "go back"), (hint("interrupt"), "close")]
        return wrap(actions, width) + hint_lines(keys, width)

    def process_key(self, key: events.Key) -> None:
        if is_cancel_key(key):
            self.answer(None)
        elif is_key(key, "send") and self.matches:
            self.answer(Prompt(list(_ACTIONS.values())[self._action_index].format(self.current.name)))
        elif is_key(key, "rewindWay"):
            self._action_index = (self._action_index + 1) % len(_ACTIONS)
        else:
            super().process_key(key)

    def move(self, steps: int) -> None:
        super().move(steps)
        if self.matches and self.current.name not in self._previews:
            self.post_message(self.Moved(BrowseRewind(self.current.name)))

    def row(self, item: RewindChoice, width: int) -> tuple[str, str, str]:
        return f"{item.name:>3} ", one_line(item.text[: width * 4]), f"{datetime.fromtimestamp(item.at):%m-%d %H:%M}"

    def list_height(self, height: int) -> int:
        return min(LIST_ROWS, len(self.matches), height // 2)

    def preview(self, width: int, height: int) -> list[Line]:
        if not list(_ACTIONS)[self._action_index].startswith("files"):
            return [clip([("The files stay as they are.", DIM)], width)]
        if (preview := self._previews.get(self.current.name)) is None:
            return [clip([(f"Comparing{glyphs().ellipsis}", DIM)], width)]
        return self.draw_diff(_preview_lines(preview, width), preview.diff, width, height)


def _preview_lines(preview: RewindPreviewed, width: int) -> list[Line]:
    count = pluralize(preview.files, "file") if preview.files else "No file"
    heading = f"{count} would change{' unless you pick it' if preview.diff and not preview.files else ''}."
    lines = [clip([(heading, BOLD)], width)]
    for warning in preview.warnings:
        lines += indent(wrap(code_spans(warning, WARNING), width - 2), (f"{glyphs().warning} ", WARNING))
    return lines
