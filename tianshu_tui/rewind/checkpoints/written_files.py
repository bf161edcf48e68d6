"""Keeps copies of the files that a file tool or a rewind writes. It needs no snapshot, and covers outside files too."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from tianshu_tui.base.threads import map_in_threads
from tianshu_tui.protocol.entries import FileChange, FilesChanged, OtherFilesChanged
from tianshu_tui.rewind.checkpoints.activity import mark
from tianshu_tui.rewind.checkpoints.change_detector import ChangeEntry
from tianshu_tui.rewind.checkpoints.folders import as_logged, folder_changes, folders_above, read_folders
from tianshu_tui.rewind.checkpoints.git_files import git_folder_of, read_current
from tianshu_tui.rewind.checkpoints.snapshots import Snapshots
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    MAX_FILE_BYTES,
    NOT_KEPT,
    SIZE,
    SMALL_FILE_BYTES,
    StatSignature,
    escape_path,
    file_status,
    id_of,
    stat_signature,
    whole_version,
)


class WrittenFiles:
    def __init__(self, copies: CheckpointStore, paths: set[str], snapshots: Snapshots) -> None:
        self.paths = paths  # Those that file tools have written.
        self._copies = copies
        self._snapshots = snapshots

    def changed_since_snapshot(self, path: str) -> bool:
        return _signature(path) != self._snapshots.scan.files.get(path)

    def marks(self, paths: Sequence[str]) -> dict[str, str]:
        return {path: mark(_signature(path)) for path in paths}

    def folders(self, paths: Sequence[str], more: Collection[str]) -> dict[str, str]:
        """Returns the versions of the folders that hold the files, other than git's."""
        return read_folders(folders_above(path for path in (*paths, *more) if not self._git_folder(path)) | {*more})

    def save(self, paths: Sequence[str], *, durably: bool = False) -> dict[str, str]:
        """Stores a copy of each file, and returns its version."""
        # Compressing a whole data folder would take long, and fill the store a second time.
        is_bulk = sum(signature[SIZE] for signature in map(_signature, paths) if signature) > MAX_FILE_BYTES
        store_copy = partial(self._store_copy, durably=durably, most=SMALL_FILE_BYTES if is_bulk else MAX_FILE_BYTES)
        return dict(zip(paths, map_in_threads(store_copy, paths) if durably else map(store_copy, paths), strict=True))

    def changes(
        self,
        before: Mapping[str, str],
        old_folders: Mapping[str, str],
        by: Literal["tool", "rewind", "unsure"],
        reverses: tuple[int, ...],
    ) -> list[ChangeEntry]:
        """Compares the files with what `save` and `folders` returned."""
        work: list[FileChange] = []
        others: dict[str, list[FileChange]] = {}
        for path, version in self.save(list(before)).items():
            if version != before[path]:
                folder = self._git_folder(path)
                is_other = by != "tool" and (
                    folder or (path not in self.paths and self._snapshots.scan.is_ignored(path))
                )
                change = FileChange(escape_path(path), before[path], version)
                (others.setdefault(escape_path(folder), []) if is_other else work).append(change)
        folders = as_logged(folder_changes(old_folders, read_folders(old_folders)))
        is_logged = work or (folders and by == "rewind")
        found: list[ChangeEntry] = [FilesChanged(by, tuple(work), reverses, folders=folders)] if is_logged else []
        if by != "tool":
            found += [OtherFilesChanged(by, tuple(changes), folder) for folder, changes in others.items()]
        return found

    def _git_folder(self, path: str) -> str:
        return git_folder_of(path, self._snapshots.outside_git)

    def _store_copy(self, path: str, durably: bool, most: int) -> str:
        """A file of over `most` bytes is kept whole. If no copy can be written, a later rewind reports that."""
        if (signature := _signature(path)) and signature[SIZE] > most:
            # Such a file is replaced and never written in place, so a link keeps it.
            if not self._copies.link_whole(path, id_of(version := whole_version(signature))):
                with suppress(OSError):
                    self._copies.copy_whole(path, id_of(version))
            return version
        if (content := read_current(path, self._git_folder(path))) is None:
            return ABSENT
        if content.mode != NOT_KEPT:
            with suppress(OSError):
                return f"{content.mode} {self._copies.write_blob(content.data, durably=durably)}"
        return content.version


def _signature(path: str) -> StatSignature | None:
    return stat_signature(status) if (status := file_status(path)) else None
