"""What happens when a foreground command waits for input."""

from collections import deque
from collections.abc import Callable

from tianshu_tui.workspace.shell.spawn import Process, Wait

_LOOK_SECONDS = 0.1
_LISTENING_SECONDS = 0.5  # A program that merely listens for keys counts as waiting after this much silence.
_HOPELESS_SECONDS = 3.0
_MOST_ENDS = 10
_END_OF_INPUT = b"\x04"


class Keyboard:
    """Tells whoever attends that keys are wanted. If nobody does, it types end of input, and at last gives up."""

    def __init__(self, process: Process, attendant: Callable[[bool, bool], None] | None, now: float) -> None:
        self.ends_typed = 0
        self.hopeless = False
        self.typed_at = float("-inf")
        self._process = process
        self._attendant = attendant
        self._keys: deque[bytes] = deque()
        self._told = (False, True)
        self._active_at = self._looked_at = now

    def type(self, keys: bytes) -> None:
        """Safe to call from any thread."""
        self._keys.append(keys)

    def tend(self, now: float, printed: bool) -> None:
        if self._keys:
            self.typed_at = now
        self._send_keys()
        if printed:
            self._active_at = now
        announced = self._told[0]
        if now - (self._looked_at if announced else max(self._looked_at, self._active_at)) < _LOOK_SECONDS:
            return
        wait = self._process.waiting()
        self._looked_at = now
        if not wait:
            self._active_at = now
        elif self._attendant and wait.by_line and not wait.echo:
            pass  # Any delay could put the start of a password into the draft.
        elif not (wait.blocked or announced) and now - self._active_at < _LISTENING_SECONDS:
            return
        if self._attendant:
            self._tell(wait)
        elif wait:
            self._refuse(wait, now - self._active_at)

    def release(self) -> None:
        self._tell(None)

    def _send_keys(self) -> None:
        while self._keys:
            keys = self._keys.popleft()
            if rest := keys[self._process.type(keys) :]:
                self._keys.appendleft(rest)
                return

    def _tell(self, wait: Wait | None) -> None:
        # A program that reads single keys does its own echoing.
        state = (True, wait.echo or not wait.by_line) if wait else (False, True)
        if self._attendant and state != self._told:
            self._told = state
            self._attendant(*state)

    def _refuse(self, wait: Wait, silence: float) -> None:
        # To a program that reads single keys, end of input is just a key, which is worth one try.
        if self.ends_typed < (_MOST_ENDS if wait.by_line else 1):
            self.ends_typed += 1
            self._process.type(_END_OF_INPUT)
        elif wait.by_line:
            self.hopeless = wait.blocked
        else:
            self.hopeless = silence >= _HOPELESS_SECONDS
