"""The sandbox's side of the disk: from the boundary as it is now, to the words that confine one command.

All of it blocks, so it is called on a thread.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.config.programs import distrust
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.backend import Backend, Unavailable
from tianshu_tui.workspace.sandbox.copies import GitsCopies
from tianshu_tui.workspace.sandbox.environment import NPM_LOGIN
from tianshu_tui.workspace.sandbox.grants import is_dotenv
from tianshu_tui.workspace.sandbox.layout import Layout, is_within
from tianshu_tui.workspace.sandbox.placeholder import Placeholder
from tianshu_tui.workspace.sandbox.repositories import Repository, read_small
from tianshu_tui.workspace.sandbox.survey import Survey
from tianshu_tui.workspace.sandbox.task import borrowed_objects, preview_places


class Confinement:
    def __init__(self, boundary: Boundary, is_open: Callable[[int], bool]) -> None:
        """Raises `Unavailable`."""
        _check(boundary)
        caches = home.build_caches(boundary.home, boundary.project)
        # The files in uv's cache are hard links to installed programs, Tianshu among them.
        self._overlaid = [cache for cache, tool in caches.items() if tool == "uv" and not _overlaps(cache, boundary)]
        self.state = Path(tempfile.mkdtemp(prefix="tianshu-sandbox-")).resolve()
        try:
            self._furnish(boundary.home)
            self.backend = _backend(self.state, self._overlaid, is_open)
        except BaseException:
            shutil.rmtree(self.state)
            raise
        self.survey = Survey()
        self.copies = GitsCopies()
        self._caches = caches
        distrust(map(Path, self._caches))
        self._toolchains = home.toolchains(boundary.home, boundary.project)
        self._placeholder = Placeholder(boundary.project)
        self._repositories: list[Repository] = []
        self._lock = threading.RLock()

    def prove(self, boundary: Boundary) -> None:
        """Runs one command, so that a sandbox which cannot work is never counted on."""
        with self._lock:
            self.refresh(boundary)
            words = self.backend.wrapper(self._layout(boundary), boundary.project, alone=True)
        test = 'test -w "$0"' if os.access(boundary.project, os.W_OK) else ":"
        trial = [*words, "/bin/sh", "-c", test, str(boundary.project)]
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env={})
        if done.returncode and not done.stderr:
            raise Unavailable("the project is another user's", "Run Tianshu as the project's owner.")
        if done.returncode:
            raise Unavailable(f"{self.backend.name} fails here", f'It says "{done.stderr.strip()}".')

    def refresh(self, boundary: Boundary) -> None:
        _check(boundary)
        if sys.platform == "linux" and any(is_within(root, self._overlaid) for root in boundary.roots):
            raise Unavailable("an added folder is in uv's cache", "Restart Tianshu with --add-dir for it.")
        with self._lock:
            self.survey.refresh(boundary)

    def wrapper(self, boundary: Boundary, cwd: Path, script: Path, *, dotenv: bool, alone: bool) -> list[str]:
        with self._lock:
            self.tidy()
            self.refresh(boundary)
            layout = self._layout(boundary, dotenv=dotenv)
            layout.open([script])
            if self._placeholder.put():
                # It ignores itself there, or `git stash -u` would try to remove it.
                layout.stand_ins[str(self._placeholder.path)] = str(self.state / "ignored")
            layout.protect(root / ".tianshu" for root in boundary.roots)
            return self.backend.wrapper(layout, cwd, alone=alone)

    def variables(self, boundary: Boundary) -> dict[str, str]:
        npmrc_is_hidden = str(boundary.home / ".npmrc") in self.survey.hidden
        return {"NPM_CONFIG_USERCONFIG": str(self.state / "npmrc")} if npmrc_is_hidden else {}

    def tidy(self) -> None:
        """Quick, and safe while commands run."""
        for repository in self._repositories:
            repository.drop_redirection()

    def rest(self) -> None:
        """Quick. For when no command runs."""
        self.tidy()
        self._placeholder.remove()

    def close(self) -> None:
        with self._lock:
            self.backend.close()
            self.rest()
            self.survey.close()
            shutil.rmtree(self.state, ignore_errors=True)

    def _furnish(self, users_home: Path) -> None:
        for name in ("tmp", "ignored"):
            (self.state / name).mkdir()
        (self.state / "ignored/.gitignore").write_text("*\n")
        if npmrc := read_small(users_home / ".npmrc"):
            (self.state / "npmrc").write_bytes(os.fsencode(NPM_LOGIN.sub("", npmrc)))

    def _layout(self, boundary: Boundary, *, dotenv: bool = False) -> Layout:
        layout, survey = Layout(), self.survey
        self._repositories = repositories = [Repository(Path(top)) for top in survey.repositories]
        git_folders = [folder for repository in repositories for folder in repository.folders()]
        in_project = [path for path in survey.hidden if is_within(path, boundary.roots)]
        for repository in repositories:
            self.copies.refresh(repository, in_project, boundary)

        self.backend.cover(layout)
        layout.reveal([boundary.home])
        layout.hide([*home.personal_folders(boundary.home), self.state])
        layout.reveal([*self._toolchains, self.state / "npmrc"])
        layout.open([*boundary.roots, *git_folders, *self._caches])
        layout.hide([*home.private_places(boundary.home), *boundary.own, *{*survey.hidden} - {*in_project}])
        layout.protect({record for repository in repositories for record in repository.worktrees()} - {*git_folders})
        layout.protect(path for repository in repositories for path in repository.guarded())
        layout.reveal([*boundary.readable, *preview_places(), *borrowed_objects()])
        layout.hide(path for path in in_project if not (dotenv and is_dotenv(path)))
        layout.hide(copy for copy, path in self.copies.hidden.items() if not (dotenv and is_dotenv(path)))
        return layout


def _check(boundary: Boundary) -> None:
    if is_within(boundary.home, boundary.roots):
        remedy = "Commands could change your shell's start-up files. Start Tianshu in a project's own folder."
        raise Unavailable("the project holds your home folder", remedy)


def _overlaps(cache: str, boundary: Boundary) -> bool:
    return is_within(cache, boundary.roots) or any(is_within(root, [cache]) for root in boundary.roots)


def _backend(state: Path, caches: list[str], is_open: Callable[[int], bool]) -> Backend:
    if sys.platform == "darwin":
        from tianshu_tui.workspace.sandbox.seatbelt import Seatbelt

        return Seatbelt(state, is_open)
    if sys.platform == "linux":
        from tianshu_tui.workspace.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap(state, caches)
    raise NotImplementedError(sys.platform)
