"""Each way of launching git runs the repository's hooks only if its name says so."""

import subprocess

import pytest

from tianshu_tui.policy.git_launcher import bare_without_hooks, with_hooks, without_hooks

LAUNCHES = {
    "with_hooks": with_hooks,
    "without_hooks": without_hooks,
    "bare_without_hooks": lambda folder, args: bare_without_hooks(folder / ".git", args, [], {}, []),
}


@pytest.mark.parametrize("name", LAUNCHES)
@pytest.mark.parametrize("blocking", [False, True])
async def test_a_hook_runs_only_when_asked_for(name, blocking, tmp_path):
    repository, marker = tmp_path / "repository", tmp_path / "ran"
    subprocess.run(["git", "init", "-q", repository], check=True)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "Start"], cwd=repository, check=True)
    hook = repository / ".git/hooks/reference-transaction"
    hook.write_text(f"#!/bin/sh\ntouch '{marker}'\n")
    hook.chmod(0o755)

    launch = LAUNCHES[name](repository, ["branch", "new"])
    result = launch.run_blocking(60) if blocking else await launch.run()

    assert (result.status, marker.exists()) == (0, name == "with_hooks")
