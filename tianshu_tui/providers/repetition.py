"""Notices that a model is stuck repeating itself, which it would do up to its output limit. Sizes are in characters."""

import re

LONGEST_UNIT = 1000
MIN_REPEATS = 16
MIN_SPAN = 8_000
SHORTEST_SENTENCE = 16
_CHECK_EVERY = 1000
_COLUMN_BREAK = re.compile(r'[|\t]|[,;](?! )|":|><')


class RepetitionWatch:
    def __init__(self, *, expects_data: bool = True) -> None:
        self._expects_data = expects_data
        self._tail = ""
        self._unchecked = ""
        self._unit = ""

    @property
    def sees_repetition(self) -> bool:
        return bool(self._unit)

    def is_stuck_after(self, text: str) -> bool:
        """Equal rows or a run of a few characters may be data that was asked for, so they may go on."""
        self._unchecked += text
        if len(self._unchecked) >= _CHECK_EVERY:
            self._tail, self._unchecked = (self._tail + self._unchecked)[-LONGEST_UNIT * MIN_REPEATS :], ""
            self._unit = _repeated_unit(self._tail) if len(self._tail) >= MIN_SPAN else ""
            is_data = self._expects_data and _is_data(self._unit)
            return len(self._unit) >= SHORTEST_SENTENCE and not is_data
        return False

    def trimmed(self, text: str) -> str:
        """Keeps two rounds of the repetition."""
        start = text.find(self._unit * MIN_REPEATS) if self._unit else -1
        return text if start < 0 else text[: start + 2 * len(self._unit)]


def _is_data(unit: str) -> bool:
    """Whether most of it stands in lines that have columns, or fewer letters than digits and signs."""
    end, _, start = unit.partition("\n")  # The unit may begin in the middle of a line.
    prose = 0
    for line in (start + end).splitlines():
        has_columns = len(_COLUMN_BREAK.findall(line)) > 1 or re.match(r'\s*"[^"]*":', line)
        if not has_columns and 2 * sum(map(str.isalpha, line)) > len("".join(line.split())):
            prose += len(line)
    return 2 * prose < len(unit)


def _repeated_unit(tail: str) -> str:
    size = len(tail) - LONGEST_UNIT - tail.rfind(tail[-LONGEST_UNIT:], -2 * LONGEST_UNIT, -1)
    span = max(MIN_SPAN, size * MIN_REPEATS)
    is_periodic = size <= LONGEST_UNIT and span <= len(tail) and tail[-span:-size] == tail[size - span :]
    return tail[-size:] if is_periodic else ""
