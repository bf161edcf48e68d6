"""Finds the git objects that hold staged or stashed secrets. Each is a file that can be hidden until git packs it."""

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary, is_within
from tianshu_tui.policy.git_launcher import without_hooks
from tianshu_tui.workspace.sandbox.repositories import SandboxedRepo, read_small
from tianshu_tui.workspace.sandbox.secret_scanner import DEPENDENCIES, is_public_text

_TIMEOUT_SECONDS = 10
_INDEXED = re.compile(r" (\w{40,64}) \d\t([^\0]*)\0")
_ADDED = re.compile(r" (\w{40,64}) A\0([^\0]*)\0")
_RAW = ("--no-walk", "--first-parent", "-m", "--root", "--raw", "-z", "--no-abbrev", "--no-renames", "--format=")
_RECENT = ("--max-count=200", "--missing=allow-any", "--ignore-missing", "--branches", "--remotes", "HEAD", "--")


class GitSecrets:
    def __init__(self) -> None:
        self.hidden: dict[str, str] = {}  # Maps an object to its secret file. It stays hidden after unstaging.
        self._checked: set[str] = set()
        self._versions: dict[Path, tuple[object, object]] = {}

    def refresh(self, repository: SandboxedRepo, secrets: Sequence[str], boundary: Boundary) -> None:
        """This runs git only when its index or its stash has changed."""
        if not (folders := repository.folders()):
            return
        (common, own), root = folders, repository.root
        names = [f":(literal){os.path.relpath(path, root)}" for path in secrets if is_within(path, [root])]
        index = names, _file_version(own / "index")
        stash = _file_version(common / "logs/refs/stash") or _file_version(common / "reftable/tables.list")
        old_index, old_stash = self._versions.get(root, (None, None))
        with suppress(OSError):  # The next command tries again.
            changed = names and index != old_index
            found = _INDEXED.findall(_git(root, "ls-files", "-sz", "--", *names)) if changed else []
            found += _stashed_secrets(root, boundary) if stash != old_stash else []
            copies = {f"{common}/objects/{blob[:2]}/{blob[2:]}": (blob, f"{root}/{name}") for blob, name in found}
            new = {copy: each for copy, each in copies.items() if copy not in self._checked and os.path.isfile(copy)}
            shared = _shared_blobs(root, boundary, {blob for blob, _ in new.values()}) if new else set()
            for copy, (blob, secret) in new.items():
                if blob not in shared and (text := _read_blob(copy)) and not is_public_text(secret, text):
                    self.hidden[copy] = secret
            self._checked.update(new)
            self._versions[root] = index, stash


def _stashed_secrets(root: Path, boundary: Boundary) -> list[tuple[str, str]]:
    """A stash is up to three commits: of the files, of the index, and of what was untracked."""
    stashes = _git(root, "rev-list", "--walk-reflogs", "refs/stash", "--").split()
    commits = [f"{stash}^{parent}" for stash in stashes for parent in (0, 2, 3)]
    added = _ADDED.findall(_git(root, "log", "--ignore-missing", *_RAW, *commits, "--")) if commits else []
    return [
        (blob, name)
        for blob, name in added
        if DEPENDENCIES.isdisjoint(name.split("/")) and boundary.is_secret(root / name)
    ]


def _shared_blobs(root: Path, boundary: Boundary, blobs: set[str]) -> set[str]:
    """Finds the blobs that git needs for other files: a `.env` may share its blob with `.env.example`."""
    indexed = _INDEXED.findall(_git(root, "ls-files", "-sz"))
    shared = {blob for blob, name in indexed if blob in blobs and not boundary.is_secret(root / name)}
    return shared | blobs.intersection(_git(root, "rev-list", "--objects", "--no-object-names", *_RECENT).split())


def _git(root: Path, *words: str) -> str:
    return os.fsdecode(without_hooks(root, words).run_blocking(_TIMEOUT_SECONDS).output)


def _read_blob(copy: str) -> str:
    with suppress(zlib.error):
        return os.fsdecode(zlib.decompressobj().decompress(os.fsencode(read_small(copy)), 1 << 20).partition(b"\0")[2])
    return ""


def _file_version(file: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None
