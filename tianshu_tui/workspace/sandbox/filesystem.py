"""Works out which files a sandboxed command may read and write, and builds the argv prefix that enforces it.

Its methods block, so they are called on a thread.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.config.programs import distrust_folders
from tianshu_tui.policy.boundary import Boundary, is_within
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.backend import NoSandbox, SandboxBackend
from tianshu_tui.workspace.sandbox.bubblewrap import Bubblewrap
from tianshu_tui.workspace.sandbox.environment import NPM_LOGIN
from tianshu_tui.workspace.sandbox.git_secrets import GitSecrets
from tianshu_tui.workspace.sandbox.grants import is_dotenv
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.placeholder import ConfigPlaceholder
from tianshu_tui.workspace.sandbox.repositories import SandboxedRepo, read_small
from tianshu_tui.workspace.sandbox.seatbelt import Seatbelt
from tianshu_tui.workspace.sandbox.secret_scanner import SecretScanner
from tianshu_tui.workspace.sandbox.worker_task import preview_paths, shared_objects


class SandboxFiles:
    def __init__(self, boundary: Boundary, is_open: Callable[[int], bool]) -> None:
        """Raises `NoSandbox`."""
        _check_boundary(boundary)
        caches = home.build_caches(boundary.home, boundary.project)
        # The files in uv's cache are hard links to installed programs, Tianshu among them.
        self._overlaid = [cache for cache, tool in caches.items() if tool == "uv" and not _overlaps(cache, boundary)]
        self.state = Path(tempfile.mkdtemp(prefix="tianshu-sandbox-")).resolve()
        try:
            self._prepare_state(boundary.home)
            self.backend = _create_backend(self.state, self._overlaid, is_open)
        except BaseException:
            shutil.rmtree(self.state)
            raise
        self.scanner = SecretScanner()
        self.git_secrets = GitSecrets()
        self._caches = caches
        distrust_folders(map(Path, self._caches))
        self._toolchains = home.toolchains(boundary.home, boundary.project)
        self._placeholder = ConfigPlaceholder(boundary.project)
        self._repositories: list[SandboxedRepo] = []
        self._lock = threading.RLock()

    def self_test(self, boundary: Boundary) -> None:
        """Runs a trial command, so that the policy never relies on a sandbox that does not work."""
        with self._lock:
            self.refresh(boundary)
            prefix = self.backend.argv_prefix(self._layout(boundary), boundary.project, alone=True)
        test = 'test -w "$0"' if os.access(boundary.project, os.W_OK) else ":"
        trial = [*prefix, "/bin/sh", "-c", test, str(boundary.project)]
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env={})
        if done.returncode and not done.stderr:
            raise NoSandbox("the project is another user's", "Run Tianshu as the project's owner.")
        if done.returncode:
            raise NoSandbox(f"{self.backend.name} fails here", f'It says "{done.stderr.strip()}".')

    def refresh(self, boundary: Boundary) -> None:
        _check_boundary(boundary)
        if sys.platform == "linux" and any(is_within(root, self._overlaid) for root in boundary.roots):
            raise NoSandbox("an added folder is in uv's cache", "Restart Tianshu with --add-dir for it.")
        with self._lock:
            self.scanner.refresh(boundary)

    def argv_prefix(self, boundary: Boundary, cwd: Path, script: Path, *, dotenv: bool, alone: bool) -> list[str]:
        with self._lock:
            self.clean_repositories()
            self.refresh(boundary)
            layout = self._layout(boundary, dotenv=dotenv)
            layout.allow_write([script])
            if self._placeholder.create():
                # The substitute has a .gitignore, or `git stash -u` would try to remove the folder.
                layout.substitutes[str(self._placeholder.path)] = str(self.state / "ignored")
            layout.protect(root / ".tianshu" for root in boundary.roots)
            return self.backend.argv_prefix(layout, cwd, alone=alone)

    def variables(self, boundary: Boundary) -> dict[str, str]:
        npmrc_is_hidden = str(boundary.home / ".npmrc") in self.scanner.hidden
        return {"NPM_CONFIG_USERCONFIG": str(self.state / "npmrc")} if npmrc_is_hidden else {}

    def clean_repositories(self) -> None:
        """This is quick, and safe to call while commands run."""
        for repository in self._repositories:
            repository.remove_commondir()

    def release(self) -> None:
        """This is quick. Call it only when no command runs."""
        self.clean_repositories()
        self._placeholder.remove()

    def close(self) -> None:
        with self._lock:
            self.backend.close()
            self.release()
            self.scanner.close()
            shutil.rmtree(self.state, ignore_errors=True)

    def _prepare_state(self, users_home: Path) -> None:
        for name in ("tmp", "ignored"):
            (self.state / name).mkdir()
        (self.state / "ignored/.gitignore").write_text("*\n")
        if npmrc := read_small(users_home / ".npmrc"):
            (self.state / "npmrc").write_bytes(os.fsencode(NPM_LOGIN.sub("", npmrc)))

    def _layout(self, boundary: Boundary, *, dotenv: bool = False) -> PathLayout:
        layout, scanner = PathLayout(), self.scanner
        self._repositories = repositories = [SandboxedRepo(Path(root)) for root in scanner.repositories]
        git_folders = [folder for repository in repositories for folder in repository.folders()]
        in_project = [path for path in scanner.hidden if is_within(path, boundary.roots)]
        for repository in repositories:
            self.git_secrets.refresh(repository, in_project, boundary)

        self.backend.hide_shared(layout)
        layout.reveal([boundary.home])
        layout.hide([*home.personal_folders(boundary.home), self.state])
        layout.reveal([*self._toolchains, self.state / "npmrc"])
        layout.allow_write([*boundary.roots, *git_folders, *self._caches])
        layout.hide([*home.private_paths(boundary.home), *boundary.own, *{*scanner.hidden} - {*in_project}])
        layout.protect({record for repository in repositories for record in repository.worktrees()} - {*git_folders})
        layout.protect(path for repository in repositories for path in repository.protected_paths())
        layout.reveal([*boundary.readable, *preview_paths(), *shared_objects()])
        layout.hide(path for path in in_project if not (dotenv and is_dotenv(path)))
        layout.hide(copy for copy, path in self.git_secrets.hidden.items() if not (dotenv and is_dotenv(path)))
        return layout


def _check_boundary(boundary: Boundary) -> None:
    if is_within(boundary.home, boundary.roots):
        remedy = "Commands could change your shell's start-up files. Start Tianshu in a project's own folder."
        raise NoSandbox("the project holds your home folder", remedy)


def _overlaps(cache: str, boundary: Boundary) -> bool:
    return is_within(cache, boundary.roots) or any(is_within(root, [cache]) for root in boundary.roots)


def _create_backend(state: Path, caches: list[str], is_open: Callable[[int], bool]) -> SandboxBackend:
    if sys.platform == "darwin":
        return Seatbelt(state, is_open)
    if sys.platform == "linux":
        return Bubblewrap(state, caches)
    raise NotImplementedError(sys.platform)
