"""Running git or gh on Tianshu's own account. What the model asks to run goes through the shell instead."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.values import Value

PATIENCE_SECONDS = 300  # A push may run a hook that runs the tests.
# A git hook that starts Tianshu has these set, and they would point at the index of the commit being made.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GH_FORCE_TTY", "GPG_TTY")
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
_QUIET = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit")
_HOMES = {"git": "https://git-scm.com", "gh": "https://cli.github.com"}


class GitError(TianshuError):
    """git or gh is missing, or has failed."""


class Finished(Value):
    status: int
    output: bytes
    complaint: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()


async def run(folder: Path, program: str, *words: str, stdin: bytes = b"", offline: bool = False) -> Finished:
    """It cannot reach the user's terminal, and it ends with all its children if the caller is cancelled."""
    environment = {name: value for name, value in os.environ.items() if name not in _DROPPED} | _UNATTENDED
    if offline:
        environment["GIT_ALLOW_PROTOCOL"] = ""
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
    return _output(await run(folder, "git", *_QUIET, *words, stdin=stdin), words[0])


async def changed_names(folder: Path, subcommand: str, *words: str, offline: bool = True) -> list[str]:
    """The fields that diff, show or log prints. No program that the repository names is started, as a sandboxed
    command may have made that repository. Only a partial clone ever needs to go online for this."""
    listing = await run(folder, "git", *_QUIET, "config", "-z", "--show-scope", "--name-only", "--list")
    fields, settings = names_in(listing.output), [f"core.hooksPath={os.devnull}", "log.showSignature=false"]
    for scope, key in zip(fields[::2], fields[1::2], strict=True):
        if key.startswith("filter.") and scope in ("local", "worktree"):
            if "=" in key:
                raise GitError(f"git's setting {key} cannot be turned off for this. Rename that filter.")
            settings.append(f"{key}=")
    options = [word for setting in settings for word in ("-c", setting)]
    plain = ("-z", "--no-relative", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
    done = await run(folder, "git", *_QUIET, *options, subcommand, *plain, *words, offline=offline)
    return names_in(_output(done, subcommand))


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


def _output(done: Finished, subcommand: str) -> bytes:
    if done.status:
        raise GitError(f"git {subcommand} failed: {done.complaint or done.text}")
    return done.output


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
