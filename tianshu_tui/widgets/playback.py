"""One command's output on its way to the screen. Emulating is slow, so as little as possible is emulated."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.styles.palette import PLAIN
from tianshu_tui.widgets.lines import Line, split_lines, wrap_line

if TYPE_CHECKING:
    from tianshu_tui.widgets.emulator import Emulator

# Of the lines that arrive within one frame, only this much of the tail is emulated.
CHARACTERS_A_FRAME = 8_000
LINES_A_FRAME = 60
SCREEN_CHARACTERS_A_FRAME = 128_000
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_TAKES_THE_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47|1)h")


class Playback:
    def __init__(self, call_id: str, reply: Callable[[str], None]) -> None:
        self.call_id = call_id
        self.emulator: Emulator | None = None  # Plain lines need none.
        self._reply = reply
        self._unseen = ""
        self._raw = False

    @property
    def full_screen(self) -> bool:
        return self.emulator is not None and self.emulator.full_screen

    def add(self, printed: TerminalPrinted) -> None:
        if printed.skipped and not self.full_screen:
            self._unseen, self.emulator = "", None
        self._unseen, self._raw = (self._unseen + printed.text)[-SCREEN_CHARACTERS_A_FRAME:], printed.raw

    def lines(self, columns: int, rows: int, *, cursor: bool) -> list[Line]:
        if not (self.full_screen or _TAKES_THE_SCREEN.search(self._unseen)):
            self._keep_tail(rows)
        if self.emulator is None:
            if not (cursor or _CONTROL.search(self._unseen)):
                return self._plain_lines(columns, rows)
            from tianshu_tui.widgets.emulator import Emulator

            self.emulator = Emulator(columns, rows, self._reply)
        unseen, self._unseen = self._unseen, ""
        self.emulator.resize(columns, rows)
        self.emulator.feed(unseen, raw=self._raw)
        return self.emulator.lines(cursor=cursor)

    def _keep_tail(self, rows: int) -> None:
        kept = "\n".join(self._unseen[-CHARACTERS_A_FRAME:].split("\n")[-max(LINES_A_FRAME, rows + 1) :])
        if len(kept) < len(self._unseen):
            self._unseen, self.emulator = kept, None

    def _plain_lines(self, columns: int, rows: int) -> list[Line]:
        if not (text := self._unseen.rstrip("\n")):
            return []
        lines = split_lines([("\n".join(text.split("\n")[-rows:]), PLAIN)])
        return [row for line in lines for row in wrap_line(line, columns, words=False)][-rows:]
