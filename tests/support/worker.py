"""A real `tianshu worker run`, a repository for its tasks, and the fixtures that join them to a real server.

Import the fixtures that you need, with `shared`, `model` and `server` from tests/remote/conftest.py.
"""

import json
import os
import secrets
import subprocess
import sys

import pytest

from tests.support.programs import git
from tests.support.waiting import until
from tests.support.workers import Owner, succeeded
from tianshu_tui.worker import control

ENDED = ("done", "failed", "cancelled")


class Worker:
    """One TIANSHU_HOME. `start` gives it a process, the first or the next."""

    def __init__(self, home, url, token, *flags, **variables):
        self.home, self.token, self.process = home, token, None
        self.log = home.with_suffix(".log")
        self._command = [sys.executable, "-m", "tianshu_tui", "worker", "run", "--url", url, "--name", home.name]
        self._command += flags
        self._variables = {"TIANSHU_HOME": str(home), "TIANSHU_WORKER_TOKEN": token, **variables}
        home.mkdir(exist_ok=True)

    def start(self):
        with self.log.open("a") as log:
            how = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": self.home}
            self.process = subprocess.Popen(self._command, env={**os.environ, **self._variables}, **how)
        return self

    @property
    def status(self):
        return until(lambda: control.status(self.home), "the worker")

    def worktrees(self, task_id):
        return sorted((self.home / "worktrees/tasks").glob(f"{task_id}-*"))

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Origin:
    """A bare repository, and a person's clone of it."""

    def __init__(self, folder):
        self.path, self.clone = folder / "app.git", folder / "persons-clone"
        self.url = self.path.as_uri()
        git(folder, "init", "-q", "--bare", "-b", "main", self.path)
        git(folder, "init", "-q", "-b", "main", self.clone)

    def commit(self, files, branch="main"):
        """A person pushes these files. Returns the commit."""
        if self.tip(branch):
            git(self.clone, "fetch", "-q", self.url, branch)
            git(self.clone, "checkout", "-q", "--detach", "FETCH_HEAD")
        for name, text in files.items():
            (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / name).write_text(text)
        git(self.clone, "add", "-A")
        git(self.clone, "commit", "-qm", f"Write {next(iter(files))}")
        git(self.clone, "push", "-q", self.url, f"HEAD:refs/heads/{branch}")
        return self.tip(branch)

    def has_scripts(self, **scripts):
        lines = (f"{name} = {json.dumps(text)}\n" for name, text in scripts.items())
        self.commit({".tianshu/settings.toml": "[scripts]\n" + "".join(lines)})

    def holds_pushes(self):
        """Gives a file that appears when a push has arrived, and one that lets it land."""
        arrived, gate, hook = (self.path / name for name in ("arrived", "gate", "hooks/pre-receive"))
        hook.write_text(f"#!/bin/sh\ntouch {arrived}\nuntil [ -e {gate} ]; do sleep 0.05; done\n")
        hook.chmod(0o755)
        return arrived, gate

    def tip(self, branch):
        return git(self.path, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}").strip()

    def files(self, branch):
        return git(self.path, "ls-tree", "-r", "--name-only", branch).split()

    def read(self, branch, name):
        return git(self.path, "show", f"{branch}:{name}")


class TaskOwner(Owner):
    def waits(self, task_id, *states):
        """Until the task is in one of the states; by default, until it has ended."""
        return until(lambda: (task := self.task(task_id)).state in (states or ENDED) and task, f"task {task_id}")

    def reads(self, task_id, up_to="task_ended", times=1):
        """The transcript, as dicts, up to an event of this type."""
        seen = []
        with self.watching(task_id) as events:
            for event in events:
                seen.append(event)
                if not (times := times - (event["type"] == up_to)):
                    return seen
        raise AssertionError(f"The transcript ended before {up_to}: {seen}")

    def does(self, task_id, action):
        succeeded(self.http.post(f"/api/tasks/{task_id}/{action}"))


@pytest.fixture
def owner(server):
    return TaskOwner(server, server.add_user(f"user{secrets.token_hex(4)}"))


@pytest.fixture
def origin(tmp_path):
    (made := Origin(tmp_path)).commit({"README.md": "An app.\n"})
    return made


@pytest.fixture
def start_worker(tmp_path, owner):
    """Takes flags, and environment variables as keywords."""
    started = []

    def start(*flags, token=None, **variables):
        home = tmp_path.resolve() / f"box{len(started) + 1}"
        started.append(Worker(home, owner.server.url, token or owner.worker_token(), *flags, **variables))
        return started[-1].start()

    yield start
    for worker in started:
        worker.stop()
        print(worker.log.read_text())
