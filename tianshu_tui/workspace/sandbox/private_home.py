"""The home folder as commands see it on Linux: they read the real settings and caches, and write to the project's own.

Its top level is a private folder. Each real folder of settings or tools is mounted in it through an overlay, which
sends writes to a private layer. So any tool's cache works, and nothing outside the sandbox ever reads what it wrote.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary, below
from tianshu_tui.policy.disk import scan_folder
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.backend import Overlay
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.storage import remove

_SHARED_BY_TOOLS = (".config", ".local", ".local/share")
_SETTINGS_DEPTH = 2  # As in ~/.config/go/env. A cache can be large, so the search for settings goes no deeper.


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
        self.wanted_overlays = [
            Overlay(entry.path, str(self._layers / entry.name), str(self._top / entry.name))
            for entry in scan_folder(self._real)
            if entry.is_dir(follow_symlinks=False) and not home.is_personal(entry.name)
            if not boundary.is_secret(Path(entry.path, "any"))
        ]
        for overlay in self.wanted_overlays:
            if not _is_cache(overlay.folder):
                _drop_outdated(Path(overlay.layer, "upper"), Path(overlay.folder), _SETTINGS_DEPTH)

    def add_to(self, layout: PathLayout, overlaid: Collection[str], toolchains: Collection[str]) -> None:
        """The overlays come with the top level, in which they are mounted. A folder that has none is read-only."""
        entries = scan_folder(self._real)
        self._match_kinds(entries)
        layout.make_private(str(self._real), str(self._top))
        others = (each for each in entries if not each.is_symlink() and not (each.path in overlaid and each.is_dir()))
        layout.protect(each.path for each in others if each.is_dir() or each.name[0] == "." or each.path in toolchains)
        # Installing a program must fail, not seem to work.
        on_path = (folder for folder in os.get_exec_path() if below(folder, self._real))
        layout.protect({*(f"{folder}/bin" for folder in overlaid), *on_path})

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
        return sorted(name for name in new if home.is_personal(name) and not self._is_mount_point(name))

    def changed_places(self) -> list[str]:
        """The tools' folders and files to which commands have written, in any session, apart from plain caches."""
        layers = {Path(each.folder).name: Path(each.layer, "upper") for each in self.wanted_overlays}
        tops = (each for each in scan_folder(self._top) if not (each.is_symlink() or home.is_personal(each.name)))
        return sorted(place for each in tops for place in _filled(each.name, layers.get(each.name, Path(each.path))))

    def _is_mount_point(self, name: str) -> bool:
        """Showing or hiding a real entry leaves a folder or an empty file of its name, which no command wrote."""
        try:
            is_empty = not (self._top / name).stat().st_size
        except OSError:
            return False
        return os.path.isdir(self._real / name) or (is_empty and os.path.lexists(self._real / name))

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


def _is_cache(path: str) -> bool:
    return "cache" in os.path.basename(path).lower()


def _filled(name: str, path: Path) -> Iterator[str]:
    """An empty file or folder is only a mount point."""
    with suppress(OSError):
        if _is_cache(name) or path.is_symlink():
            return
        if name in _SHARED_BY_TOOLS:
            for entry in scan_folder(path):
                yield from _filled(f"{name}/{entry.name}", Path(entry.path))
        elif scan_folder(path) if path.is_dir() else path.stat().st_size:
            yield name


def _drop_outdated(private: Path, real: Path, depth: int) -> None:
    """Removes the copies of files that the user has changed since, as they would hide those changes for good."""
    for entry in scan_folder(private):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                if depth > 1 and not _is_cache(entry.name):
                    _drop_outdated(Path(entry.path), real / entry.name, depth - 1)
            elif (real / entry.name).stat().st_mtime_ns > entry.stat(follow_symlinks=False).st_ctime_ns:
                os.unlink(entry)


def _kind(entry: os.DirEntry[str]) -> str | bool:
    return os.readlink(entry) if entry.is_symlink() else entry.is_dir()
