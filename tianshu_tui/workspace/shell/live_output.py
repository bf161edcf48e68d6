"""Throttles a command's raw output for the app's terminal emulator, which is far slower than a command can print."""

import codecs
from collections.abc import Callable

from tianshu_tui.base.masking import MaskedStream, Masker

FRAME_SECONDS = 1 / 24
FLOOD_FRAME_SECONDS = 0.2  # Nobody can read a flood of output, and drawing it takes CPU from the command.
FRAME_BYTES = 16 * 1024
SCREEN_BYTES = 64 * 1024  # A full-screen program gets a larger buffer, as the tail of its frame is useless.


class LiveOutput:
    def __init__(self, show: Callable[[str, bool], None], masker: Masker) -> None:
        self._masker = masker
        self._masked = MaskedStream(masker)
        self._show = show
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = b""
        self._skipped = False
        self._next_frame_at = 0.0
        self._max_bytes = FRAME_BYTES

    def add(self, data: bytes, now: float, rows: int) -> None:
        """Call it at least once a frame, with or without data."""
        if b"\x1b[?1049h" in data:  # A full-screen program starts.
            self._max_bytes = SCREEN_BYTES
        self._skipped |= len(self._pending) + len(data) > self._max_bytes
        self._pending = (self._pending + data[-self._max_bytes :])[-self._max_bytes :]
        if self._pending and now >= self._next_frame_at:
            self._next_frame_at = now + (FLOOD_FRAME_SECONDS if self._skipped else FRAME_SECONDS)
            self.flush(rows)

    def flush(self, rows: int, *, final: bool = False) -> None:
        data, skipped = self._pending, self._skipped
        self._pending, self._skipped = b"", False
        if skipped:
            self._decoder.reset()
            self._masked = MaskedStream(self._masker)
            # Secrets are masked first, because the cut may fall inside one.
            masked = self._masker.mask(data.decode(errors="surrogateescape"))
            data = _last_screenful(masked.encode(errors="surrogateescape"), rows)
        if text := self._masked.feed(self._decoder.decode(data), final=final):
            self._show(text, skipped)


def _last_screenful(data: bytes, rows: int) -> bytes:
    """The result starts at a line or a redraw, so never inside a character or an escape sequence."""
    return b"".join(data.splitlines(keepends=True)[1:][-rows:]) or data[-FRAME_BYTES // 4 :]
