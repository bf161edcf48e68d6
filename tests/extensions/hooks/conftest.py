import json
import shlex
import subprocess

import pytest


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "my project"
    folder.mkdir()
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


@pytest.fixture
def hook(configure):
    """Adds a command to the user's hooks. A dict stands for a command that prints it."""
    hooks = {}

    def add(event, command, matcher="", **more):
        if isinstance(command, dict):
            command = f"echo {shlex.quote(json.dumps(command))}"
        entry = {"type": "command", "command": command, **more}
        hooks.setdefault(event, []).append({"matcher": matcher, "hooks": [entry]})
        configure(hooks=hooks)

    return add


@pytest.fixture
def spy(hook, tmp_path):
    """Adds a hook that keeps its payloads, and returns a function that gives them."""

    def add(event, matcher=""):
        file = tmp_path / f"spy-{len(list(tmp_path.glob('spy-*')))}"
        file.touch()
        hook(event, f"cat >> {file}", matcher)
        return lambda: [json.loads(line) for line in file.read_text().splitlines()]

    return add
