"""Has Linux hold back any program that opens a file for writing, until that file is copied. See "Leases" in fcntl(2).

The kernel lets the program go on after 45 seconds, or as soon as this process ends.
"""

import os
import signal
import sys
import threading


class Leases:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}
        self._lock = threading.Lock()  # A descriptor that one thread closes must not be used by another.

    def take(self, path: str) -> bool:
        """It fails on other systems, and for a file that is open for writing or belongs to another user."""
        with self._lock:
            if path not in self._held and (descriptor := _lease(path)) is not None:
                self._held[path] = descriptor
            return path in self._held

    def release(self, path: str) -> None:
        with self._lock:
            if path in self._held:
                os.close(self._held.pop(path))

    def awaited(self) -> list[str]:
        """Lists the files for which a program is waiting."""
        with self._lock:
            return [path for path, descriptor in self._held.items() if _is_awaited(descriptor)]


if sys.platform == "linux":
    import fcntl

    def _lease(path: str) -> int | None:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            if descriptor < os.sysconf("SC_OPEN_MAX") // 2:  # The rest of the process needs descriptors too.
                # SIGURG is ignored, while the usual SIGIO would kill this process.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                return descriptor
        except OSError:
            pass
        os.close(descriptor)
        return None

    def _is_awaited(descriptor: int) -> bool:
        return fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK

else:

    def _lease(path: str) -> int | None:
        return None

    def _is_awaited(descriptor: int) -> bool:
        return False
