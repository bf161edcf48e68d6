"""What the model is told of the repository as a turn begins."""

import asyncio
from pathlib import Path

from tianshu_tui.policy.quiet_git import ask

STATUS_SECONDS = 1.0
STATUS_LINES = 15


async def short_status(folder: Path) -> str:
    """The branch and the first changed files. Empty outside a repository, without git, or when git is slow."""
    words = ["status", "--short", "--branch", "--no-ahead-behind"]
    try:
        done = await asyncio.to_thread(ask, folder, "git", words, STATUS_SECONDS)
    except OSError:
        return ""
    lines = done.stdout.decode(errors="replace").splitlines()
    rest = [f"and {len(lines) - STATUS_LINES} more"] if len(lines) > STATUS_LINES else []
    return "\n".join(lines[:STATUS_LINES] + rest)
