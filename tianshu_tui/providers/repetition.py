"""Notices that a model is stuck repeating itself, which it would do up to its output limit. Sizes are in characters."""

LONGEST_UNIT = 1000
MIN_REPEATS = 16
SENTENCE_SPAN = 8_000
# A run of a few characters may be data, such as a table of zeros, so it gets more room.
SHORT_UNIT, SHORT_UNIT_SPAN = 16, 32_000
_CHECK_EVERY = 1000


class RepetitionWatch:
    def __init__(self) -> None:
        self._tail = ""
        self._unchecked = ""
        self._unit = ""

    def is_stuck_after(self, text: str) -> bool:
        self._unchecked += text
        if len(self._unchecked) >= _CHECK_EVERY:
            self._tail, self._unchecked = (self._tail + self._unchecked)[-SHORT_UNIT_SPAN:], ""
            self._unit = _repeated_unit(self._tail) if len(self._tail) >= SENTENCE_SPAN else ""
        return bool(self._unit)

    def trimmed(self, text: str) -> str:
        """Keeps two rounds of the repetition."""
        start = text.find(self._unit * MIN_REPEATS) if self._unit else -1
        return text if start < 0 else text[: start + 2 * len(self._unit)]


def _repeated_unit(tail: str) -> str:
    size = len(tail) - LONGEST_UNIT - tail.rfind(tail[-LONGEST_UNIT:], -2 * LONGEST_UNIT, -1)
    span = SHORT_UNIT_SPAN if size < SHORT_UNIT else max(SENTENCE_SPAN, size * MIN_REPEATS)
    is_periodic = size <= LONGEST_UNIT and span <= len(tail) and tail[-span:-size] == tail[size - span :]
    return tail[-size:] if is_periodic else ""
