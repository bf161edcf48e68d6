"""Notices when a foreground command waits for input, and passes the user's keys to it."""

import re
from collections import deque
from collections.abc import Callable

from tianshu_tui.base.masking import Masker
from tianshu_tui.workspace.shell.process import InputWait, Process

_POLL_SECONDS = 0.1
_LISTENING_SECONDS = 0.5  # A program that only polls for keys counts as waiting after this much silence.
_GIVE_UP_SECONDS = 3.0
_MAX_EOFS = 10
_EOF = b"\x04"
_MAX_MASKED_BYTES = 32 << 10  # Of one command's input. A private key fits, and each line slows the masking down.
_ERASED = re.compile(r"^.*\x15|\x1b\[[\d;]*[~A-Z]")  # Ctrl+U with what it erases, and escape sequences.


class CommandInput:
    """Calls `on_waiting` when the command wants keys. With no user present, it sends EOF and eventually gives up."""

    def __init__(self, process: Process, on_waiting: Callable[[bool, bool], None] | None, now: float) -> None:
        self.eofs_sent = 0
        self.gave_up = False
        self.typed_at = float("-inf")
        self.typed_lines = Masker()  # The terminal echoes what is typed, which may be a token.
        self._line, self._bytes_typed = b"", 0
        self._process = process
        self._on_waiting = on_waiting
        self._keys: deque[bytes] = deque()
        self._reported = (False, True)
        self._active_at = self._polled_at = now

    def type(self, keys: bytes) -> None:
        """Safe to call from any thread."""
        if self._bytes_typed < _MAX_MASKED_BYTES:
            *lines, self._line = re.split(rb"[\r\n]", self._line + keys[:_MAX_MASKED_BYTES])
            for line in lines:
                self.typed_lines.add("typed", _as_edited(line.decode(errors="replace")))
        self._bytes_typed += len(keys)
        self._keys.append(keys)

    def update(self, now: float, printed: bool) -> None:
        if self._keys:
            self.typed_at = now
        self._send_keys()
        if printed:
            self._active_at = now
        reported = self._reported[0]
        if now - (self._polled_at if reported else max(self._polled_at, self._active_at)) < _POLL_SECONDS:
            return
        wait = self._process.waiting()
        self._polled_at = now
        if not wait:
            self._active_at = now
        elif self._on_waiting and wait.line_mode and not wait.echo:
            pass  # Report a password prompt at once, or its first keys could land in the user's draft.
        elif not (wait.blocked or reported) and now - self._active_at < _LISTENING_SECONDS:
            return
        if self._on_waiting:
            self._report(wait)
        elif wait:
            self._send_eof(wait, now - self._active_at)

    def release(self) -> None:
        self._report(None)

    def _send_keys(self) -> None:
        while self._keys:
            keys = self._keys.popleft()
            if rest := keys[self._process.type(keys) :]:
                self._keys.appendleft(rest)
                return

    def _report(self, wait: InputWait | None) -> None:
        # A program that reads single keys does its own echoing.
        state = (True, wait.echo or not wait.line_mode) if wait else (False, True)
        if self._on_waiting and state != self._reported:
            self._reported = state
            self._on_waiting(*state)

    def _send_eof(self, wait: InputWait, silence: float) -> None:
        # A program that reads single keys sees EOF as just another key, so it is sent only once.
        if self.eofs_sent < (_MAX_EOFS if wait.line_mode else 1):
            self.eofs_sent += 1
            self._process.type(_EOF)
        elif wait.line_mode:
            self.gave_up = wait.blocked
        else:
            self.gave_up = silence >= _GIVE_UP_SECONDS


def _as_edited(keys: str) -> str:
    kept: list[str] = []
    for key in _ERASED.sub("", keys):
        if key in "\x7f\b":
            del kept[-1:]
        else:
            kept.append(key)
    return "".join(kept)
