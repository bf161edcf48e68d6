"""A private git folder that stores file contents for checkpoints."""

import hashlib
import os
import shutil
import subprocess
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_atomically
from tianshu_tui.config.programs import find_program
from tianshu_tui.policy.git_launcher import isolated
from tianshu_tui.workspace.git.formats import join_lines

TIMEOUT_SECONDS = 30
_SKELETON = {
    "config": "[core]\nsharedRepository = 0600\ncompression = 1\n"
    + ("fileMode = false\nlongPaths = true\n" if os.name == "nt" else ""),
    "info/attributes": "* -text -eol -ident -filter -working-tree-encoding\n",
    "HEAD": "ref: refs/heads/unused\n",
}


class StoreGitError(OSError):
    pass


class CheckpointStore:
    def __init__(self, folder: Path, work_tree: Path | None = None) -> None:
        self.folder = folder
        self.stopped = False
        self.added = 0  # Bytes written since `record_growth` last ran.
        self._work_tree = work_tree
        self._running: set[subprocess.Popen[bytes]] = set()

    @cached_property
    def program(self) -> str | None:
        return find_program("git")

    def create(self) -> None:
        """Creates the folder, or repairs the files that a system crash has left empty."""
        with suppress(FileNotFoundError):
            if all((self.folder / name).read_bytes() == _SKELETON[name].encode() for name in ("HEAD", "config")):
                return
        for name in ("objects/pack", "refs", "info"):
            make_private_folder(self.folder / name)
        for name, text in _SKELETON.items():
            write_unsynced(self.folder / name, text.encode())

    def git(self, *arguments: str, stdin: bytes = b"", seconds: float = TIMEOUT_SECONDS) -> bytes:
        """Raises `StoreGitError`, or `TimeoutError`."""
        if not self.program or self.stopped:
            raise StoreGitError("git was stopped" if self.program else "git is not installed")
        result = isolated(self.folder, self._work_tree, arguments).run_blocking(seconds, stdin, self._track)
        # check-ignore answers "none of them" with 1.
        if result.status not in (0, int(arguments[0] == "check-ignore")):
            raise StoreGitError(result.stderr.rpartition("\n")[2] or "git was killed")
        return result.output

    def stop(self) -> None:
        """Kills the running git processes and refuses new ones. Any thread may call it."""
        self.stopped = True
        for process in list(self._running):
            process.kill()

    def write_blob(self, data: bytes, *, durably: bool = False) -> str:
        """Stores a blob as git would, but without needing git. Returns its id."""
        path = self._loose(blob := blob_id(data))
        if not self.has_loose(blob):
            self.create()
            make_private_folder(path.parent)
            packed = zlib.compress(b"blob %d\0%s" % (len(data), data), 1)
            write_unsynced(path, packed)
            self.added += len(packed)
            os.utime(self.folder)  # Eviction goes by this time, oldest first.
        if durably:
            with open(path, "r+b", 0) as file:
                os.fsync(file.fileno())
        return blob

    def read_blobs(self, blobs: Collection[str]) -> dict[str, bytes]:
        """Leaves out the blobs that are missing or damaged."""
        found = {}
        for blob in blobs:
            with suppress(OSError, zlib.error):
                found[blob] = zlib.decompress(self._loose(blob).read_bytes()).partition(b"\0")[2]
        if (packed := [blob for blob in blobs if blob not in found]) and self.folder.exists():
            with suppress(OSError):
                self.create()
                answers = BytesIO(self.git("cat-file", "--batch", stdin=join_lines(packed)))
                for blob in packed:
                    if (size := answers.readline().split()[-1]).isdigit():
                        found[blob] = answers.read(int(size) + 1)[:-1]
        return {blob: data for blob, data in found.items() if blob_id(data) == blob}

    def copy_to(self, other: "CheckpointStore", blobs: Collection[str]) -> None:
        if blobs:
            other.create()
            base = other.folder / "objects/pack/pack"
            name = self.git("pack-objects", "-q", "--window=0", str(base), stdin=join_lines(blobs)).decode().strip()
            other.added += os.path.getsize(f"{base}-{name}.pack")
            os.utime(other.folder)

    def has_loose(self, blob: str) -> bool:
        """A blob that a system crash has truncated fails zlib's checksum, and counts as missing."""
        try:
            return bool(zlib.decompress(self._loose(blob).read_bytes()))
        except (OSError, zlib.error):
            return False

    def _track(self, process: subprocess.Popen[bytes]) -> None:
        self._running.add(process)
        self._running.difference_update([other for other in list(self._running) if other.returncode is not None])
        if self.stopped:  # It was stopped while the process started.
            process.kill()

    def _loose(self, blob: str) -> Path:
        return self.folder / "objects" / blob[:2] / blob[2:]


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def write_unsynced(path: Path, data: bytes) -> None:
    write_atomically(path, data, PRIVATE_FILE, durably=False)


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination)
    except FileExistsError:
        pass
    except OSError:
        shutil.copyfile(source, destination)
        os.chmod(destination, PRIVATE_FILE)
