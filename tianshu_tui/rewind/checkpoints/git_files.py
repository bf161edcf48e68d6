"""What each file in a git folder is. A ref counts as a file of its own, whether it is loose or packed."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tianshu_tui.base.atomic_write import write_atomically
from tianshu_tui.base.values import Value
from tianshu_tui.rewind.checkpoints.versions import FileContent, lstat_or_none, read_content, stat_signature

REF_MODE = "0644"
_FOLDERS = "objects|refs|logs|hooks|info|lfs|rebase-merge|rebase-apply|sequencer|reftable|rr-cache"
_NAME = re.compile(rf"((?:modules/.+?/)?)((?:worktrees/[^/]+/)?)((?:{_FOLDERS})/.+|[^/]+)", re.DOTALL)
_OBJECT = re.compile(r"(?:lfs/)?objects/([0-9a-f]{2}/[0-9a-f/]+|pack/(?:pack|loose)-\w+\.\w+)")
# Locks and caches mean nothing later, and a `commondir` that a command wrote would redirect git's config.
_TRANSIENT = re.compile(r".*\.lock|objects/(?!info/alternates).*|lfs/.*|gc\.\w+|FETCH_HEAD|\w+_EDITMSG|commondir")


class GitFile(Value):
    common: str  # The repository's or the submodule's git folder.
    own: str  # The work tree's git folder, which differs in a linked worktree.
    name: str  # Relative to `own`.

    @classmethod
    def of(cls, path: str, folder: str) -> "GitFile":
        relative = path[len(folder) + 1 :].replace(os.sep, "/")
        module, worktree, name = match.groups() if (match := _NAME.fullmatch(relative)) else ("", "", relative)
        return cls(os.path.normpath(f"{folder}/{module}"), os.path.normpath(f"{folder}/{module}{worktree}"), name)

    @property
    def object_name(self) -> str:
        """Its path below `objects`, if it is an object or a pack. Git never changes those."""
        return match[1] if (match := _OBJECT.fullmatch(self.name)) else ""

    @property
    def is_transient(self) -> bool:
        is_pointer = self.name == "commondir" and self.own != self.common
        return bool(_TRANSIENT.fullmatch(self.name)) and not (self.object_name or is_pointer)

    @property
    def is_ref(self) -> bool:
        return self.name.startswith("refs/")


def git_folder_of(path: str, outside: Iterable[str]) -> str:
    """Returns the git folder that holds the path, or "". `outside` lists those that may have another name."""
    if folder := next((folder for folder in outside if path.startswith(folder + os.sep)), ""):
        return folder
    above, found, _ = path.partition(f"{os.sep}.git{os.sep}")
    return os.path.join(above, ".git") if found else ""


def git_folders(project: Path) -> tuple[Path, Path]:
    """Returns the work tree's own git folder and the one shared with other work trees. They may not exist."""
    own = shared = project / ".git"
    with suppress(OSError, ValueError):
        if own.is_file():
            own = shared = (project / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()).resolve()
        if own.parent.name == "worktrees":
            shared = own.parent.parent
    return own, shared


def parse_packed(data: bytes) -> dict[str, bytes]:
    """Returns what each packed ref would hold as a loose file."""
    return {os.fsdecode(name): value + b"\n" for value, name in re.findall(rb"(?m)^([0-9a-f]+) (refs/.+)$", data)}


def read_current(path: str, git_folder: str) -> FileContent | None:
    content = read_content(path)
    if not git_folder or not (file := GitFile.of(path, git_folder)).is_ref:
        return content
    data = content.data if content else _packed(file).get(file.name)
    return None if data is None else FileContent(REF_MODE, data)


def remove_packed(file: GitFile) -> None:
    if file.is_ref and file.name in _packed(file):
        packed = Path(file.own, "packed-refs")
        line = rb"(?m)^[0-9a-f]+ %s\n(\^.*\n)?" % re.escape(os.fsencode(file.name))
        write_atomically(packed, re.sub(line, b"", packed.read_bytes()))


def _packed(file: GitFile) -> dict[str, bytes]:
    status = lstat_or_none(path := os.path.join(file.own, "packed-refs"))
    return _read_packed(path, stat_signature(status)) if status and os.path.isfile(path) else {}


@lru_cache(maxsize=4)
def _read_packed(path: str, _signature: object) -> dict[str, bytes]:
    return parse_packed(Path(path).read_bytes())
