"""The files that file tools have written. They are followed without git, wherever they are, ignored or not."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

from tianshu_tui.base.threads import overlapping
from tianshu_tui.protocol.entries import FileChange
from tianshu_tui.rewind.checkpoints.blame import tick_of
from tianshu_tui.rewind.checkpoints.repository import Repository
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    NOT_KEPT,
    Stamp,
    content_of,
    stamp,
    status_of,
    to_log,
)


class Watchlist:
    def __init__(self, copies: Repository, versions: Mapping[str, str]) -> None:
        self.versions = dict(versions)
        self._copies = copies
        self._stamps: dict[str, Stamp] = {}

    def look(self, paths: Iterable[str], *, durably: bool = False) -> list[FileChange]:
        """Keeps a copy of each file, and returns how they differ from the last look."""
        touched, changes = [], []
        for path in paths:
            status = status_of(path)
            if status and not durably and stamp(status) == self._stamps.get(path):
                continue
            self._stamps.pop(path, None)
            # Within one tick of the file system's clock, a second change would leave the same stamp.
            if status and time.time() - status.st_ctime > tick_of(status):
                self._stamps[path] = stamp(status)
            touched.append(path)
        keep = partial(self._keep, durably=durably)
        for path, version in zip(touched, overlapping(keep, touched) if durably else map(keep, touched), strict=True):
            before, self.versions[path] = self.versions.get(path), version
            if before is not None and before != version:
                changes.append(FileChange(to_log(path), before, version))
        return changes

    def _keep(self, path: str, durably: bool) -> str:
        """A copy that finds no room is missed, and named, when somebody wants to go back."""
        if (content := content_of(path)) is None:
            return ABSENT
        if content.mode != NOT_KEPT:
            with suppress(OSError):
                return f"{content.mode} {self._copies.keep(content.data, durably=durably)}"
        return content.version
