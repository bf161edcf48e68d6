"""The running command's screen."""

from typing import TYPE_CHECKING

from textual.geometry import Size
from textual.strip import Strip

from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.protocol.ops import ResizeTerminal
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT
from tianshu_tui.widgets.lines import indent
from tianshu_tui.widgets.painted import Painted

if TYPE_CHECKING:
    from tianshu_tui.widgets.emulator import Emulator

# Emulating is slow, so of what arrives within one frame only the tail is emulated.
CHARACTERS_A_FRAME = 8_000
LINES_A_FRAME = 60


def terminal_size(window: Size) -> ResizeTerminal:
    return ResizeTerminal(columns=max(window.width - 5, 20), rows=max(window.height // 2 - 2, 4))


class Terminal(Painted):
    """Grows with the output, and goes away when the command ends."""

    def __init__(self) -> None:
        super().__init__()
        self._call_id = ""
        self._unseen = ""
        self._emulator: Emulator | None = None

    def print(self, printed: TerminalPrinted) -> None:
        if printed.call_id != self._call_id or printed.skipped:
            self._call_id, self._unseen, self._emulator = printed.call_id, "", None
        self._unseen = (self._unseen + printed.text)[-CHARACTERS_A_FRAME:]

    def end(self, call_id: str) -> None:
        if call_id == self._call_id:
            self._call_id, self._unseen, self._emulator = "", "", None

    def draw(self, width: int) -> list[Strip]:
        if self._unseen:
            self._emulate()
        if self._emulator is None:
            return []
        bar = (f"  {glyphs().bar} ", ACCENT)
        lines = self._emulator.lines(width - 4)[-terminal_size(self.screen.size).rows :]
        return [Strip(line) for line in indent(lines, bar, bar)]

    def _emulate(self) -> None:
        from tianshu_tui.widgets.emulator import Emulator

        size = terminal_size(self.screen.size)
        lines, self._unseen = self._unseen.split("\n"), ""
        kept = lines[-max(LINES_A_FRAME, size.rows + 1) :]
        if self._emulator is None or len(kept) < len(lines):
            self._emulator = Emulator(size.columns, size.rows)
        self._emulator.resize(size.columns, size.rows)
        self._emulator.feed("\n".join(kept))
