"""What the model is told of the repository as a turn begins."""

import asyncio
from pathlib import Path

from tianshu_tui.policy.git_launcher import without_hooks

STATUS_SECONDS = 1.0
STATUS_LINES = 15
# Subagents begin together, and git looks at every file of the project for each answer.
_UNDER_WAY: dict[tuple[object, Path], asyncio.Future[str]] = {}


async def short_status(folder: Path) -> str:
    """The branch and the first changed files. Empty outside a repository, without git, or when git is slow."""
    loop = asyncio.get_running_loop()
    if (key := (loop, folder)) not in _UNDER_WAY:
        _UNDER_WAY[key] = loop.run_in_executor(None, _status, folder)
        _UNDER_WAY[key].add_done_callback(lambda _: _UNDER_WAY.pop(key))
    return await asyncio.shield(_UNDER_WAY[key])


def _status(folder: Path) -> str:
    try:
        done = without_hooks(folder, ["status", "--short", "--branch", "--no-ahead-behind"]).run_blocking(
            STATUS_SECONDS
        )
    except OSError:
        return ""
    lines = done.output.decode(errors="replace").splitlines()
    rest = [f"and {len(lines) - STATUS_LINES} more"] if len(lines) > STATUS_LINES else []
    return "\n".join(lines[:STATUS_LINES] + rest)
