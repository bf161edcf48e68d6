"""Works out which files a sandboxed command may read and write, and builds the argv prefix that enforces it.

Its methods block, so they are called on a thread.
"""

import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.boundary import Boundary, is_within
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.backend import NoSandbox, SandboxBackend
from tianshu_tui.workspace.sandbox.caches import cache_variables
from tianshu_tui.workspace.sandbox.git_secrets import GitSecrets
from tianshu_tui.workspace.sandbox.git_settings import GitSettings
from tianshu_tui.workspace.sandbox.grants import FileGrants, is_dotenv
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.placeholder import ConfigPlaceholder
from tianshu_tui.workspace.sandbox.private_home import PrivateHome
from tianshu_tui.workspace.sandbox.repositories import SandboxedRepo
from tianshu_tui.workspace.sandbox.seatbelt import Seatbelt
from tianshu_tui.workspace.sandbox.secret_scanner import SecretScanner
from tianshu_tui.workspace.sandbox.self_test import run_self_test
from tianshu_tui.workspace.sandbox.storage import SandboxStorage, clear_old
from tianshu_tui.workspace.sandbox.tool_settings import copy_without_logins
from tianshu_tui.workspace.sandbox.worker_task import preview_paths, shared_objects

if sys.platform == "linux":
    from tianshu_tui.workspace.sandbox.bubblewrap import Bubblewrap


class SandboxFiles:
    def __init__(
        self, boundary: Boundary, is_open: Callable[[int], bool], grants: Callable[[], FileGrants] = FileGrants
    ) -> None:
        """Raises `NoSandbox`."""
        _check_boundary(boundary)
        self.state = Path(tempfile.mkdtemp(prefix="tianshu-sandbox-")).resolve()
        self.scripts = self.state / "scripts"
        with ExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, self.state, ignore_errors=True)
            (self.scripts / "ignored").mkdir(parents=True)
            (self.scripts / "ignored/.gitignore").write_text("*\n")
            self._without_logins = copy_without_logins(boundary.home, self.state)
            self._storage = storage = SandboxStorage(boundary.storage or self.state / "storage", boundary.project)
            on_failure.callback(storage.close)
            self.private_home: PrivateHome | None = None
            self.backend: SandboxBackend
            if sys.platform == "linux":
                self.private_home = PrivateHome(boundary, storage.home)
                self.backend = Bubblewrap(self.state, self.scripts, storage.temp, self.private_home.wanted_overlays)
            else:
                self.backend = Seatbelt(storage.temp, is_open)
            on_failure.pop_all()
        if boundary.all_storage:
            threading.Thread(target=clear_old, args=(boundary.all_storage, time.time()), daemon=True).start()
        self.uncovered: list[str] = []
        self.last_layout = PathLayout()
        self.scanner = SecretScanner()
        self.git_secrets = GitSecrets()
        self.git_settings = GitSettings(self.state)
        self._grants = grants
        self._toolchains = home.toolchains(boundary.home, boundary.project)
        self._placeholder = ConfigPlaceholder(boundary.project)
        self._repositories: list[SandboxedRepo] = []
        self._lock = threading.RLock()

    def self_test(self, boundary: Boundary) -> None:
        """Runs trial commands, so that the policy never relies on a sandbox that does not work."""
        with self._lock:
            self.refresh(boundary)
            run_self_test(self.backend, self._layout(boundary), boundary.project, self.scripts / "ignored/.gitignore")

    def refresh(self, boundary: Boundary) -> None:
        _check_boundary(boundary)
        with self._lock:
            self.scanner.refresh(replace(boundary, extra=(*boundary.extra, *self._grants().folders)))

    def confine(
        self, boundary: Boundary, cwd: Path, script: Path, *, alone: bool, read_only: bool
    ) -> tuple[list[str], dict[str, str]]:
        """Returns a command's argv prefix, and the variables that it needs."""
        with self._lock:
            self.clean_repositories()
            self.refresh(boundary)
            layout = self.last_layout = self._layout(boundary, read_only=read_only)
            layout.allow_write([script])
            layout.protect(self.uncovered)
            if not read_only and self._placeholder.create():
                # The substitute has a .gitignore, or `git stash -u` would try to remove the folder.
                layout.substitutes[str(self._placeholder.path)] = str(self.scripts / "ignored")
            layout.protect(root / ".tianshu" for root in boundary.roots)
            variables = cache_variables(layout, boundary.home, self._storage.cache)
            variables |= self.backend.variables()
            variables |= self.git_settings.add_to(layout, boundary, self._grants().git_settings)
            if str(boundary.home / ".npmrc") in self.scanner.hidden:
                variables["NPM_CONFIG_USERCONFIG"] = str(self.state / "npmrc")
            return self.backend.argv_prefix(layout, cwd, alone=alone, offline=read_only), variables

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
            self._storage.close()
            self.git_settings.close()
            shutil.rmtree(self.state, ignore_errors=True)

    def _layout(self, boundary: Boundary, *, read_only: bool = False) -> PathLayout:
        layout, scanner, grants = PathLayout(), self.scanner, self._grants()
        found = [SandboxedRepo(Path(root)) for root in scanner.repositories]
        self._repositories = repositories = [each for each in found if is_within(each.root, boundary.roots)]
        git_folders = [folder for repository in repositories for folder in repository.folders()]
        in_project = [path for path in scanner.hidden if is_within(path, boundary.roots)]
        for repository in found:
            self.git_secrets.refresh(repository, scanner.hidden, boundary)

        def is_granted(path: str) -> bool:
            return grants.dotenv and is_dotenv(path) and is_within(path, boundary.roots)

        self.backend.hide_shared(layout)
        layout.reveal([boundary.home])
        if self.private_home and boundary.home.is_dir() and boundary.home != Path("/"):
            self.private_home.add_to(layout, self.backend.overlaid, self._toolchains)
        layout.hide([*home.personal_folders(boundary.home), self.state])
        layout.reveal([*self._toolchains, *grants.folders, self.state / "npmrc"])
        layout.allow_write([*boundary.roots, *git_folders])
        layout.protect([*boundary.roots, *git_folders] if read_only else [])
        layout.hide([*home.private_paths(boundary.home), *boundary.own, *{*scanner.hidden} - {*in_project}])
        layout.protect({record for repository in repositories for record in repository.worktrees()} - {*git_folders})
        layout.protect(path for repository in repositories for path in repository.protected_paths())
        layout.reveal([*boundary.readable, *preview_paths(), *shared_objects()])
        layout.hide(path for path in in_project if not is_granted(path))
        layout.hide(copy for copy, path in self.git_secrets.hidden.items() if not is_granted(path))
        for real, copy in self._without_logins.items():
            if sys.platform == "linux" and not is_within(path := os.path.realpath(real), boundary.roots):
                layout.replace_hidden(path, str(copy))
        return layout


def _check_boundary(boundary: Boundary) -> None:
    if is_within(boundary.home, boundary.roots):
        remedy = "Commands could change your shell's start-up files. Start Tianshu in a project's own folder."
        raise NoSandbox("the project holds your home folder", remedy)
