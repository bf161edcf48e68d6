"""Asks a repository which files it tracks, and which of them it holds byte for byte, so that they need no copy."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.git_launcher import isolated, without_hooks
from tianshu_tui.rewind.checkpoints.git_files import git_folders
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import CHANGED, lstat_or_none, stat_signature
from tianshu_tui.workspace.git.formats import join_lines, split_names
from tianshu_tui.workspace.search.ignoring import ignore_lines

_FILTER = re.compile(r"\s(filter|working-tree-encoding)=")

CleanBlob = tuple[str, str, int]  # A file's path, its blob and the blob's size. One in doubt matches no file.


class GitIndex:
    """A work tree's index as it was at one moment. It is read on first use, and never changed."""

    def __init__(self, root: str, store: CheckpointStore) -> None:
        self.root = root
        self._store = store
        own, self._shared = git_folders(Path(root))
        self.file = str(own / "index")
        self._signature = self._stat()

    @property
    def is_current(self) -> bool:
        return self._signature == self._stat()

    def tracks(self, path: str, *, is_folder: bool) -> bool:
        name = os.fsencode(path[len(self.root) + 1 :].replace(os.sep, "/") + "/" * is_folder)
        at = bisect_left(self._entries, name, key=_name_in)  # Git sorts its index by the bytes of the names.
        found = map(_name_in, self._entries[at : at + 1])
        return any(each.startswith(name) if is_folder else each == name for each in found)

    def clean_blobs(self) -> Iterable[CleanBlob]:
        """Lists the files that git finds unchanged, for one pass. The store must have the objects."""
        if not self._entries:
            return ()
        blobs = [entry[9:49] for entry in self._entries]
        with ThreadPoolExecutor(1) as executor:
            listing = executor.submit(self._changed_names)
            sizes = self._store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=join_lines(blobs))
            doubtful = {*listing.result(), *self._filtered_names()}
        # Other letters than H mark conflicts, and files that git has been told not to look at.
        top = self.root + os.sep
        paths = [
            top + name if entry[0] == "H" and (name := entry[52:]) not in doubtful else "" for entry in self._entries
        ]
        paths = paths if os.sep == "/" else [path.replace("/", os.sep) for path in paths]
        return zip(paths, blobs, [int(size) if size.isdigit() else -1 for size in sizes.splitlines()], strict=False)

    @cached_property
    def _entries(self) -> list[str]:
        """Each reads as "H 100644 BLOB 0", a tab and the name."""
        try:
            return os.fsdecode(self._git("ls-files", "-v", "--stage", "-z")).split("\0")[:-1] if self._signature else []
        except OSError:
            return []

    def _changed_names(self) -> list[str]:
        """The store's settings apply, so nothing that the repository's own config names can run."""
        # A scan runs beside it and takes longer, so git's threads would only take the cores from that.
        args = ("-c", "core.preloadIndex=false", "diff-files", "--ignore-submodules", "--name-only", "-z")
        launch = isolated(self._store.folder, Path(self.root), args)
        launch = replace(launch, environment={**launch.environment, "GIT_INDEX_FILE": self.file})
        return split_names(self._store.run(launch))

    def _filtered_names(self) -> list[str]:
        """Lists the files that go through a filter, which may leave their size unchanged. This runs no filter."""
        names = [entry[52:] for entry in self._entries if entry.endswith(".gitattributes")]
        rules = [*(Path(self.root, name) for name in (*names, ".gitattributes")), self._shared / "info/attributes"]
        if not any(_FILTER.search(line) for path in rules for line in ignore_lines(path)):
            return []
        args = ("check-attr", "-z", "--stdin", "filter", "working-tree-encoding")
        fields = os.fsdecode(self._git(*args, stdin=join_lines([entry[52:] for entry in self._entries], "\0"))).split(
            "\0"
        )
        return [name for name, value in zip(fields[::3], fields[2::3], strict=False) if value != "unspecified"]

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return self._store.run(without_hooks(Path(self.root), args), stdin)

    def _stat(self) -> object:
        """The ctime is left out, as a checkpoint's hard link changes it. Git replaces its index as a whole."""
        return (status := lstat_or_none(self.file)) and stat_signature(status)[:CHANGED]


def _name_in(entry: str) -> bytes:
    return os.fsencode(entry.partition("\t")[2])


def index_entries(data: bytes, store: CheckpointStore) -> frozenset[str] | None:
    """Lists what an index file stages, without the times that any `git status` rewrites. None if git cannot read it."""
    file = store.folder / f"index-{os.urandom(6).hex()}"
    launch = isolated(store.folder, None, ("ls-files", "--stage", "-z"))
    try:
        store.create()
        file.touch(0o600)
        file.write_bytes(data)
        launch = replace(launch, environment={**launch.environment, "GIT_INDEX_FILE": str(file)})
        return frozenset(split_names(store.run(launch)))
    except OSError:
        return None
    finally:
        file.unlink(missing_ok=True)
