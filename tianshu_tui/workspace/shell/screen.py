"""Turns a command's raw output into the text that it would leave on a screen.

Unlike a terminal, this never wraps a line, and keeps what a clear-screen would erase.
"""

import codecs
import re

from tianshu_tui.workspace.shell.process import TerminalSize

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_STRING = r"[\]PX^_k][^\x07\x1b\n]*"  # A title, link or clipboard code. It never spans lines.
_CODE = re.compile(
    rf"\x1b(?:\[([0-?]*)[ -/]*([@-~])|{_STRING}(?:\x07|\x1b\\)?|[ -/]*[0-~])"
    r"|[\b\v\f\r]|[\x00-\x07\x0e-\x1a\x1c-\x1f\x7f-\x9f]+|\x1b"
)
_PARTIAL_CODE = re.compile(rf"(?:\x1b(?:\[[0-?]*[ -/]*|{_STRING}\x1b?|[ -/]*)|\r)\Z")
_ASCII_CONTROLS = bytes([*range(9), *range(11, 32), 127])
_MAX_CODE_LENGTH = 256
_MAX_LINE_LENGTH = 1 << 16  # The start of a longer line can no longer be redrawn.
_REDRAWN_LINES = 200  # A minimum: programs on a pipe know no height, and redraw any number of lines.


