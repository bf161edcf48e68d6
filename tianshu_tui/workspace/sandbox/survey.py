"""Knowing where the secrets and the repositories are when a command starts, without walking the project each time."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.secrets import is_secret_name
from tianshu_tui.workspace.sandbox.backend import Unavailable
from tianshu_tui.workspace.sandbox.environment import NPM_LOGIN
from tianshu_tui.workspace.sandbox.layout import is_within
from tianshu_tui.workspace.sandbox.repositories import read_small
from tianshu_tui.workspace.sandbox.watch import FolderWatch

MOST_FOLDERS = 100_000
MOST_FINDS = 500
DEPENDENCIES = {".git", "node_modules", "site-packages", "dist-packages", "__pycache__", "Pods", ".terraform"}
_CERTIFICATES = (".pem", ".crt", ".cer")
_SETTINGS_AT_HOME = re.compile(r"/(\.[^/]+|Library|\.(config|local)/[^/]+)")


@dataclass(slots=True)
class _Listing:
    folders: dict[str, int] = field(default_factory=dict)  # With their inodes.
    secrets: list[str] = field(default_factory=list)


class Survey:
    def __init__(self) -> None:
        self._watch = FolderWatch()
        self._roots: tuple[Path, ...] = ()
        self._listings: dict[str, _Listing] = {}
        self._secrets: set[str] = set()
        self._tracked: dict[str, bool] = {}  # Asked once, so that no command can bring a secret out by adding it.
        self._staged: set[str] = set()
        self.abandoned = False  # Set from another thread, so that quitting never waits for a long walk.
        self.repositories: set[str] = set()
        self.hidden: list[str] = []
        self.committed: list[str] = []  # Fixtures, mostly. Git could print them anyway.
        self.in_git: list[str] = []  # Those, and the ones that are only staged.

    def refresh(self, boundary: Boundary) -> None:
        waiting = [folder for folder in self._watch.changed() if folder in self._listings]
        if boundary.roots != self._roots:
            self._roots = boundary.roots
            self._listings, self._secrets, self.repositories = {}, set(), set()
            waiting = [str(folder) for folder in (boundary.home, *boundary.roots)]
        while waiting and len(self._listings) <= MOST_FOLDERS:
            if self.abandoned:
                raise InterruptedError("Tianshu is closing")
            waiting += self._list(waiting.pop(), boundary)
        if len(self._listings) > MOST_FOLDERS or len(self._secrets) + len(self.repositories) > MOST_FINDS:
            limits = f"{MOST_FOLDERS:,} folders, or {MOST_FINDS} secrets and repositories"
            raise Unavailable("the project is too large", f"It has over {limits}. Start in a smaller folder.")
        secrets = [path for path in sorted(self._secrets) if not _is_public(path)]
        self._ask_git([path for path in secrets if path not in self._tracked])
        self.hidden = [path for path in secrets if not self._tracked[path]]
        self.committed = [path for path in secrets if self._tracked[path]]
        self.in_git = [path for path in secrets if self._tracked[path] or path in self._staged]

    def close(self) -> None:
        self._watch.close()

    def _list(self, folder: str, boundary: Boundary) -> list[str]:
        """Returns the folders in it that are new."""
        self._watch.add(folder)
        old = self._listings.get(folder, _Listing())
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError as error:
            if isinstance(error, PermissionError) and is_within(folder, self._roots):  # A command could unlock it.
                self._listings.setdefault(folder, old).secrets.append(folder)
                self._secrets.add(folder)
            return []
        names = {entry.name for entry in entries}
        if not is_within(folder, self._roots):
            new = _at_home(entries, boundary)
        else:
            is_cargos = folder.endswith("/target") and "CACHEDIR.TAG" in names
            new = _Listing() if is_cargos else _in_project(entries, boundary)
            (self.repositories.add if ".git" in names else self.repositories.discard)(folder)
        for path, inode in old.folders.items():
            if new.folders.get(path) != inode:
                self._forget(path)
        self._listings[folder] = new
        self._secrets.difference_update(old.secrets)
        self._secrets.update(new.secrets)
        return [path for path in new.folders if path not in self._listings]

    def _forget(self, folder: str) -> None:
        if listing := self._listings.pop(folder, None):
            self._secrets.difference_update(listing.secrets)
            self.repositories.discard(folder)
            for path in listing.folders:
                self._forget(path)

    def _ask_git(self, paths: list[str]) -> None:
        self._tracked |= dict.fromkeys(paths, False)
        for top in self.repositories:
            if names := [f":(literal){path[len(top) + 1 :]}" for path in paths if is_within(path, [top])]:
                self._tracked |= dict.fromkeys(_listed(top, "ls-tree", "-z", "--name-only", "HEAD", "--", *names), True)
                self._staged.update(_listed(top, "ls-files", "-z", "--", *names))


def _listed(top: str, *words: str) -> list[str]:
    return [f"{top}/{name}" for name in Disk().listed_by(["git", *words], Path(top)) or ()]


def _in_project(entries: list[os.DirEntry[str]], boundary: Boundary) -> _Listing:
    listing = _Listing()
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            if is_secret_name(entry.name) and not os.path.isdir(entry.path):
                listing.secrets.append(entry.path)
        elif entry.name.startswith(".") and boundary.is_secret(Path(entry.path, "any")):
            listing.secrets.append(entry.path)
        elif entry.name not in DEPENDENCIES:
            listing.folders[entry.path] = entry.inode()
    return listing


def _at_home(entries: list[os.DirEntry[str]], boundary: Boundary) -> _Listing:
    listing = _Listing()
    for entry in entries:
        is_folder = os.path.isdir(entry.path)
        if boundary.is_secret(Path(entry.path, "any") if is_folder else Path(entry.path)):
            listing.secrets.append(entry.path)
        elif is_folder and _SETTINGS_AT_HOME.fullmatch(entry.path.removeprefix(str(boundary.home))):
            listing.folders[entry.path] = entry.inode()
    return listing


def _is_public(path: str) -> bool:
    may_be = path.endswith(("/.npmrc", *_CERTIFICATES)) and os.access(path, os.R_OK)
    return may_be and is_public_text(path, read_small(path))


def is_public_text(path: str, text: str) -> bool:
    if path.endswith("/.npmrc"):
        return not NPM_LOGIN.search(text)
    return path.endswith(_CERTIFICATES) and "-----BEGIN " in text and "PRIVATE KEY" not in text
