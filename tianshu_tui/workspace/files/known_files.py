"""Resolves the paths that tools are given, and remembers which version of each file the model has read."""

import errno
import hashlib
import os
import sys
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Compacted, Entry, FileSeen, LineRanges, Reply, ToolResult
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Link
from tianshu_tui.workspace.files.windows_names import windows_objection
from tianshu_tui.workspace.sandbox.private_paths import PrivatePaths

_MAX_READS_PER_FILE = 20  # Forgetting an older read only means that its lines are sent again.


class EarlierRead(Value):
    """An earlier read whose result is still in the model's context."""

    seen: FileSeen
    output: str


class Target(Value):
    """A path that a tool was given, pinned to the real file that the policy is asked about."""

    given: Path  # Absolute, but with its links unresolved.
    path: Path
    label: str

    @property
    def links(self) -> tuple[Link, ...]:
        if self.given == self.path:
            return ()
        names = {Path(os.path.normpath(self.given)), Path(os.path.realpath(self.given.parent), self.given.name)}
        return tuple(Link(name, self.path) for name in sorted(names) if name != self.path and name.name != "..")

    def confirm(self) -> None:
        if Path(os.path.realpath(self.given)) != self.path:
            raise ToolError(f"The path to {self.label} now leads somewhere else, so nothing was done. Try again.")


class Files:
    def __init__(self, paths: Paths, private: PrivatePaths | None = None) -> None:
        self.paths = paths
        self.private = private
        self._digests: dict[str, str] = {}
        self._known: dict[str, LineRanges | None] = {}
        self._shown: dict[str, tuple[EarlierRead, ...]] = {}
        self._last_result: ToolResult | None = None
        self._abridged_now: set[tuple[str, str]] = set()
        self._abridged_last_step: set[tuple[str, str]] = set()

    def resolve(self, text: str) -> Path:
        return self.target(text).path

    def target(self, text: str) -> Target:
        path = None
        try:
            given = self.paths.launch / os.path.expanduser(text)
            if sys.platform == "win32" and (objection := windows_objection(given, self.paths.project)):
                raise ToolError(f"Cannot use {text[:200]}: {objection}.")
            given = self.private.real(given) if self.private else given
            path = Path(os.path.realpath(given))
            os.stat(path)
        except ValueError:
            raise ToolError(f"{text!a} holds a character that no path can. Check the path.") from None
        except OSError as error:
            if path is None or error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
                raise ToolError(f"Cannot use {text[:200]}: {error.strerror}. Check the path.") from None
        return Target(given, path, self.label(path))

    def label(self, path: Path) -> str:
        """Returns a short name for the path that is also valid as a tool argument."""
        if not path.is_relative_to(self.paths.project):
            return self.private.name(path) if self.private else str(path)
        relative = Path(os.path.relpath(path, self.paths.launch)).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._abridged_last_step, self._abridged_now = self._abridged_now, set()
            case ToolResult():
                self._last_result = entry
            case FileSeen():
                self._record_read(entry)
            case Compacted():
                # Earlier results have left the request. The model would have to write those files from memory.
                self._known = dict.fromkeys(self._known, ())
                self._shown.clear()

    def known_digest(self, path: Path) -> str | None:
        return self._digests.get(str(path))

    def known_lines(self, path: Path) -> LineRanges | None:
        """Returns the lines of that version which the model has seen. None means all of them."""
        return self._known.get(str(path), ())

    def shown(self, path: Path) -> tuple[EarlierRead, ...]:
        """Returns the reads of this file that are still in the model's context, newest first."""
        return self._shown.get(str(path), ())

    def was_just_abridged(self, path: Path, digest: str) -> bool:
        """Whether the last step got a reference or a diff in place of this version's text."""
        return (str(path), digest) in self._abridged_last_step

    def _record_read(self, seen: FileSeen) -> None:
        lines = ((seen.first_line, seen.last_line),) if seen.first_line else seen.known
        earlier = self._known[seen.path] if self._digests.get(seen.path) == seen.digest else ()
        self._known[seen.path] = None if lines is None or earlier is None else tuple({*earlier, *lines})
        self._digests[seen.path] = seen.digest
        if seen.first_line and seen.shown != "text":
            self._abridged_now.add((seen.path, seen.digest))
        result = self._last_result
        if seen.shown != "nothing" and result and result.call_id == seen.call_id:
            reads = (EarlierRead(seen, result.output), *self._shown.get(seen.path, ()))
            self._shown[seen.path] = reads[:_MAX_READS_PER_FILE]
        elif seen.shown != "nothing":
            self._shown.pop(seen.path, None)  # A mention showed the file, which outdates the earlier reads.


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
