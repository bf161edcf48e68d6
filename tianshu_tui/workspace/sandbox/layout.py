"""What a sandboxed command may do with each path. The entry nearest to a path decides; with none, it can be read."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal

Access = Literal["read", "write", "hidden"]


class Layout:
    """Paths are absolute text. A command can plant links, so a method that follows them never widens access."""

    def __init__(self) -> None:
        self._entries: dict[str, Access] = {}
        self.stand_ins: dict[str, str] = {}  # What to show in place of a read-only folder, where the system can.

    def access(self, path: str) -> Access:
        return next((self._entries[place] for place in (path, *parents(path)) if place in self._entries), "read")

    def open(self, paths: Iterable[object]) -> None:
        for path in sorted(map(str, paths)):
            if self.access(path) != "write" and os.path.exists(path):
                self._entries[path] = "write"

    def reveal(self, paths: Iterable[object]) -> None:
        for path in sorted(map(str, paths)):
            if self.access(path) == "hidden" and path not in self._entries and os.path.exists(path):
                self._entries[path] = "read"

    def protect(self, paths: Iterable[object]) -> None:
        for path in _real(paths):
            if self.access(path) == "write":
                self._entries[path] = "read"

    def hide(self, paths: Iterable[object]) -> None:
        for path in _real(paths):
            if self.access(path) != "hidden" and path != "/":
                self._entries[path] = "hidden"

    def entries(self) -> list[tuple[str, Access]]:
        """A folder comes before what is in it."""
        return sorted(self._entries.items())

    def pinned(self) -> list[str]:
        """The writable folders that must keep their names, or a guarded path could be moved from under its guard."""
        guarded = (path for path, access in self._entries.items() if access != "write")
        above = {folder for path in guarded for folder in parents(path)} - self._entries.keys()
        return sorted((folder for folder in above if self.access(folder) == "write"), reverse=True)


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: object, folders: Iterable[object]) -> bool:
    return any(f"{path}/".startswith(f"{str(folder).rstrip('/')}/") for folder in folders)


def _real(paths: Iterable[object]) -> list[str]:
    return sorted(os.path.realpath(place) for path in paths if (place := _reachable(str(path))))


def _reachable(path: str) -> str | None:
    """Behind a folder that is locked, it is that folder: a command could unlock it."""
    try:
        os.stat(path)
    except PermissionError:
        return _reachable(os.path.dirname(path))
    except OSError:
        return None
    return path
