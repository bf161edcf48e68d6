"""A private temporary file that passes a command to its shell, and the shell's last working folder back."""

import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class ScriptFile:
    def __init__(self, command: str, folder: Path | None = None, piped: Sequence[tuple[int, int]] = ()) -> None:
        """The simple commands in the byte ranges `piped` write to a pipe, and also report their exit codes."""
        self.piped_codes: dict[int, int] = {}  # By the start of their range.
        self.last_folder: Path | None = None  # It stays None after `exec`, a kill, or the command's own exit trap.
        self._text = command.encode(errors="replace")
        descriptor, name = tempfile.mkstemp(prefix="tianshu-", dir=folder)
        self.path = Path(name)
        for start, end in sorted(piped, reverse=True):
            # Before a pipe it runs in a subshell, so the variable and the `exit` reach nothing else.
            report = f" && s=0 || s=$?; echo {start} $s >>{shlex.quote(self.path.as_posix())}; exit $s; }}"
            self._text = b"%s{ %s%s%s" % (
                self._text[:start],
                self._text[start:end],
                os.fsencode(report),
                self._text[end:],
            )
        try:
            with open(descriptor, "wb") as file:
                file.write(self._text)
        except OSError:
            self.path.unlink(missing_ok=True)
            raise

    def collect(self) -> None:
        """Reads what the shell appended, and removes the file."""
        with suppress(OSError, ValueError):
            appended = self.path.read_bytes()[len(self._text) :]
            self.path.unlink()
            while code := re.match(rb"(\d+) (\d+)\n", appended):
                self.piped_codes[int(code[1])], appended = int(code[2]), appended[code.end() :]
            folder = Path(os.fsdecode(appended.removesuffix(b"\n")))
            if folder.is_absolute():
                self.last_folder = Path(os.path.realpath(folder))