class OutputScreen:
    """Returns text as soon as the program can no longer redraw it, so memory use stays constant."""

    def __init__(self, size: TerminalSize, *, keeps_alternate: bool = True) -> None:
        self.size = size
        self._keeps_alternate = keeps_alternate
        self._dropped_from: int | None = None  # Where in `_finished` an alternate screen to be dropped begins.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial_code = ""
        self._finished: list[str] = []
        self._lines = [""]
        self._row = self._column = 0
        self._wrap_row = 0  # The cursor's row within this line, if a terminal had wrapped the line.
        self._saved_cursor = (0, 0)
        self._continued = False  # The start of the first line has already been returned.
        self._starts_at_top = False  # The first line is the top of the screen.
        self._at_home = False

    def feed(self, data: bytes) -> str:
        text = self._partial_code + self._decoder.decode(data)
        if not self._partial_code and text.isascii() and not any(code in data for code in _ASCII_CONTROLS):
            self._print(text)
        else:
            partial = _PARTIAL_CODE.search(text, text.rfind("\n") + 1)
            end = partial.start() if partial else len(text)
            # The middle of a long string does not matter: none of it is shown.
            self._partial_code = text[end:-1][:_MAX_CODE_LENGTH] + text[end:][-1:]
            self._interpret(_COLOUR.sub("", text[:end]).replace("\r\n", "\n"))
        self._scroll()
        return self._take()

    def flush(self, *, final: bool = False) -> str:
        """Returns all text still on the screen. Unless `final`, an incomplete character is kept for the next call."""
        if final:
            self._print(self._decoder.decode(b"", final=True))
        self._finish_all()
        return self._take()

    @property
    def text(self) -> str:
        """The text that has not been returned yet."""
        return "\n".join(self._lines)

    def _take(self) -> str:
        text, self._finished = "".join(self._finished[: self._dropped_from]), []
        self._dropped_from = self._dropped_from and 0
        return text

    def _interpret(self, text: str) -> None:
        start = 0
        for code in _CODE.finditer(text):
            self._print(text[start : code.start()])
            start = code.end()
            if code[2]:
                self._apply_sequence(code[2], code[1])
            else:
                self._apply_control(code[0])
        self._print(text[start:])

    def _print(self, text: str) -> None:
        if not text:
            return
        self._at_home = False
        start = 0
        while (end := text.find("\n", start)) >= 0:
            self._write(text[start:end])
            start = end + 1
            if self._row == len(self._lines) - 1:
                self._append(text[start:])
                return
            self._move_to(self._row + 1, 0)
        self._write(text[start:])

    def _append(self, text: str) -> None:
        """Adds lines below the last. Those that would scroll away at once are never split."""
        lines = text.rsplit("\n", self._height)
        if len(lines) > self._height:
            self._finish_lines(len(self._lines))
            self._finished += (lines.pop(0), "\n")
        self._lines += lines
        self._move_to(len(self._lines) - 1, len(lines[-1]))
        self._wrap_row = self._last_wrap_row()

    def _write(self, text: str) -> None:
        if text:
            line, end = self._lines[self._row], self._column + len(text)
            written = line[: self._column].ljust(self._column) + text + line[end:]
            self._lines[self._row] = written.rstrip(" ") if self._column < len(line) else written
            self._column, self._wrap_row = end, (end - 1) // self.size.columns

    def _apply_control(self, code: str) -> None:
        match code:
            case "\r":
                if self._continued and self._row == 0:
                    self._new_page()
                self._column = 0
            case "\b":
                self._column = max(0, self._column - 1)
            case "\x0b" | "\x0c" | "\x1bE":
                self._print("\n")
            case "\x1bM":
                self._up(1)
            case "\x1b7":
                self._saved_cursor = (self._row, self._column)
            case "\x1b8":
                self._move_to(*self._saved_cursor)
            case "\x1bc":
                self._new_page()

    def _apply_sequence(self, kind: str, parameters: str) -> None:
        if parameters.startswith(("?", ">", "<", "=")):
            if kind in "hl" and parameters in ("?1049", "?1047", "?47"):  # A full-screen program starts or ends.
                self._switch_screens(alternate=kind == "h")
            return
        first, second, *_ = (int(word[:6]) if word.isdigit() else 0 for word in f"{parameters};".split(";"))
        count = max(first, 1)
        match kind:
            case "A" | "F":
                self._up(min(count, self._height))
            case "B" | "E":
                self._down(min(count, self.size.rows))
            case "C":
                self._move_to_column(self._column + count)
            case "D":
                self._move_to_column(self._column - count)
            case "G":
                self._move_to_column(count - 1)
            case "H" | "f" | "d":
                self._move_on_screen(count - 1, self._column if kind == "d" else max(second, 1) - 1)
            case "J":
                self._erase_screen(first)
            case "K":
                self._erase_line(first)
            case "s" | "u":
                self._apply_control("\x1b7" if kind == "s" else "\x1b8")
        if kind in "EF":
            self._column = 0

    def _move_to(self, row: int, column: int) -> None:
        self._lines += [""] * (row + 1 - len(self._lines))
        self._row, self._column, self._wrap_row = row, column, 0

    def _move_to_column(self, column: int) -> None:
        self._column = max(0, min(column, max(self.size.columns - 1, len(self._lines[self._row]))))

    def _up(self, count: int) -> None:
        for _ in range(count):
            if self._wrap_row:
                self._wrap_row -= 1
            elif self._row:
                self._row -= 1
                self._wrap_row = self._last_wrap_row()

    def _down(self, count: int) -> None:
        for _ in range(count):
            if self._wrap_row < self._last_wrap_row():
                self._wrap_row += 1
            else:
                self._move_to(self._row + 1, self._column)

    def _move_on_screen(self, row: int, column: int) -> None:
        self._at_home = row == column == 0
        if self._at_home and not self._starts_at_top:
            self._new_page()
        top = max(0, len(self._lines) - self.size.rows)
        self._move_to(top + min(row, self.size.rows - 1), min(column, self.size.columns - 1))

    def _erase_line(self, part: int) -> None:
        line = self._lines[self._row]
        after = line[self._column + 1 :]
        kept = {0: line[: self._column], 1: after and after.rjust(len(line)), 2: ""}
        self._lines[self._row] = kept.get(part, line)

    def _erase_screen(self, part: int) -> None:
        if part == 2 or (part == 0 and self._at_home):
            self._new_page()
        elif part == 0:
            self._erase_line(0)
            del self._lines[self._row + 1 :]

    def _switch_screens(self, alternate: bool) -> None:
        self._new_page()
        if self._dropped_from is not None:
            del self._finished[self._dropped_from :]
        self._dropped_from = len(self._finished) if alternate and not self._keeps_alternate else None

    def _new_page(self) -> None:
        self._finish_all()
        if self._continued:
            self._finished.append("\n")
        self._continued, self._starts_at_top = False, True

    def _scroll(self) -> None:
        if len(self._lines[self._row]) > _MAX_LINE_LENGTH:
            self._finish_all()
        elif (excess := len(self._lines) - self._height) > 0:
            self._finish_lines(excess)

    def _finish_lines(self, count: int) -> None:
        self._finished += ("\n".join(self._lines[:count]), "\n")
        del self._lines[:count]
        self._row = max(0, self._row - count)
        self._saved_cursor = (max(0, self._saved_cursor[0] - count), self._saved_cursor[1])
        self._continued = self._starts_at_top = False

    def _finish_all(self) -> None:
        while len(self._lines) > self._row + 1 and not (self._lines[-1] or self._lines[-2]):
            self._lines.pop()
        if text := "\n".join(self._lines):
            self._finished.append(text)
            self._continued = not text.endswith("\n")
        self._lines, self._saved_cursor, self._starts_at_top = [""], (0, 0), False
        self._move_to(0, 0)

    def _last_wrap_row(self) -> int:
        return max(0, len(self._lines[self._row]) - 1) // self.size.columns

    @property
    def _height(self) -> int:
        return max(self.size.rows, _REDRAWN_LINES)
