"""A one-line text input for widgets that draw their own lines."""

import re

from textual import events

from tianshu_tui.base.text import escape_controls
from tianshu_tui.styles.palette import CURSOR, DIM, PLAIN
from tianshu_tui.widgets.lines import Line, Span, split_lines, wrap_line

MAX_QUERY = 200  # This limits every search field.
_DELETE_KEYS = {
    "backspace": "left",
    "delete": "right",
    "ctrl+d": "right",
    "ctrl+u": "home",
    "ctrl+k": "end",
    **dict.fromkeys(("ctrl+w", "alt+backspace", "ctrl+backspace"), "ctrl+left"),
}


class LineInput:
    def __init__(self, *, hidden: bool = False) -> None:
        self.text = ""
        self._cursor = 0
        self._hidden = hidden

    def write(self, text: str) -> None:
        text = escape_controls(" ".join(text.splitlines()))
        self.text = self.text[: self._cursor] + text + self.text[self._cursor :]
        self._cursor += len(text)

    def process_key(self, key: events.Key) -> bool:
        """Returns whether the key was handled."""
        if key.is_printable and key.character:
            self.write(key.character)
        elif (target := self._cursor_target(_DELETE_KEYS.get(key.key, key.key))) is None:
            return False
        elif key.key in _DELETE_KEYS:
            self._cursor, end = sorted((self._cursor, target))
            self.text = self.text[: self._cursor] + self.text[end:]
        else:
            self._cursor = target
        return True

    def lines(self, width: int, height: int, placeholder: str = "", *, active: bool = True) -> list[Line]:
        """Returns the wrapped lines around the cursor."""
        text = "*" * len(self.text) if self._hidden else self.text
        at, capacity = self._cursor, max(width * height, 1)
        spans: list[Span] = [
            (text[max(at // capacity - 1, 0) * capacity : at], PLAIN),
            (text[at : at + 1] or " " * active, CURSOR if active else PLAIN),
            (text[at + 1 : at + capacity], PLAIN) if text else (placeholder, DIM),
        ]
        rows = wrap_line(split_lines(spans)[0], width, words=False)
        end = next((n + 1 for n, row in enumerate(rows) if any(part.style is CURSOR for part in row)), 0)
        return rows[max(end - height, 0) :][:height]

    def _cursor_target(self, key: str) -> int | None:
        before, after = self.text[: self._cursor], self.text[self._cursor :]
        match key:
            case "left":
                return len(before[:-1])
            case "right":
                return len(before + after[:1])
            case "home" | "ctrl+a":
                return 0
            case "end" | "ctrl+e":
                return len(self.text)
            case "ctrl+left" | "alt+left" | "alt+b":
                return before.rstrip().rfind(" ") + 1
            case "ctrl+right" | "alt+right" | "alt+f":
                return len(self.text) - len(re.sub(r"^\s*\S*", "", after))
        return None
