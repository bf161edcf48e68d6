"""An installed version: a virtual environment in a folder of its own, which never changes or moves.

The `tianshu` command points to one version, so replacing the command is all that a switch takes. A running process
refers to its own folder, never to the command, so it keeps importing from the version that it started with.
"""

import filecmp
import json
import os
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 1
RECORD_FILE = "installation.json"  # The previous version writes it and both read it, so keys may only be added.
IN_USE = "in-use"  # Each running process of a version holds a lock on this file.


class Installation(NamedTuple):
    folder: Path
    command: Path
    version: str
    url: str
    key: str  # The pinned public key, which must have signed every update.
    uv: str | None  # Remembered, because a service's PATH may lack it.

    @classmethod
    def at(cls, folder: Path) -> "Installation | None":
        """Returns None for a folder that the installer did not make, or did not finish."""
        try:
            record = json.loads((folder / RECORD_FILE).read_bytes())
            return cls(folder, Path(record["command"]), record["version"], record["url"], record["key"], record["uv"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError):
            return None

    def save(self) -> None:
        record = {**self._asdict(), "format": FORMAT_VERSION, "command": str(self.command)}
        del record["folder"]
        (self.folder / RECORD_FILE).write_text(json.dumps(record, indent=2))

    def program(self, name: str = "tianshu") -> Path:
        return self.folder / ("Scripts" if os.name == "nt" else "bin") / executable(name)

    @property
    def is_current(self) -> bool:
        """Compares contents. An entry script contains its own folder's name, so no two are equal."""
        try:
            return filecmp.cmp(self.command, self.program(), shallow=False)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def make_current(self) -> None:
        self.command.parent.mkdir(parents=True, exist_ok=True)
        staged = self.command.with_name(f".tianshu-{self.folder.name}")
        if sys.platform == "win32":  # Links need a privilege there, and a running program can only be renamed.
            shutil.copy(self.program(), staged)
            for replaced in self.command.parent.glob(".tianshu-*.old"):
                with suppress(OSError):
                    replaced.unlink()
            with suppress(FileNotFoundError):
                self.command.replace(f"{staged}.old")
        else:
            staged.symlink_to(self.program())
        staged.replace(self.command)


def running() -> Installation | None:
    """Returns this process's installation, or None in a source checkout or a package manager's install."""
    return Installation.at(Path(sys.prefix))


def current(versions: Path, command: Path) -> Installation | None:
    found = (Installation.at(folder) for folder in versions.glob("*"))
    return next((each for each in found if each and each.command == command and each.is_current), None)


def stable_command() -> list[str]:
    """Returns a command that starts Tianshu even after an update has removed this version."""
    return [str(own.command)] if (own := running()) else [sys.executable, "-I", "-m", "tianshu_tui"]


def executable(name: str) -> str:
    return f"{name}.exe" if os.name == "nt" else name


def prune(versions: Path) -> None:
    """Removes the versions that are neither current nor running, and the remains of interrupted updates."""
    for folder in versions.iterdir():
        if not _is_current(folder):
            with suppress(OSError), ExitStack() as held:
                _lock_exclusively(folder, held)
                if not _is_current(folder):  # Its installation may have finished since the first check.
                    shutil.rmtree(folder)


def _is_current(folder: Path) -> bool:
    return bool((found := Installation.at(folder)) and found.is_current)


def _lock_exclusively(folder: Path, held: ExitStack) -> None:
    """Raises `OSError` while a process holds the version."""
    if sys.platform == "win32":
        (folder / IN_USE).unlink(missing_ok=True)
    else:
        import fcntl

        fcntl.flock(held.enter_context((folder / IN_USE).open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
