"""Keeps track of the secret files and git repositories, without walking the whole project before each command."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tianshu_tui.policy import disk
from tianshu_tui.policy.boundary import Boundary, is_within
from tianshu_tui.policy.secrets import is_secret_name
from tianshu_tui.workspace.sandbox.backend import NoSandbox
from tianshu_tui.workspace.sandbox.environment import NPM_LOGIN
from tianshu_tui.workspace.sandbox.folder_watch import FolderWatch
from tianshu_tui.workspace.sandbox.repositories import read_small

MAX_FOLDERS = 100_000
MAX_FINDS = 500
DEPENDENCIES = {".git", "node_modules", "site-packages", "dist-packages", "__pycache__", "Pods", ".terraform"}
_CERTIFICATES = (".pem", ".crt", ".cer")
_HOME_SETTINGS = re.compile(r"/(\.[^/]+|Library|\.(config|local)/[^/]+)")


@dataclass(slots=True)
class _FolderScan:
    folders: dict[str, int] = field(default_factory=dict)  # Maps each subfolder to its inode.
    secrets: list[str] = field(default_factory=list)


class SecretScanner:
    def __init__(self) -> None:
        self._watch = FolderWatch()
        self._roots: tuple[Path, ...] = ()
        self._scans: dict[str, _FolderScan] = {}
        self._secrets: set[str] = set()
        self._tracked: dict[str, bool] = {}  # Checked only once, so a command cannot expose a secret by committing it.
        self._staged: set[str] = set()
        self.cancelled = False  # Set from another thread, so that quitting never waits for a long walk.
        self.repositories: set[str] = set()
        self.hidden: list[str] = []
        self.committed: list[str] = []  # These are mostly test fixtures. Git could print them anyway.
        self.in_git: list[str] = []  # The committed secrets and the staged ones.

    def refresh(self, boundary: Boundary) -> None:
        pending = [folder for folder in self._watch.changed() if folder in self._scans]
        if boundary.roots != self._roots:
            self._roots = boundary.roots
            self._scans, self._secrets, self.repositories = {}, set(), set()
            pending = [str(folder) for folder in (boundary.home, *boundary.roots)]
        while pending and len(self._scans) <= MAX_FOLDERS:
            if self.cancelled:
                raise InterruptedError("Tianshu is closing")
            pending += self._scan(pending.pop(), boundary)
        if len(self._scans) > MAX_FOLDERS or len(self._secrets) + len(self.repositories) > MAX_FINDS:
            limits = f"{MAX_FOLDERS:,} folders, or {MAX_FINDS} secrets and repositories"
            raise NoSandbox("the project is too large", f"It has over {limits}. Start in a smaller folder.")
        secrets = [path for path in sorted(self._secrets) if not _is_public(path)]
        self._check_tracked([path for path in secrets if path not in self._tracked])
        self.hidden = [path for path in secrets if not self._tracked[path]]
        self.committed = [path for path in secrets if self._tracked[path]]
        self.in_git = [path for path in secrets if self._tracked[path] or path in self._staged]

    def close(self) -> None:
        self._watch.close()

    def _scan(self, folder: str, boundary: Boundary) -> list[str]:
        """Scans one folder, and returns its subfolders that have not been scanned yet."""
        self._watch.add(folder)
        old = self._scans.get(folder, _FolderScan())
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError as error:
            if isinstance(error, PermissionError) and is_within(folder, self._roots):  # A command could chmod it.
                self._scans.setdefault(folder, old).secrets.append(folder)
                self._secrets.add(folder)
            return []
        names = {entry.name for entry in entries}
        if not is_within(folder, self._roots):
            new = _scan_home_entries(entries, boundary)
        else:
            is_cargo_output = folder.endswith("/target") and "CACHEDIR.TAG" in names
            new = _FolderScan() if is_cargo_output else _scan_project_entries(entries, boundary)
            (self.repositories.add if ".git" in names else self.repositories.discard)(folder)
        for path, inode in old.folders.items():
            if new.folders.get(path) != inode:
                self._forget(path)
        self._scans[folder] = new
        self._secrets.difference_update(old.secrets)
        self._secrets.update(new.secrets)
        return [path for path in new.folders if path not in self._scans]

    def _forget(self, folder: str) -> None:
        if found := self._scans.pop(folder, None):
            self._secrets.difference_update(found.secrets)
            self.repositories.discard(folder)
            for path in found.folders:
                self._forget(path)

    def _check_tracked(self, paths: list[str]) -> None:
        self._tracked |= dict.fromkeys(paths, False)
        for root in self.repositories:
            if names := [f":(literal){path[len(root) + 1 :]}" for path in paths if is_within(path, [root])]:
                committed = _git_paths(root, "ls-tree", "-z", "--name-only", "HEAD", "--", *names)
                self._tracked |= dict.fromkeys(committed, True)
                self._staged.update(_git_paths(root, "ls-files", "-z", "--", *names))


def _git_paths(root: str, *words: str) -> list[str]:
    return [f"{root}/{name}" for name in disk.run_listing(["git", *words], Path(root)) or ()]


def _scan_project_entries(entries: list[os.DirEntry[str]], boundary: Boundary) -> _FolderScan:
    found = _FolderScan()
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            if is_secret_name(entry.name) and not os.path.isdir(entry.path):
                found.secrets.append(entry.path)
        elif entry.name.startswith(".") and boundary.is_secret(Path(entry.path, "any")):
            found.secrets.append(entry.path)
        elif entry.name not in DEPENDENCIES:
            found.folders[entry.path] = entry.inode()
    return found


def _scan_home_entries(entries: list[os.DirEntry[str]], boundary: Boundary) -> _FolderScan:
    found = _FolderScan()
    for entry in entries:
        is_folder = os.path.isdir(entry.path)
        if boundary.is_secret(Path(entry.path, "any") if is_folder else Path(entry.path)):
            found.secrets.append(entry.path)
        elif is_folder and _HOME_SETTINGS.fullmatch(entry.path.removeprefix(str(boundary.home))):
            found.folders[entry.path] = entry.inode()
    return found


def _is_public(path: str) -> bool:
    is_candidate = path.endswith(("/.npmrc", *_CERTIFICATES)) and os.access(path, os.R_OK)
    return is_candidate and is_public_text(path, read_small(path))


def is_public_text(path: str, text: str) -> bool:
    if path.endswith("/.npmrc"):
        return not NPM_LOGIN.search(text)
    return path.endswith(_CERTIFICATES) and "-----BEGIN " in text and "PRIVATE KEY" not in text
