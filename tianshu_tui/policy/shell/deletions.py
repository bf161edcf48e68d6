"""Decides whether a deletion could discard work. What git holds, or a tool makes again, is not work."""

import os
import re
from pathlib import Path

from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.programs import BUILD_FOLDERS, DEPENDENCY_FOLDERS

_SET_TO_TEMP = re.compile(r"""\b(\w+)=["']?(?:(?:\$\(|`)mktemp\b|/tmp/|\$\{?TMPDIR\b)""")
_TEMP_WITH_PID = re.compile(r"""(?<=[\s"])/tmp/[\w.-]*\$\$""")
_REMOVAL = re.compile(r"\brm\s[^;&|\n]*")


def is_build_output(path: Path) -> bool:
    """Whether it is an ignored folder that a tool makes again."""
    if not _has_build_name(path.name):
        return False
    # Git does not call a folder ignored while it tracks a file in it.
    ignored = disk.run_listing(["git", "check-ignore", "--", f"{path}/"], _existing_parent(path))
    return bool(ignored) and _tracked_files(path) == []


def holds_work(path: Path, roots: tuple[Path, ...]) -> bool:
    """Whether the folder holds anything that neither git nor a tool can bring back."""
    if not os.path.isdir(path):
        return False
    root = next((root for root in roots if root in path.parents), None)
    if root is None or disk.exists(path / ".git"):
        return True
    for folder in (each for each in (path, *path.parents) if root in each.parents):
        if (folder.name in DEPENDENCY_FOLDERS and not _tracked_files(folder)) or is_build_output(folder):
            return False
    words = ["git", "status", "--porcelain", "-z", "--ignored=matching", "--", f":(literal){path.name}"]
    lines = disk.run_listing(words, path.parent)
    return lines is None or not all(line.startswith("!! ") and _has_build_name(Path(line[3:]).name) for line in lines)


def removes_only_own_temp(text: str) -> bool:
    """Whether each variable that `rm` gets is one that the command has set to a temporary file or folder."""
    own = {"TMPDIR", *_SET_TO_TEMP.findall(text)}
    text = _TEMP_WITH_PID.sub("$TMPDIR/", text)
    used = [name for removal in _REMOVAL.findall(text) for name in re.findall(r"(?:\$\{?|`)(\w*)", removal)]
    return bool(used) and own.issuperset(used) and not re.search(r"\bxargs\b|\s-exec", text)


def _has_build_name(name: str) -> bool:
    return name in BUILD_FOLDERS or name.endswith(".egg-info")


def _tracked_files(folder: Path) -> list[str] | None:
    return disk.run_listing(["git", "ls-files", "-z", "--", f":(literal){folder}"], _existing_parent(folder))


def _existing_parent(path: Path) -> Path:
    return next(filter(disk.is_folder, path.parents), path)
