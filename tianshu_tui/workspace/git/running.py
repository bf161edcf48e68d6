"""Running git or gh on Tianshu's own account. What the model asks to run goes through the shell instead."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tianshu_tui.protocol.errors import TianshuError

PATIENCE_SECONDS = 300  # A push may run a hook that runs the tests.
# A git hook that starts Tianshu has these set, and they would point at the index of the commit being made.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GH_FORCE_TTY", "GPG_TTY")
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
_QUIET = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit")
_HOMES = {"git": "https://git-scm.com", "gh": "https://cli.github.com"}


class GitError(TianshuError):
    """git or gh is missing, or has failed."""


@dataclass(frozen=True, slots=True)
class Finished:
    status: int
    output: bytes
    complaint: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()


async def run(folder: Path, program: str, *words: str, stdin: bytes = b"") -> Finished:
    """It cannot reach the user's terminal, and it ends with all its children if the caller is cancelled."""
    environment = {name: value for name, value in os.environ.items() if name not in _DROPPED} | _UNATTENDED
    pipe = subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            program, *words, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
    except (OSError, ValueError) as error:
        if isinstance(error, FileNotFoundError) and folder.is_dir():
            raise GitError(f"{program} is not installed. Get it from {_HOMES[program]}.") from None
        raise GitError(f"Cannot run {program}: {error}") from None
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            output, complaint = await process.communicate(stdin)
    except TimeoutError:
        raise GitError(f"{program} did not finish in {PATIENCE_SECONDS} s. Try it in a terminal.") from None
    finally:
        if process.returncode is None:
            await _end(process)
    return Finished(await process.wait(), output, complaint.decode(errors="replace").strip())


async def git(folder: Path, *words: str, stdin: bytes = b"") -> bytes:
    done = await run(folder, "git", *_QUIET, *words, stdin=stdin)
    if done.status:
        raise GitError(f"git {words[0]} failed: {done.complaint or done.text}")
    return done.output


async def answer(folder: Path, *words: str) -> str:
    """Empty where git has none."""
    done = await run(folder, "git", *_QUIET, *words)
    return "" if done.status else done.text


async def commit_named(folder: Path, name: str) -> str:
    """Its full hash; empty if there is none."""
    return await answer(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")


def require_repository(project: Path) -> None:
    if not (project / ".git").exists():
        raise GitError(f"{project} is not in a git repository. `git init` makes it one.")


def names_in(listing: bytes) -> list[str]:
    """From the output of `-z`."""
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


async def _end(process: asyncio.subprocess.Process) -> None:
    """Politely at first, so that git removes its locks."""
    for forcibly in (False, True):
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL if forcibly else signal.SIGTERM)
            await asyncio.wait_for(process.wait(), 1)
            return
