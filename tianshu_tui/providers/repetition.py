"""Notices that a model is stuck repeating itself, which it would do up to its output limit. Sizes are in characters."""

LONGEST_UNIT = 1000
MIN_REPEATS = 16
MIN_SPAN = 8_000
SHORTEST_SENTENCE = 16
_CHECK_EVERY = 1000


class RepetitionWatch:
    def __init__(self) -> None:
        self._tail = ""
        self._unchecked = ""
        self._unit = ""

    @property
    def sees_repetition(self) -> bool:
        return bool(self._unit)

    def is_stuck_after(self, text: str) -> bool:
        """A run of a few characters may be data that was asked for, such as a table of zeros, so it may go on."""
        self._unchecked += text
        if len(self._unchecked) >= _CHECK_EVERY:
            self._tail, self._unchecked = (self._tail + self._unchecked)[-LONGEST_UNIT * MIN_REPEATS :], ""
            self._unit = _repeated_unit(self._tail) if len(self._tail) >= MIN_SPAN else ""
        return len(self._unit) >= SHORTEST_SENTENCE

    def trimmed(self, text: str) -> str:
        """Keeps two rounds of the repetition."""
        start = text.find(self._unit * MIN_REPEATS) if self._unit else -1
        return text if start < 0 else text[: start + 2 * len(self._unit)]


def _repeated_unit(tail: str) -> str:
    size = len(tail) - LONGEST_UNIT - tail.rfind(tail[-LONGEST_UNIT:], -2 * LONGEST_UNIT, -1)
    span = max(MIN_SPAN, size * MIN_REPEATS)
    is_periodic = size <= LONGEST_UNIT and span <= len(tail) and tail[-span:-size] == tail[size - span :]
    return tail[-size:] if is_periodic else ""
