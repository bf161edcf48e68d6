"""Who changed a file: a command, or somebody else?"""

import os
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tianshu_tui.protocol.entries import FilesChanged
from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.versions import Stamp, from_log, stamp, status_of
from tianshu_tui.workspace.search.ignoring import JUNK, Rules, ignore_lines

MOST_GLANCED = 2000
LONG_SECONDS = 3.0  # While a command runs for this long, a person goes back to their editor.
_MOST_SAVED_BY_HAND = 10

Culprit = Literal["command", "unsure"] | None  # None is the user, or another session.
Glance = dict[str, Stamp]


class Span(Struct, dict=True):
    """When a command ran."""

    command: Command
    start: float
    end: float = float("inf")

    def explains(self, path: str) -> bool:
        if os.path.basename(path) in self.command.text:
            return True
        if self.end - self.start > LONG_SECONDS:
            return False
        return self._footprint is None or path.startswith(self._footprint)

    @cached_property
    def _footprint(self) -> tuple[str, ...] | None:
        from tianshu_tui.policy.shell.footprint import footprint  # Loads the parser.

        return footprint(self.command)


def glance_at(project: Path) -> Glance | None:
    """Tells, without starting git, whether a small project has changed. None for a large one."""
    rules = rules_of(project)
    files: Glance = {}
    folders, seen = [""], 0
    while folders:
        prefix = folders.pop()
        try:
            with os.scandir(f"{project}/{prefix}") as entries:
                for entry in entries:
                    if (seen := seen + 1) > MOST_GLANCED:
                        return None
                    if not entry.is_dir(follow_symlinks=False):
                        files[prefix + entry.name] = stamp(entry.stat(follow_symlinks=False))
                    elif not rules.verdict(prefix + entry.name, True):
                        folders.append(f"{prefix}{entry.name}/")
        except OSError:
            continue
    return files


def rules_of(project: Path) -> Rules:
    return _rules((*JUNK, *ignore_lines(project / ".gitignore")))


def blame_by_time(path: str, since: float, spans: list[Span]) -> Culprit:
    """For a file that changed at some time after `since`."""
    status = status_of(path)
    if status and is_newer(status, since):
        return "command" if _falls_in(status, spans) else None
    # A file that was deleted, or moved with its folder, leaves only a folder's time, which later changes overwrite.
    folders = filter(None, (status_of(str(folder)) for folder in Path(path).parents))
    if (folder := next((each for each in folders if is_newer(each, since)), None)) is None:
        return None
    if _falls_in(folder, spans):
        return "command"
    return "unsure" if any(span.start < folder.st_ctime for span in spans) else None


def with_doubts(found: FilesChanged, spans: list[Span]) -> list[FilesChanged]:
    """A few files that changed during a command, which gives no reason for that, may have been saved by hand."""

    def is_doubtful(path: str) -> bool:
        status = status_of(path)
        during = [span for span in spans if status and _falls_in(status, [span])]
        return bool(during) and not any(span.explains(path) for span in during)

    doubtful = tuple(change for change in found.changes if is_doubtful(from_log(change.path)))
    if not 0 < len(doubtful) <= _MOST_SAVED_BY_HAND:
        return [found]
    sure = tuple(change for change in found.changes if change not in doubtful)
    return [FilesChanged("unsure", doubtful), *([FilesChanged(found.by, sure)] if sure else [])]


def may_be_moved_in(path: str, since: float, spans: list[Span]) -> bool:
    """Older than the last snapshot, which lacks it. Unless it was copied or unpacked, there may be no other copy."""
    status, text = status_of(path), "\n".join(span.command.text for span in spans)
    is_copy = re.search(r"\b(cp|tar|unzip)\s", text) and not re.search(r"\bmv\s", text)
    return bool(status and status.st_mtime + tick_of(status) < since and not is_copy)


def is_newer(status: os.stat_result, moment: float) -> bool:
    return _changed_at(status) + tick_of(status) >= moment


def tick_of(status: os.stat_result) -> float:
    """How far a file's time may lag behind the clock."""
    return 0.011 if status.st_ctime_ns % 10**9 else 2.0


def _changed_at(status: os.stat_result) -> float:
    # Programs can set a file's modification time, but not its ctime. On Windows that is when it was created.
    return max(status.st_ctime, status.st_mtime) if os.name == "nt" else status.st_ctime


def _falls_in(status: os.stat_result, spans: list[Span]) -> bool:
    return any(is_newer(status, span.start) and _changed_at(status) <= span.end for span in spans)


@lru_cache(1)
def _rules(lines: tuple[str, ...]) -> Rules:
    return Rules(lines)
