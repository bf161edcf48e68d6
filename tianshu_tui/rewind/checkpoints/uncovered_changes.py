"""Detects a command's changes that snapshots do not cover, so that a rewind can list what it cannot restore."""

import os
import stat
from collections.abc import Iterable

from tianshu_tui.rewind.checkpoints.versions import lstat_or_none, stat_signature


class UncoveredChanges:
    """Create it just before the command starts, to record the state to compare with. It reads the disk."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._before = {path: status for path in paths if (status := lstat_or_none(path))}

    def changed(self, left_out: Iterable[str]) -> list[str]:
        """Returns the changed files, and the folders that are gone. One may have moved to a place in `left_out`."""
        found = []
        for path, before in self._before.items():
            status = lstat_or_none(path)
            if stat.S_ISDIR(before.st_mode) and not status:
                places = (each for each in left_out if (now := lstat_or_none(each)) and os.path.samestat(before, now))
                found.append(f"{path}/ (now {place}/)" if (place := next(places, "")) else f"{path}/")
            elif stat.S_ISREG(before.st_mode) and (not status or stat_signature(status) != stat_signature(before)):
                found.append(path)
        return sorted(found)
