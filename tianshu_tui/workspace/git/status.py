"""The short `git status` that the model gets at the start of a turn."""

import asyncio
from pathlib import Path

from tianshu_tui.policy.git_launcher import without_hooks

TIMEOUT_SECONDS = 1.0
MAX_LINES = 15
# Subagents start together and `git status` stats every file, so concurrent callers share one run.
_RUNNING: dict[tuple[object, Path], asyncio.Future[str]] = {}


async def short_status(folder: Path) -> str:
    """Returns the branch and the first changed files, or nothing if git is missing, fails or is slow."""
    loop = asyncio.get_running_loop()
    if (key := (loop, folder)) not in _RUNNING:
        _RUNNING[key] = loop.run_in_executor(None, _status, folder)
        _RUNNING[key].add_done_callback(lambda _: _RUNNING.pop(key))
    return await asyncio.shield(_RUNNING[key])


def _status(folder: Path) -> str:
    try:
        launch = without_hooks(folder, ["status", "--short", "--branch", "--no-ahead-behind"])
        result = launch.run_blocking(TIMEOUT_SECONDS)
    except OSError:
        return ""
    lines = result.output.decode(errors="replace").splitlines()
    rest = [f"and {len(lines) - MAX_LINES} more"] if len(lines) > MAX_LINES else []
    return "\n".join(lines[:MAX_LINES] + rest)
