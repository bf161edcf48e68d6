"""Reports which folders have gained or lost an entry. It uses inotify on Linux, and compares ctimes elsewhere."""

import ctypes
import os
import struct
import sys
from contextlib import suppress

_ENTRY_CHANGES = 0x40 | 0x80 | 0x100 | 0x200  # IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE
_OVERFLOW = -1
_EVENT = struct.Struct("iIII")


class FolderWatch:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify = -1
        if sys.platform == "linux":
            self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watched: dict[int, str] = {}
        self._polled: dict[str, int] = {}

    def add(self, folder: str) -> None:
        """Call it before each listing of the folder."""
        watch_id = -1
        if self._inotify >= 0:
            watch_id = self._libc.inotify_add_watch(self._inotify, os.fsencode(folder), _ENTRY_CHANGES)
        if watch_id >= 0:
            self._watched[watch_id] = folder
        else:  # There is no inotify, or the user's quota of watches is used up.
            self._polled[folder] = _ctime(folder)

    def changed(self) -> set[str]:
        folders = {folder for folder, ctime in self._polled.items() if _ctime(folder) != ctime}
        for folder in folders:
            del self._polled[folder]
        watch_ids = self._read_events()
        return folders | {self._watched[n] for n in (self._watched if _OVERFLOW in watch_ids else watch_ids)}

    def close(self) -> None:
        if self._inotify >= 0:
            os.close(self._inotify)
        self._inotify = -1

    def _read_events(self) -> set[int]:
        watch_ids = set()
        with suppress(BlockingIOError):
            while self._inotify >= 0:
                events, offset = os.read(self._inotify, 1 << 16), 0
                while offset < len(events):
                    watch_id, _mask, _cookie, length = _EVENT.unpack_from(events, offset)
                    watch_ids.add(watch_id)
                    offset += _EVENT.size + length
        return watch_ids


def _ctime(folder: str) -> int:
    try:
        return os.stat(folder).st_ctime_ns
    except OSError:
        return 0
