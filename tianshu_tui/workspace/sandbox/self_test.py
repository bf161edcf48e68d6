"""Tries a sandbox before the policy relies on it: commands must work in it, and it must hold them."""

import os
import subprocess
from pathlib import Path

from tianshu_tui.workspace.sandbox.backend import NoSandbox, SandboxBackend
from tianshu_tui.workspace.sandbox.layout import PathLayout

_TIMEOUT_SECONDS = 30
_FIRST_STATUS = 100  # The wrappers have exit statuses of their own, below this one and from 125.
_NOT_OWNER = "the project is another user's"


def run_self_test(backend: SandboxBackend, layout: PathLayout, project: Path, hidden: Path) -> None:
    """Raises `NoSandbox`. `hidden` is a file that commands must neither read nor write."""
    trials = {_NOT_OWNER: 'test -w "$0"'} if os.access(project, os.W_OK) else {}
    trials |= {"a hidden file can be read": '! (true <"$1")', "a hidden file can be written": '! (true >>"$1")'}
    trials |= backend.trials
    script = "\n".join(f"{trial} || exit {status}" for status, trial in enumerate(trials.values(), _FIRST_STATUS))
    why = f"{backend.name} fails here"
    try:
        done = subprocess.run(
            [*backend.argv_prefix(layout, project, alone=True), "/bin/sh", "-c", script, str(project), str(hidden)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=project,
            text=True,
            errors="replace",
            env={"PATH": "/usr/bin:/bin", **backend.variables()},
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NoSandbox(why, "A trial command did not end.") from None
    except OSError as error:
        done = subprocess.CompletedProcess((), 1, stderr=str(error))
    failed = dict(enumerate(trials, _FIRST_STATUS)).get(done.returncode)
    if failed == _NOT_OWNER:
        raise NoSandbox(failed, "Run Tianshu as the project's owner.")
    if failed:
        raise NoSandbox(why, f"In its self-test, {failed}.")
    if done.returncode:
        remedy = backend.remedy()
        said = f'It says "{done.stderr.strip()}".' if done.stderr else f"It ended with status {done.returncode}."
        raise NoSandbox(why, f"{said} {remedy.advice}", remedy.steps)
