"""Decides whether a file was changed by a command or by somebody else."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tianshu_tui.protocol.entries import FilesChanged
from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.versions import StatSignature, lstat_or_none, stat_signature, unescape_path
from tianshu_tui.workspace.search.ignoring import ALWAYS_IGNORED, IgnoreRules, ignore_lines

MAX_SCANNED_ENTRIES = 2000
LONG_COMMAND_SECONDS = 3.0  # During a command this long, the user may well go back to their editor.
_MAX_SAVED_BY_HAND = 10

ChangeSource = Literal["command", "unsure"] | None  # None means the user or another session.
ScanResult = dict[str, StatSignature]


class CommandPeriod(Struct, dict=True):
    """The period in which a command ran."""

    command: Command
    start: float
    end: float = float("inf")

    def explains(self, path: str) -> bool:
        if os.path.basename(path) in self.command.text:
            return True
        if self.end - self.start > LONG_COMMAND_SECONDS:
            return False
        return self._predicted_paths is None or path.startswith(self._predicted_paths)

    @cached_property
    def _predicted_paths(self) -> tuple[str, ...] | None:
        from tianshu_tui.policy.shell.changed_paths import predict_changed_paths  # The shell parser is slow to import.

        return predict_changed_paths(self.command)


def scan_if_small(project: Path) -> ScanResult | None:
    """Stats every file, to detect changes without starting git. Returns None for a large project."""
    rules = top_ignore_rules(project)
    files: ScanResult = {}
    folders, seen = [""], 0
    while folders:
        prefix = folders.pop()
        try:
            with os.scandir(f"{project}/{prefix}") as entries:
                for entry in entries:
                    if (seen := seen + 1) > MAX_SCANNED_ENTRIES:
                        return None
                    if not entry.is_dir(follow_symlinks=False):
                        files[prefix + entry.name] = stat_signature(entry.stat(follow_symlinks=False))
                    elif not rules.is_ignored(prefix + entry.name, True):
                        folders.append(f"{prefix}{entry.name}/")
        except OSError:
            continue
    return files


def top_ignore_rules(project: Path) -> IgnoreRules:
    return IgnoreRules([*ALWAYS_IGNORED, *ignore_lines(project / ".gitignore")])


def attribute_by_time(path: str, since: float, periods: list[CommandPeriod]) -> ChangeSource:
    """Attributes a file that changed after `since` by comparing its ctime with when commands ran."""
    status = lstat_or_none(path)
    if status and is_newer(status, since):
        return "command" if _changed_during(status, periods) else None
    # For a deleted or moved file, only its folder's time is left, and later changes overwrite that.
    folders = filter(None, (lstat_or_none(str(folder)) for folder in Path(path).parents))
    if (folder := next((each for each in folders if is_newer(each, since)), None)) is None:
        return None
    if _changed_during(folder, periods):
        return "command"
    return "unsure" if any(period.start < folder.st_ctime for period in periods) else None


def split_off_unsure(found: FilesChanged, periods: list[CommandPeriod]) -> list[FilesChanged]:
    """Marks a few changed files as unsure if no command explains them: the user may have saved them meanwhile."""

    def is_doubtful(path: str) -> bool:
        status = lstat_or_none(path)
        during = [period for period in periods if status and _changed_during(status, [period])]
        return bool(during) and not any(period.explains(path) for period in during)

    doubtful = tuple(change for change in found.changes if is_doubtful(unescape_path(change.path)))
    if not 0 < len(doubtful) <= _MAX_SAVED_BY_HAND:
        return [found]
    sure = tuple(change for change in found.changes if change not in doubtful)
    return [FilesChanged("unsure", doubtful), *([FilesChanged(found.by, sure)] if sure else [])]


def may_be_moved_in(path: str, since: float, periods: list[CommandPeriod]) -> bool:
    """Whether the file is older than the last snapshot and was not copied or unpacked, so may be the only copy."""
    status, text = lstat_or_none(path), "\n".join(period.command.text for period in periods)
    is_copy = re.search(r"\b(cp|tar|unzip)\s", text) and not re.search(r"\bmv\s", text)
    return bool(status and status.st_mtime + timestamp_resolution(status) < since and not is_copy)


def is_newer(status: os.stat_result, moment: float) -> bool:
    return _changed_at(status) + timestamp_resolution(status) >= moment


def timestamp_resolution(status: os.stat_result) -> float:
    """Returns how many seconds a file's timestamps may lag behind the clock."""
    return 0.011 if status.st_ctime_ns % 10**9 else 2.0


def _changed_at(status: os.stat_result) -> float:
    # Programs can set a file's modification time, but not its ctime. On Windows that is when it was created.
    return max(status.st_ctime, status.st_mtime) if os.name == "nt" else status.st_ctime


def _changed_during(status: os.stat_result, periods: list[CommandPeriod]) -> bool:
    return any(is_newer(status, period.start) and _changed_at(status) <= period.end for period in periods)
