"""The last release's own code, taken from git's history and run on this environment's libraries."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.programs import IN_CI

COMMIT = "78294b3"


class Release:
    def __init__(self, folder):
        command = ["git", "-c", "safe.directory=*", "archive", "--format=zip", COMMIT, "tianshu_tui", "docs/hooks.md"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
        if archive.returncode:
            (pytest.fail if IN_CI else pytest.skip)(f"This checkout lacks the commit {COMMIT}")
        with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
            files.extractall(folder)
        self.folder = folder
        self.variables = {"PYTHONPATH": str(folder)}  # With these, `python -m tianshu_tui` is the release.
        where = self.python("-c", "import tianshu_tui; print(tianshu_tui.__file__)", cwd=folder.parent).stdout
        assert where.startswith(str(folder))

    def python(self, *arguments, cwd):
        how = {"env": os.environ | self.variables, "input": "", "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([sys.executable, *arguments], cwd=cwd, **how)

    def tianshu(self, *arguments, cwd):
        return self.python("-m", "tianshu_tui", *arguments, cwd=cwd)
