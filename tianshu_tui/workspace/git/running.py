"""Running git or gh on Tianshu's own account. What the model asks to run goes through the shell instead."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tianshu_tui.base.threads import spawned
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import is_repository
from tianshu_tui.config.programs import find_program
from tianshu_tui.policy.quiet_git import QUIET, git_environment, question
from tianshu_tui.protocol.errors import TianshuError

PATIENCE_SECONDS = 300  # A push may run a hook that runs the tests.
MOST_OUTPUT_BYTES = 256 << 20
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


async def run(
    folder: Path,
    program: str,
    *words: str,
    stdin: bytes = b"",
    offline: bool = False,
    variables: Mapping[str, str] | None = None,
    seconds: float | None = None,
    wrapper: Sequence[str] = (),
    enough: int | None = None,
) -> Finished:
    """It cannot reach the user's terminal, and it ends with all its children if the caller is cancelled.

    It is also ended once it has printed over `enough` bytes. Without that, too much output is an error.
    """
    command = [*wrapper, _installed(program), *words]
    environment = {**git_environment(offline=offline), **(variables or {})}
    seconds = seconds or PATIENCE_SECONDS
    if "push" in words:  # The user's hook may need the project's tools, which come last so as to replace nothing.
        environment["PATH"] += os.pathsep + os.environ.get("PATH", os.defpath)
    pipe = subprocess.PIPE
    try:
        spawning = asyncio.create_subprocess_exec(
            *command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        process = await spawned(spawning, _end)
    except (OSError, ValueError) as error:
        raise GitError(f"Cannot run {program}: {error}") from None
    assert process.stdin and process.stdout and process.stderr
    try:
        process.stdin.write(stdin)
        process.stdin.close()
        async with asyncio.timeout(seconds):
            output, complaint = await asyncio.gather(
                _read(process, process.stdout, enough or MOST_OUTPUT_BYTES),
                _read(process, process.stderr, MOST_OUTPUT_BYTES),
            )
            status = await process.wait()
    except TimeoutError:
        raise GitError(f"{program} did not finish in {seconds} s. Try it in a terminal.") from None
    finally:
        if process.returncode is None:
            await _end(process)
    if max(len(output), len(complaint)) > MOST_OUTPUT_BYTES:
        raise GitError(f"{program} printed over {MOST_OUTPUT_BYTES >> 20} MB, and was stopped. Try it in a terminal.")
    return Finished(status, output, complaint.decode(errors="replace").strip())


async def git(folder: Path, *words: str, stdin: bytes = b"") -> bytes:
    return _output(await run(folder, "git", *QUIET, *words, stdin=stdin), words[0])


async def changed_names(folder: Path, subcommand: str, *words: str, offline: bool = True) -> list[str]:
    """The fields that diff, show or log prints. Only a partial clone ever needs to go online for this."""
    done = await _ask(folder, [subcommand, "-z", "--no-relative", *words], offline=offline)
    return names_in(_output(done, subcommand))


async def inquire(folder: Path, *words: str) -> bytes:
    """Starts no hook or filter that the repository names."""
    return _output(await _ask(folder, words, offline=False), words[0])


async def answer(folder: Path, *words: str) -> str:
    """Empty where git has none."""
    done = await _ask(folder, words, offline=False)
    return "" if done.status else done.text


async def commit_named(folder: Path, name: str) -> str:
    """Its full hash; empty if there is none."""
    return await answer(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")


def require_repository(project: Path) -> None:
    if not is_repository(project):
        raise GitError(f"{project} is not in a git repository. `git init` makes it one.")


def names_in(listing: bytes) -> list[str]:
    """From the output of `-z`."""
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


async def _ask(folder: Path, words: Sequence[str], *, offline: bool) -> Finished:
    _installed("git")
    try:
        asked = await asyncio.to_thread(question, folder, words)
    except OSError as error:
        raise GitError(str(error)) from None
    return await run(folder, "git", *asked, offline=offline)


def _installed(program: str) -> str:
    if path := find_program(program):
        return path
    raise GitError(f"{program} is not installed. Get it from {_HOMES[program]}.")


def _output(done: Finished, subcommand: str) -> bytes:
    if done.status:
        raise GitError(f"git {subcommand} failed: {done.complaint or done.text}")
    return done.output


async def _read(process: asyncio.subprocess.Process, stream: asyncio.StreamReader, most: int) -> bytes:
    """At most one byte more than `most`."""
    try:
        start = await stream.readexactly(most + 1)
    except asyncio.IncompleteReadError as short:
        return short.partial
    _signal(process, forcibly=False)
    while await stream.read(1 << 16):  # To asyncio, a process has not ended while its pipes are open.
        pass
    return start


async def _end(process: asyncio.subprocess.Process) -> None:
    """Politely at first, so that git removes its locks."""
    for forcibly in (False, True):
        _signal(process, forcibly=forcibly)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 1)
            return


def _signal(process: asyncio.subprocess.Process, *, forcibly: bool) -> None:
    with contextlib.suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL if forcibly else signal.SIGTERM)
