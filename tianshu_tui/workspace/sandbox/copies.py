"""Git's copies of the secrets that are staged or stashed. Each is a file of its own until git packs it."""

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.git_launcher import without_hooks
from tianshu_tui.workspace.sandbox.layout import is_within
from tianshu_tui.workspace.sandbox.repositories import Repository, read_small
from tianshu_tui.workspace.sandbox.survey import DEPENDENCIES, is_public_text

_PATIENCE_SECONDS = 10
_INDEXED = re.compile(r" (\w{40,64}) \d\t([^\0]*)\0")
_ADDED = re.compile(r" (\w{40,64}) A\0([^\0]*)\0")
_RAW = ("--no-walk", "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--format=")
_RECENT = ("--max-count=200", "--missing=allow-any", "--ignore-missing", "--branches", "--remotes", "HEAD", "--")


class GitsCopies:
    def __init__(self) -> None:
        self.hidden: dict[str, str] = {}  # With each one's secret. For good, so that unstaging uncovers nothing.
        self._judged: set[str] = set()
        self._asked_at: dict[Path, tuple[object, object]] = {}

    def refresh(self, repository: Repository, secrets: Sequence[str], boundary: Boundary) -> None:
        """Git is asked only after its index or its stash has changed."""
        if not (folders := repository.folders()):
            return
        (common, own), top = folders, repository.top
        names = [f":(literal){os.path.relpath(path, top)}" for path in secrets if is_within(path, [top])]
        index = names, _stamp(own / "index")
        stash = _stamp(common / "logs/refs/stash") or _stamp(common / "reftable/tables.list")
        old_index, old_stash = self._asked_at.get(top, (None, None))
        with suppress(OSError):  # It is asked again before the next command.
            found = _INDEXED.findall(_git(top, "ls-files", "-sz", "--", *names)) if names and index != old_index else []
            found += _stashed(top, boundary) if stash != old_stash else []
            copies = {f"{common}/objects/{blob[:2]}/{blob[2:]}": (blob, f"{top}/{name}") for blob, name in found}
            new = {copy: each for copy, each in copies.items() if copy not in self._judged and os.path.isfile(copy)}
            plain = _held_anyway(top, boundary, {blob for blob, _ in new.values()}) if new else set()
            for copy, (blob, secret) in new.items():
                if blob not in plain and (text := _text(copy)) and not is_public_text(secret, text):
                    self.hidden[copy] = secret
            self._judged.update(new)
            self._asked_at[top] = index, stash


def _stashed(top: Path, boundary: Boundary) -> list[tuple[str, str]]:
    """A stash is up to three commits: of the files, of the index, and of what was untracked."""
    stashes = _git(top, "rev-list", "--walk-reflogs", "refs/stash", "--").split()
    commits = [f"{stash}^{parent}" for stash in stashes for parent in (0, 2, 3)]
    added = _ADDED.findall(_git(top, "log", "--ignore-missing", *_RAW, *commits, "--")) if commits else []
    return [
        (blob, name)
        for blob, name in added
        if DEPENDENCIES.isdisjoint(name.split("/")) and boundary.is_secret(top / name)
    ]


def _held_anyway(top: Path, boundary: Boundary, blobs: set[str]) -> set[str]:
    """Equal content is stored once, so a `.env` may share its copy with `.env.example`, which git needs."""
    indexed = _INDEXED.findall(_git(top, "ls-files", "-sz"))
    plain = {blob for blob, name in indexed if blob in blobs and not boundary.is_secret(top / name)}
    return plain | blobs.intersection(_git(top, "rev-list", "--objects", "--no-object-names", *_RECENT).split())


def _git(top: Path, *words: str) -> str:
    return os.fsdecode(without_hooks(top, words).run_blocking(_PATIENCE_SECONDS).output)


def _text(copy: str) -> str:
    with suppress(zlib.error):
        return os.fsdecode(zlib.decompressobj().decompress(os.fsencode(read_small(copy)), 1 << 20).partition(b"\0")[2])
    return ""


def _stamp(file: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None
