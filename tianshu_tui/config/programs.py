"""Finds the programs that Tianshu itself runs, outside the sandbox and with the user's rights.

PATH often leads into the project, as an active virtual environment's does, and a sandboxed command could leave a `git`
there. For the same reason a Python helper is started with `-I`, or it would import from the folder that it runs in.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

_writable: frozenset[Path] = frozenset()


def distrust_folders(folders: Iterable[Path]) -> None:
    """Marks folders that commands can write to, until Tianshu exits. Their links must be resolved."""
    global _writable
    home = Path.home().resolve()  # A folder that contains the home folder gets no sandbox, so its commands ask.
    _writable |= {folder for folder in folders if not home.is_relative_to(folder)}


def find_program(name: str) -> str | None:
    """Works like `shutil.which`, but skips any program that a sandboxed command could have written."""
    file = f"{name}.exe" if os.name == "nt" and not Path(name).suffix else name
    # With a folder in the name, Windows does not try the current one first.
    found = (shutil.which(os.path.join(folder, file)) for folder in _trusted_folders())
    return next((path for path in found if path and not _is_writable(Path(path))), None)


def find_untrusted_program(name: str) -> str | None:
    """Returns the program that PATH leads to, but only if a sandboxed command could have written it."""
    found = shutil.which(name)
    return found if found and _is_writable(Path(found).absolute()) else None


def trusted_environment() -> dict[str, str]:
    """Returns the environment without the writable folders in PATH, for a program that may start others."""
    # An empty PATH would mean the current folder.
    return {**os.environ, "PATH": os.pathsep.join(_trusted_folders()) or os.devnull}


def _trusted_folders() -> list[str]:
    folders = (os.environ.get("PATH") or os.defpath).split(os.pathsep)
    return [folder for folder in folders if os.path.isabs(folder) and not _is_writable(Path(folder))]


def _is_writable(path: Path) -> bool:
    """A path that only passes through a writable folder counts too, because a link there can be replaced."""
    places = (Path(os.path.realpath(place)) for place in (path, *path.parents))
    return any(not _writable.isdisjoint((place, *place.parents)) for place in places)
