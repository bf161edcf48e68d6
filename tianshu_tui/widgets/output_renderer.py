"""Turns a running command's output into lines. Emulating a terminal is slow, so as little as possible is emulated."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.styles.palette import PLAIN
from tianshu_tui.widgets.lines import Line, split_lines, wrap_line

if TYPE_CHECKING:
    from tianshu_tui.widgets.emulator import Emulator

# Of the lines that arrive within one frame, only this much of the tail is emulated.
CHARACTERS_PER_FRAME = 8_000
LINES_PER_FRAME = 60
SCREEN_CHARACTERS_PER_FRAME = 128_000
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_ENTERS_FULL_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47|1)h")


class OutputRenderer:
    def __init__(self, call_id: str, reply: Callable[[str], None]) -> None:
        self.call_id = call_id
        self.emulator: Emulator | None = None  # Output without control characters needs no emulator.
        self._reply = reply
        self._pending = ""
        self._raw = False

    @property
    def full_screen(self) -> bool:
        return self.emulator is not None and self.emulator.full_screen

    def add(self, printed: TerminalPrinted) -> None:
        if printed.skipped and not self.full_screen:
            self._pending, self.emulator = "", None
        self._pending, self._raw = (self._pending + printed.text)[-SCREEN_CHARACTERS_PER_FRAME:], printed.raw

    def lines(self, columns: int, rows: int, *, cursor: bool) -> list[Line]:
        if not (self.full_screen or _ENTERS_FULL_SCREEN.search(self._pending)):
            self._keep_tail(rows)
        if self.emulator is None:
            if not (cursor or _CONTROL.search(self._pending)):
                return self._plain_lines(columns, rows)
            from tianshu_tui.widgets.emulator import Emulator

            self.emulator = Emulator(columns, rows, self._reply)
        pending, self._pending = self._pending, ""
        self.emulator.resize(columns, rows)
        self.emulator.feed(pending, raw=self._raw)
        return self.emulator.lines(cursor=cursor)

    def _keep_tail(self, rows: int) -> None:
        kept = "\n".join(self._pending[-CHARACTERS_PER_FRAME:].split("\n")[-max(LINES_PER_FRAME, rows + 1) :])
        if len(kept) < len(self._pending):
            self._pending, self.emulator = kept, None

    def _plain_lines(self, columns: int, rows: int) -> list[Line]:
        if not (text := self._pending.rstrip("\n")):
            return []
        lines = split_lines([("\n".join(text.split("\n")[-rows:]), PLAIN)])
        return [row for line in lines for row in wrap_line(line, columns, words=False)][-rows:]
