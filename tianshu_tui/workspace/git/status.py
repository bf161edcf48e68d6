"""What the model is told of the repository as a turn begins."""

import asyncio
import subprocess
from pathlib import Path

STATUS_SECONDS = 1.0
STATUS_LINES = 15


async def short_status(folder: Path) -> str:
    """The branch and the first changed files. Empty outside a repository, without git, or when git is slow."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"]
    command += ["-c", "color.status=false", "status", "--short", "--branch", "--no-ahead-behind"]
    try:
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=STATUS_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    lines = done.stdout.decode(errors="replace").splitlines()
    rest = [f"and {len(lines) - STATUS_LINES} more"] if len(lines) > STATUS_LINES else []
    return "\n".join(lines[:STATUS_LINES] + rest)
