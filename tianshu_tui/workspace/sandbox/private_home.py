"""The home folder as commands see it on Linux: they read the real settings and caches, and write to the project's own.

Its top level is a private folder. Each real folder of settings or tools is mounted in it through an overlay, which
sends writes to a private layer. So any tool's cache works, and nothing outside the sandbox ever reads what it wrote.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary, below
from tianshu_tui.policy.disk import scan_folder
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.storage import remove


class PrivateHome:
    def __init__(self, boundary: Boundary, storage: Path) -> None:
        self._real, self._top, self._layers = boundary.home, storage / "top", storage / "layers"
        self._top.mkdir(exist_ok=True)
        self._top.chmod(0o700)
        for entry in scan_folder(self._top):  # An earlier session's mount points may have no real file any more.
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    os.rmdir(entry)
                elif entry.is_symlink() or not entry.stat().st_size:
                    os.unlink(entry)
        self._known = {entry.name for entry in scan_folder(self._top)}
        # Maps each real folder to the folder for its layer.
        self.wanted_overlays = {
            entry.path: str(self._layers / entry.name)
            for entry in scan_folder(self._real)
            if entry.is_dir(follow_symlinks=False) and not home.is_personal(entry.name)
            if not boundary.is_secret(Path(entry.path, "any"))
        }

    def add_to(self, layout: PathLayout, overlays: Mapping[str, str], toolchains: Collection[str]) -> None:
        """`overlays` maps a real folder to where its overlay is mounted. A folder that has none is read-only."""
        entries = scan_folder(self._real)
        self._match_kinds(entries)
        layout.make_private(str(self._real), str(self._top))
        for entry in entries:
            if entry.is_symlink():
                continue
            if entry.path in overlays and entry.is_dir():
                layout.make_private(entry.path, overlays[entry.path])
            elif entry.is_dir() or entry.name.startswith(".") or entry.path in toolchains:
                layout.protect([entry.path])
        # Installing a program must fail, not seem to work.
        layout.protect([*(f"{folder}/bin" for folder in overlays), *filter(os.path.isabs, os.get_exec_path())])

    def find(self, path: Path) -> Path | None:
        """Where a file that commands wrote to the home folder really is."""
        if not (rest := below(path, self._real)):
            return None
        name, _, deeper = rest.partition("/")
        return next(filter(os.path.lexists, (self._layers / name / "upper" / deeper, self._top / rest)), None)

    def take_new_files(self) -> list[str]:
        """The names that commands have added to the top level since the last call, apart from tools' folders."""
        new = {entry.name for entry in scan_folder(self._top) if not entry.is_symlink()} - self._known
        self._known |= new
        return sorted(name for name in new if home.is_personal(name) and not os.path.isdir(self._real / name))

    def _match_kinds(self, entries: list[os.DirEntry[str]]) -> None:
        """Copies the real links, and removes what a command has put where something of another kind is mounted."""
        private = {entry.name: entry for entry in scan_folder(self._top)}
        for entry in entries:
            with suppress(OSError):
                if (own := private.get(entry.name)) and _kind(own) != _kind(entry):
                    remove(own.path)
                    own = None
                if entry.is_symlink() and not own:
                    os.symlink(os.readlink(entry), self._top / entry.name)


def _kind(entry: os.DirEntry[str]) -> str | bool:
    return os.readlink(entry) if entry.is_symlink() else entry.is_dir()
