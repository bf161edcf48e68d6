"""Sets up the real jobs of jobs.toml, and grades them."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import msgspec
from agents import PEERS

_UNTRACKED = ".venv/\nnode_modules/\nbuild/\n*.so\n__pycache__/\n.pytest_cache/\n"


class Job(msgspec.Struct):
    name: str
    registry: str
    releases: tuple[str, str]
    setup: str
    tests: list[str]
    grade: str
    prompts: list[str]

    def set_up(self, project: Path) -> None:
        shutil.copytree(self._source(self.releases[0]), project)
        self._source(self.releases[1])  # The network is gone by the time of grading.
        subprocess.run(self.setup, shell=True, cwd=project, check=True, capture_output=True)
        with (project / ".gitignore").open("a") as ignored:
            ignored.write(f"\n{_UNTRACKED}")
        commit = "git -c user.name=Yardstick -c user.email=yardstick@example.invalid commit -qm Start"
        subprocess.run(f"git init -q -b main && git add . && {commit}", shell=True, cwd=project, check=True)

    def tests_passed(self, project: Path) -> int:
        """Counts pytest's tests, or the assertions in a TAP stream."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(
                shutil.copytree(project, f"{folder}/copy", symlinks=True, ignore=shutil.ignore_patterns(".venv"))
            )
            for name in self.tests:
                later = self._source(self.releases[1]) / name
                if later.is_dir():
                    shutil.rmtree(copy / name, ignore_errors=True)
                (shutil.copytree if later.is_dir() else shutil.copy)(later, copy / name)
            env = {**os.environ, "PATH": f"{project}/.venv/bin:{os.environ['PATH']}"}
            # Unfinished work can make a test run for hours. pytest prints its count when it is interrupted.
            command = ["timeout", "--signal=INT", "--kill-after=5", "240", "sh", "-c", self.grade]
            printed = subprocess.run(command, cwd=copy, env=env, capture_output=True, text=True).stdout
        by_pytest = re.findall(r"(\d+) passed", printed)
        return int(by_pytest[-1]) if by_pytest else len(re.findall(r"^ok \d", printed, re.MULTILINE))

    def _source(self, version: str) -> Path:
        if not (source := PEERS / "jobs" / f"{self.name}-{version}").exists():
            with tempfile.TemporaryDirectory() as folder:
                pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", self.name]
                fetch = {"pypi": [*pip, f"{self.name}=={version}"], "npm": ["npm", "pack", f"{self.name}@{version}"]}
                subprocess.run(fetch[self.registry], cwd=folder, check=True, capture_output=True)
                [archive] = Path(folder).iterdir()
                shutil.unpack_archive(archive, unpacked := Path(folder, "unpacked"), filter="data")
                source.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(next(unpacked.iterdir()), source)
        return source


_ROWS = tomllib.loads(Path(__file__).with_name("jobs.toml").read_text(encoding="utf-8"))
JOBS = {name: msgspec.convert({"name": name, **row}, Job) for name, row in _ROWS.items()}
