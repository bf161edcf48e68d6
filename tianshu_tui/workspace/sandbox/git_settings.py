"""Finds the git settings that commands tried to save, since git's config is read-only in the sandbox.

Git's own trace tells of each try. A command could forge it, so the user is shown the exact key and value.
"""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.config.programs import find_program
from tianshu_tui.policy import disk
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.git_launcher import without_hooks
from tianshu_tui.workspace.sandbox.grants import GitSetting
from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.repositories import SandboxedRepo
from tianshu_tui.workspace.sandbox.worker_task import shared_objects

_TIMEOUT_SECONDS = 10
_MAX_TRACE_BYTES = 32 << 20
_KEY = re.compile(r"[A-Za-z][\w-]*(\.[\w./:@-]+)?\.[A-Za-z][\w-]*", re.ASCII)
_SAME_EFFECT = ("", "--local", "set", "--replace-all")  # Words that may come between `config` and the key.


class GitSettings:
    def __init__(self, state: Path) -> None:
        self._trace, self._bin = state / "git-trace", state / "bin"
        self._trace_file = self._trace.open("w+b", buffering=0)
        self._wrapped: Sequence[GitSetting] = ()

    def add_to(self, layout: PathLayout, boundary: Boundary, granted: Sequence[GitSetting]) -> dict[str, str]:
        """Returns the variables that a command needs."""
        layout.allow_write([self._trace])
        variables = {} if "GIT_TRACE2_EVENT" in os.environ else {"GIT_TRACE2_EVENT": str(self._trace)}
        if granted and (git := find_program("git")):
            self._write_wrapper(git, granted)
            layout.reveal([self._bin])
            variables["PATH"] = os.pathsep.join([str(self._bin), *os.get_exec_path()])
            for folder in filter(None, (hooks_folder(setting, boundary) for setting in granted)):
                if layout.access(str(boundary.project)) == "write":
                    layout.allow_write([folder])
        return variables

    def take_tries(self, project: Path) -> list[GitSetting]:
        """The settings of the project's repository that git has failed to save since the last call."""
        self._trace_file.seek(0)
        if not (trace := self._trace_file.read(_MAX_TRACE_BYTES)):
            return []
        self._trace_file.truncate(0)
        if b"could not write config" not in trace or shared_objects():  # A worker keeps a task's config as it is.
            return []
        runs: dict[str, dict[str, object]] = {}
        for line in re.findall(rb'(?m)^\{"event":"(?:start|def_repo|error)".*', trace):
            with suppress(ValueError, KeyError, TypeError):
                event = json.loads(line)
                runs.setdefault(event["sid"], {}).update(event)
        failed = (run for run in runs.values() if "could not write config" in str(run.get("msg")))
        settings = (_setting_in(run.get("argv")) for run in failed if run.get("worktree") == str(project))
        return list(dict.fromkeys(filter(None, settings)))

    def close(self) -> None:
        self._trace_file.close()

    def _write_wrapper(self, git: str, granted: Sequence[GitSetting]) -> None:
        """An installer stops when `git config` fails. So this `git` succeeds for an allowed value that is saved."""
        if granted == self._wrapped:
            return
        git, cases = shlex.quote(git), ""
        for key, value in granted:
            forms = (" ".join(filter(None, ("config", word, key, value))) for word in _SAME_EFFECT)
            is_saved = f'[ "$({git} config --local --get {shlex.quote(key)})" = {shlex.quote(value)} ]'
            cases += f"{'|'.join(map(shlex.quote, forms))}) {is_saved} && exit 0;;\n"
        self._bin.mkdir(exist_ok=True)
        (new := self._bin / "new").write_text(f'#!/bin/sh\ncase "$*" in\n{cases}esac\nexec {git} "$@"\n')
        new.chmod(0o755)
        new.replace(self._bin / "git")
        self._wrapped = granted


def _setting_in(argv: object) -> GitSetting | None:
    match argv:
        case [*before, str(key), str(value)] if "config" in before and _KEY.fullmatch(key):
            is_plain = all(word in _SAME_EFFECT for word in before[before.index("config") + 1 :])
            return GitSetting(key, value) if is_plain and value.isprintable() and len(value) <= 200 else None
    return None


def hooks_folder(setting: GitSetting, boundary: Boundary) -> Path | None:
    """The project's folder that the setting makes git take its hooks from."""
    folder = Path(os.path.normpath(boundary.project / setting.value))
    is_plain = boundary.project in folder.parents and disk.resolve(folder) == folder and not boundary.protection(folder)
    return folder if setting.key.lower() == "core.hookspath" and is_plain else None


def protected_hooks(boundary: Boundary, granted: Sequence[GitSetting]) -> tuple[Path, ...]:
    """The folders of hooks among the project's own files, apart from those that the user has allowed. This is quick."""
    folders = set(map(disk.resolve, filter(disk.is_folder, SandboxedRepo(boundary.project).hook_folders())))
    allowed = {hooks_folder(setting, boundary) for setting in granted} if folders else set()
    return tuple(sorted(each for each in folders if boundary.project in each.parents and each not in allowed))


def is_in_effect(setting: GitSetting, boundary: Boundary) -> bool:
    saved = without_hooks(boundary.project, ["config", "--local", "--get", setting.key]).run_blocking(_TIMEOUT_SECONDS)
    folder = hooks_folder(setting, boundary)
    return not saved.status and saved.text == setting.value and not (folder and not disk.scan_folder(folder))


def save(setting: GitSetting, boundary: Boundary) -> None:
    """Raises `OSError`."""
    if folder := hooks_folder(setting, boundary):
        folder.mkdir(parents=True, exist_ok=True)
    if (done := without_hooks(boundary.project, ["config", "--local", *setting]).run_blocking(_TIMEOUT_SECONDS)).status:
        raise OSError(done.stderr)
