"""A private git folder that stores file contents for checkpoints: blobs, and beside them files that are kept whole.

`files` holds copies, which never change. `links` holds hard links to the project's files, which may.
"""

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

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_atomically, write_temp_file
from tianshu_tui.config.programs import find_program
from tianshu_tui.policy.git_launcher import GitLaunch, isolated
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
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stopped = False
        self.added = 0  # Bytes written since `record_growth` last ran.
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

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self.run(isolated(self.folder, None, arguments), stdin)

    def run(self, launch: GitLaunch, stdin: bytes = b"") -> bytes:
        """Runs git so that `stop` ends it. Raises `StoreGitError`, or `TimeoutError`."""
        if not self.program or self.stopped:
            raise StoreGitError("git was stopped" if self.program else "git is not installed")
        if (result := launch.run_blocking(TIMEOUT_SECONDS, stdin, self._track)).status:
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

    def copy_to(self, other: "CheckpointStore", blobs: Collection[str], whole: Collection[str]) -> None:
        """Shares these contents with another store. A whole file that this one lacks is left out."""
        if not (blobs or whole):
            return
        other.create()
        packed = []
        for blob in blobs:
            if not other.has_loose(blob):
                other._loose(blob).unlink(missing_ok=True)
                if not other.link_object(str(self._loose(blob)), f"{blob[:2]}/{blob[2:]}"):
                    packed.append(blob)
        if packed:
            base = other.folder / "objects/pack/pack"
            name = self.git("pack-objects", "-q", "--window=0", str(base), stdin=join_lines(packed)).decode().strip()
            other.added += os.path.getsize(f"{base}-{name}.pack")
        for name in whole:
            # The copier may replace a link by a copy at any moment.
            if not other.has_copy(name) and any(self._share(other, kind, name) for kind in ("files", "links", "files")):
                other.added += int(name.partition("-")[0])
        os.utime(other.folder)

    def link_object(self, path: str, name: str) -> bool:
        return _link(path, f"{self.folder}/objects/{name}")

    def copy_object(self, path: str, name: str) -> None:
        _copy(path, self.folder / "objects" / name)
        self.added += os.path.getsize(path)

    def link_whole(self, path: str, name: str) -> bool:
        return _link(path, f"{self.folder}/links/{name}")

    def copy_whole(self, path: str, name: str) -> None:
        """Raises `OSError`, also if the file is no longer the one that the name stands for."""
        if not self.has_copy(name):
            link = self.folder / "links" / name
            _copy(str(link) if link.exists() else path, copy := self.folder / "files" / name, name)
            self.added += copy.stat().st_size
            link.unlink(missing_ok=True)

    def has_copy(self, name: str) -> bool:
        return _is_intact(f"{self.folder}/files/{name}", name)

    def find_whole(self, name: str) -> Path | None:
        """A file that a session got as a link may have been copied into the project's snapshots since."""
        places = (self.folder / "files", self.folder.with_name("snapshots") / "files", self.folder / "links")
        return next((path for place in places if _is_intact(path := place / name, name)), None)

    def _share(self, other: "CheckpointStore", kind: str, name: str) -> bool:
        return _link(f"{self.folder}/{kind}/{name}", f"{other.folder}/{kind}/{name}")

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


def _link(source: str, destination: str) -> bool:
    for _ in range(2):
        try:
            os.link(source, destination)
        except FileExistsError:
            pass
        except FileNotFoundError:
            if not os.path.exists(source):
                break
            make_private_folder(Path(destination).parent)
            continue
        except OSError:
            break
        return True
    return False


def _copy(source: str, destination: Path, name: str = "") -> None:
    """The copy has the original's time, which is part of its name."""
    make_private_folder(destination.parent)
    staged = write_temp_file(destination, b"", PRIVATE_FILE, durably=False)
    try:
        shutil.copyfile(source, staged)
        if name and not _is_intact(source, name):
            raise OSError(f"{source} changed while it was copied")
        status = os.stat(source)
        os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
        os.replace(staged, destination)
    finally:
        staged.unlink(missing_ok=True)


def _is_intact(path: str | Path, name: str) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return False
    return name.startswith(f"{status.st_size}-{status.st_mtime_ns}-")
