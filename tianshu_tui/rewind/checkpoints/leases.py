"""Has Linux hold back any program that opens a file for writing, until that file is copied. See "Leases" in fcntl(2).

The kernel lets the program go on after 45 seconds, or as soon as this process ends.
"""

import os
import signal
import sys
import threading

if sys.platform == "linux":
    import fcntl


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
        if sys.platform != "linux":
            return []
        with self._lock:
            return [path for path, each in self._held.items() if fcntl.fcntl(each, fcntl.F_GETLEASE) != fcntl.F_RDLCK]


def _lease(path: str) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if descriptor < os.sysconf("SC_OPEN_MAX") // 2:  # The rest of the process needs descriptors too.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # It is ignored, while the usual SIGIO would kill.
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return descriptor
    except OSError:
        pass
    os.close(descriptor)
    return None
