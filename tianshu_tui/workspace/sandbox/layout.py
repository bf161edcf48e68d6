"""Records what a sandboxed command may do with each path. The nearest entry decides, and the default is read-only."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal

PathAccess = Literal["read", "write", "hidden", "private"]  # Writes to a private path never reach the real one.


class PathLayout:
    """Paths are absolute. A command can create symlinks, so only the methods that restrict access follow them."""

    def __init__(self) -> None:
        self._entries: dict[str, PathAccess] = {}
        self.substitutes: dict[str, str] = {}  # What to mount in place of read-only paths, on Linux.
        self.private_sources: dict[str, str] = {}  # What to mount at each private path. Only Linux has any.

    def access(self, path: str) -> PathAccess:
        return next((self._entries[entry] for entry in (path, *parents(path)) if entry in self._entries), "read")

    def allow_write(self, paths: Iterable[object]) -> None:
        for path in sorted(map(str, paths)):
            if self.access(path) != "write" and os.path.exists(path):
                self._entries[path] = "write"

    def make_private(self, path: str, source: str) -> None:
        self._entries[path], self.private_sources[path] = "private", source

    def reveal(self, paths: Iterable[object]) -> None:
        for path in sorted(map(str, paths)):
            if self.access(path) == "hidden" and path not in self._entries and os.path.exists(path):
                self._entries[path] = "read"

    def replace_hidden(self, path: str, substitute: str) -> None:
        if self._entries.get(path) == "hidden":
            self._entries[path], self.substitutes[path] = "read", substitute

    def protect(self, paths: Iterable[object]) -> None:
        for path in _real_paths(paths):
            if self.access(path) in ("write", "private"):
                self._entries[path] = "read"

    def hide(self, paths: Iterable[object]) -> None:
        for path in _real_paths(paths):
            if self.access(path) != "hidden" and path != "/":
                self._entries[path] = "hidden"

    def entries(self) -> list[tuple[str, PathAccess]]:
        """A folder comes before what is in it."""
        return sorted(self._entries.items())

    def pinned(self) -> list[str]:
        """Writable folders that must not be renamed, or a protected path inside them would lose its protection."""
        protected_paths = (path for path, access in self._entries.items() if access != "write")
        above = {folder for path in protected_paths for folder in parents(path)} - self._entries.keys()
        return sorted((folder for folder in above if self.access(folder) == "write"), reverse=True)


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _real_paths(paths: Iterable[object]) -> list[str]:
    return sorted(os.path.realpath(entry) for path in paths if (entry := _reachable(str(path))))


def _reachable(path: str) -> str | None:
    """For a path inside an inaccessible folder it returns that folder, because a command could chmod it."""
    try:
        os.stat(path)
    except PermissionError:
        return _reachable(os.path.dirname(path))
    except OSError:
        return None
    return path
