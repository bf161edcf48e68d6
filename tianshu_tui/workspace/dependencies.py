"""Lets a worktree use the project's installed dependencies, while importing the worktree's own code.

A dependency folder is mirrored with links. One link to the whole folder would not do, because an editable Python
install and a Node workspace point from there back to the project's own code.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

FOLDER_NAMES = (".venv", "venv", "node_modules")
# These folders hold links and files that may point to the project, so their entries are mirrored one by one.
_MIRRORED_INSIDE = re.compile(r"(.*/)?(\.bin|@[^/]+)|bin|lib|lib/python[^/]*(/site-packages)?")
_MAY_NAME_THE_PROJECT = re.compile(r"\.?bin/.*|pyvenv\.cfg|.*(\.pth|\.egg-link|/__editable__[^/]*\.py)")
_CACHE = re.compile(r"(.*/)?(__pycache__|\.[^/]*(cache|vite|tmp)[^/]*)")  # The worktree gets its own, writable ones.
_MAX_SCRIPT_BYTES = 1 << 20


def dependency_folders(project: Path, untracked_folders: Iterable[str]) -> list[str]:
    """Picks them from the folders that git does not track. A link is left out, since it could lead anywhere."""
    names = {*FOLDER_NAMES, *(name.rstrip("/") for name in untracked_folders)}
    folders = (project / name for name in sorted(names) if name.rpartition("/")[2] in FOLDER_NAMES)
    return [path.relative_to(project).as_posix() for path in folders if path.is_dir() and path.resolve() == path]


def mirror(project: Path, worktree: Path, name: str, seen_as: Path | None = None) -> None:
    """`seen_as` is the path at which commands find the worktree, if that is another."""
    own_path = re.compile(re.escape(os.fsencode(project)) + rb"(?![\w.-])")

    def repointed(text: bytes) -> bytes:
        return own_path.sub(lambda _: os.fsencode(seen_as or worktree), text)

    def mirror_entries(folder: str) -> None:
        (worktree / name / folder).mkdir(parents=True)
        for source in (project / name / folder).iterdir():
            entry = f"{folder}/{source.name}".removeprefix("/")
            copy = worktree / name / entry
            if entry == ".gitignore" or _CACHE.fullmatch(entry):
                continue
            if source.is_symlink():
                copy.symlink_to(os.fsdecode(repointed(os.fsencode(os.readlink(source)))))
            elif source.is_dir() and _MIRRORED_INSIDE.fullmatch(entry):
                mirror_entries(entry)
            elif _is_script(source, entry) and b"\0" not in (text := source.read_bytes()):
                copy.write_bytes(repointed(text))
                shutil.copymode(source, copy)
            else:
                copy.symlink_to(source)

    mirror_entries("")
    (worktree / name / ".gitignore").write_text("*\n")


def worktree_variables(project: Path, worktree: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that must differ in the worktree, such as those of an activated virtual environment."""
    own_path = re.compile(re.escape(str(project)) + r"(?![\w.-])")
    changed = {
        name: own_path.sub(lambda _: str(worktree), value)
        for name, value in variables.items()
        if name.endswith(("PATH", "VIRTUAL_ENV")) and own_path.search(value)
    }
    is_python = any((worktree / name).is_file() for name in ("pyproject.toml", "setup.py"))
    if is_python and not any((worktree / name / "pyvenv.cfg").is_file() for name in FOLDER_NAMES):
        # The environment is elsewhere, and may hold an editable install of the project. This comes before that.
        code = worktree / "src" if (worktree / "src").is_dir() else worktree
        earlier = changed.get("PYTHONPATH") or variables.get("PYTHONPATH")
        changed["PYTHONPATH"] = os.pathsep.join(filter(None, [str(code), earlier]))
    return changed


def _is_script(file: Path, entry: str) -> bool:
    return bool(_MAY_NAME_THE_PROJECT.fullmatch(entry)) and file.is_file() and file.stat().st_size < _MAX_SCRIPT_BYTES
