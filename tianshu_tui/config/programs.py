"""Finding a program that Tianshu runs on its own account, with the user's rights.

PATH often leads into the project, as an active virtual environment's does, and a sandboxed command could leave a `git`
there. For the same reason a Python helper is started with `-I`, or it would import from the folder that it runs in.
"""

import os
import shutil
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

_writable: frozenset[Path] = frozenset()


def distrust(folders: Iterable[Path]) -> None:
    """Names folders that commands can write to, with links resolved. They stay distrusted until Tianshu exits."""
    global _writable
    home = Path.home().resolve()  # Around the home folder there is no sandbox, so commands ask.
    _writable |= {folder for folder in folders if not home.is_relative_to(folder)}


def find_program(name: str) -> str | None:
    """As `shutil.which`, but never one that a sandboxed command could have written."""
    file = f"{name}.exe" if os.name == "nt" and not Path(name).suffix else name
    # With a folder in the name, Windows does not try the current one first.
    found = (shutil.which(os.path.join(folder, file)) for folder in _trusted(os.environ.get("PATH"), _writable))
    return next((path for path in found if path and not _is_writable(Path(path), _writable)), None)


def planted(name: str) -> str | None:
    """What a plain search of PATH finds, if a sandboxed command could have written that."""
    found = shutil.which(name)
    return found if found and _is_writable(Path(found).absolute(), _writable) else None


def trusted_environment() -> dict[str, str]:
    """For such a program, which may start others in turn."""
    # An empty PATH would mean the current folder.
    return {**os.environ, "PATH": os.pathsep.join(_trusted(os.environ.get("PATH"), _writable)) or os.devnull}


@lru_cache(maxsize=1)
def _trusted(path: str | None, writable: frozenset[Path]) -> list[str]:
    folders = (path or os.defpath).split(os.pathsep)
    return [folder for folder in folders if os.path.isabs(folder) and not _is_writable(Path(folder), writable)]


def _is_writable(path: Path, writable: frozenset[Path]) -> bool:
    """Also if the way there leads through such a folder, where a link can be replaced."""
    places = (Path(os.path.realpath(place)) for place in (path, *path.parents))
    return any(not writable.isdisjoint((place, *place.parents)) for place in places)
