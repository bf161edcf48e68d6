"""Tracks the files that file tools have written. It needs no git, and covers ignored and outside files too."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

from tianshu_tui.base.threads import map_in_threads
from tianshu_tui.protocol.entries import FileChange
from tianshu_tui.rewind.checkpoints.attribution import timestamp_resolution
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    NOT_KEPT,
    StatSignature,
    escape_path,
    lstat_or_none,
    read_content,
    stat_signature,
)


class WrittenFiles:
    def __init__(self, copies: CheckpointStore, versions: Mapping[str, str]) -> None:
        self.versions = dict(versions)
        self._copies = copies
        self._signatures: dict[str, StatSignature] = {}

    def refresh(self, paths: Iterable[str], *, durably: bool = False) -> list[FileChange]:
        """Stores a copy of each file, and returns the changes since the last call."""
        touched, changes = [], []
        for path in paths:
            status = lstat_or_none(path)
            if status and not durably and stat_signature(status) == self._signatures.get(path):
                continue
            self._signatures.pop(path, None)
            # Within one tick of the file system's clock, a second change would leave the same signature.
            if status and time.time() - status.st_ctime > timestamp_resolution(status):
                self._signatures[path] = stat_signature(status)
            touched.append(path)
        store_copy = partial(self._store_copy, durably=durably)
        versions = map_in_threads(store_copy, touched) if durably else map(store_copy, touched)
        for path, version in zip(touched, versions, strict=True):
            before, self.versions[path] = self.versions.get(path), version
            if before is not None and before != version:
                changes.append(FileChange(escape_path(path), before, version))
        return changes

    def _store_copy(self, path: str, durably: bool) -> str:
        """If the copy cannot be written, a later rewind reports that it is missing."""
        if (content := read_content(path)) is None:
            return ABSENT
        if content.mode != NOT_KEPT:
            with suppress(OSError):
                return f"{content.mode} {self._copies.write_blob(content.data, durably=durably)}"
        return content.version
