"""A private temporary file that passes a command to its shell, and the shell's last working folder back."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


class ScriptFile:
    def __init__(self, command: str, folder: Path | None = None) -> None:
        self.last_folder: Path | None = None  # It stays None after `exec`, a kill, or the command's own exit trap.
        self._text = command.encode(errors="replace")
        descriptor, name = tempfile.mkstemp(prefix="tianshu-", dir=folder)
        self.path = Path(name)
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
            folder = Path(os.fsdecode(appended.removesuffix(b"\n")))
            if folder.is_absolute():
                self.last_folder = Path(os.path.realpath(folder))
