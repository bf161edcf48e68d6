"""Keeps files whole. A hard link protects against deletion at once, and a copy then against a write in place.

A command never starts while a file that waits for its copy could be overwritten: that file is leased or copied first.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from tianshu_tui.base.threads import start_daemon_thread
from tianshu_tui.rewind.checkpoints.leases import Leases
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import id_of, size_of

QUICK_FILES, QUICK_BYTES = 100, 8 << 20  # This much is copied at once, with no link.
_BLOCK_BYTES = 4096
_ROUND_SECONDS = 0.2  # How often the background looks for a program that a lease holds back.
_MAX_LISTED = 100  # Each read-only path is a mount, which slows every command.


class Copier:
    def __init__(self, store: CheckpointStore, make_room: Callable[[int], int]) -> None:
        """`make_room` frees space for so many bytes, and returns how many of them fit."""
        self.versions: dict[str, str] = {}  # The files that are kept whole now.
        self._store = store
        self._make_room = make_room
        self._uncopied: dict[str, str] = {}
        self._pending: dict[str, str] = {}  # Smallest first.
        self._leases = Leases()  # Only pending files have one.
        self._lock = threading.Lock()  # For `_pending` and `_is_running`.
        self._copying = threading.Lock()
        self._may_go_on = threading.Event()
        self._may_go_on.set()
        self._is_running = False

    def keep(self, versions: Mapping[str, str], gone: Collection[str], limit: int) -> None:
        """Takes in new files, while the copies of all current ones stay within `limit` bytes. It may raise OSError."""
        with self._lock:
            for path in (*gone, *versions):
                for known in (self.versions, self._uncopied, self._pending):
                    known.pop(path, None)
                self._leases.release(path)
        if not versions:
            return
        used = sum(_disk_bytes(version) for path, version in self.versions.items() if path not in self._uncopied)
        self.versions |= versions
        new = {path: version for path, version in versions.items() if not self._store.has_copy(id_of(version))}
        used += sum(_disk_bytes(version) for path, version in versions.items() if path not in new)
        totals = accumulate(sorted(map(_disk_bytes, new.values())))
        room = self._make_room(max((total for total in totals if used + total <= limit), default=0))
        is_quick = len(new) <= QUICK_FILES and room <= QUICK_BYTES
        for path in sorted(new, key=lambda path: size_of(new[path])):
            room -= _disk_bytes(version := new[path])
            is_linked = (room < 0 or not is_quick) and self._store.link_whole(path, id_of(version))
            if room < 0:
                self._uncopied[path] = version
            elif is_linked:
                self._pending[path] = version
            else:
                self._copy(path, version)
        with self._lock:
            is_idle, self._is_running = not self._is_running, self._is_running or bool(self._pending)
        if is_idle and self._is_running:
            start_daemon_thread(self._copy_pending)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Python runs one thread at a time, so the background would slow down the work that a command waits for."""
        self._may_go_on.clear()
        try:
            yield
        finally:
            self._may_go_on.set()

    def protect(self) -> None:
        """Call it before a command. The largest files get the leases, and those that get none are copied now."""
        with self._lock:
            paths = sorted(self._pending, key=lambda path: -size_of(self._pending[path]))
            unleased = {path for path in paths if not (self._is_running and self._leases.take(path))}
        self.finish(unleased.__contains__)

    def finish(self, wanted: Callable[[str], bool]) -> None:
        """Copies these files now, if they are still waiting."""
        for path in filter(wanted, list(self._pending)):
            self._copy_if_pending(path)

    def uncopied(self, all_files: Collection[str]) -> list[str]:
        """Lists what has no copy. Where that is many files, the folders that they fill stand for them."""
        paths = set(self._uncopied)
        if len(paths) > _MAX_LISTED:
            counts, totals = Counter(map(os.path.dirname, paths)), Counter(map(os.path.dirname, all_files))
            paths = {up if counts[up := os.path.dirname(path)] * 2 > totals[up] else path for path in paths}
        while len(paths) > _MAX_LISTED:
            depth = max(path.count(os.sep) for path in paths)
            paths = {os.path.dirname(path) if path.count(os.sep) == depth else path for path in paths}
        return sorted(paths)

    def _copy_pending(self) -> None:
        while True:
            with self._lock:
                if not (paths := list(self._pending)):
                    self._is_running = False
                    return
            end = time.monotonic() + _ROUND_SECONDS
            for path in self._leases.awaited() or paths:
                self._may_go_on.wait(1)  # Not for long, as a lease may be holding a program back.
                self._copy_if_pending(path)
                if time.monotonic() > end:
                    break

    def _copy_if_pending(self, path: str) -> None:
        with self._copying:
            if (version := self._pending.get(path)) and not self._store.stopped:
                self._copy(path, version)
            with self._lock:
                if version and self._pending.get(path) == version:
                    del self._pending[path]
                    self._leases.release(path)

    def _copy(self, path: str, version: str) -> None:
        try:
            self._store.copy_whole(path, id_of(version))
        except OSError:
            if self.versions.get(path) == version:
                self._uncopied[path] = version


def _disk_bytes(version: str) -> int:
    return max(size_of(version), _BLOCK_BYTES)
