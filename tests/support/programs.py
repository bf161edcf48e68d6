"""Outside programs that some tests need."""

import os
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

from tianshu_tui.workspace.shell.tree import is_alive

IN_CI = bool(os.environ.get("CI"))


def require(program):
    """Skips on a user's machine that lacks the program, and fails in CI."""
    if path := shutil.which(program) or shutil.which(program, path="/usr/sbin"):
        return path
    return (pytest.fail if IN_CI else pytest.skip)(f"{program} is not installed")


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def is_running(pid):
    """One that has ended counts as gone, though the machine's init may not have reaped it yet."""
    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def running_in(folder):
    """The names of the other processes that are alive there."""
    names = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.cwd() == str(folder):
                names.append(process.name())
    return names
