"""Keeps commands from creating a project's `.tianshu` folder.

Only an existing folder can be mounted read-only, so an empty one is created for as long as a command runs.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl


class ConfigPlaceholder:
    def __init__(self, project: Path) -> None:
        self.path = project / ".tianshu"
        self._lock_fd: int | None = None

    def create(self) -> bool:
        """Creates and locks the folder. Returns whether it is empty, and so only a placeholder."""
        with suppress(OSError):
            # Scaffolding tools need an empty project, so none is created there.
            if not os.path.lexists(self.path) and set(os.listdir(self.path.parent)) - {".git"}:
                self.path.mkdir()
            if sys.platform != "win32" and self._lock_fd is None:
                self._lock_fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
                fcntl.flock(self._lock_fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return not os.listdir(self.path)
        return False

    def remove(self) -> None:
        """Removes the folder, unless it has contents or another session's commands still need it."""
        if sys.platform != "win32" and self._lock_fd is not None:
            with suppress(OSError):
                fcntl.flock(self._lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.path.rmdir()
            os.close(self._lock_fd)
        self._lock_fd = None
