"""The one place that starts git in a repository, outside the sandbox. The model's own commands go through the shell.

A sandboxed command can make a repository, and a repository's config can name programs to run. So the caller chooses how
much git may trust, with one of four functions, and then calls `run` or `run_blocking` on the result.
"""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.threads import spawn_with_cleanup
from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import find_program, trusted_environment

TIMEOUT_SECONDS = 300  # A push may run a hook that runs the tests.
MAX_OUTPUT_BYTES = 256 << 20
_CONFIG_TIMEOUT_SECONDS = 5
_WEBSITES = {"git": "https://git-scm.com", "gh": "https://cli.github.com"}
_COMMON_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit")
# A git hook that starts Tianshu has these set, and they would point at the index of the commit being made.
_UNSET = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GH_FORCE_TTY", "GPG_TTY")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
_SKIP_SUBMODULES = "--ignore-submodules=dirty"  # A submodule has a config of its own.
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", _SKIP_SUBMODULES)
_SAFE_OPTIONS = {"status": (_SKIP_SUBMODULES,), "diff": _PLAIN_DIFF, "show": _PLAIN_DIFF, "log": _PLAIN_DIFF}
# These subcommands read or write the files' content, and so would run filters on it.
_RUN_FILTERS = (*_SAFE_OPTIONS, "worktree", "read-tree", "cat-file")
_SETTINGS = (f"core.hooksPath={os.devnull}", "log.showSignature=false", "core.quotePath=false", "color.status=false")


class GitResult(Value):
    status: int
    output: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace").strip()


class GitLaunch(Value):
    """A process that is ready to start. It has no access to the user's terminal."""

    program: str
    args: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    wrapper: Sequence[str] = ()  # A command, such as bubblewrap, that runs the program.

    async def run(self, stdin: bytes = b"", timeout: int = TIMEOUT_SECONDS, stop_after: int | None = None) -> GitResult:
        """Raises `OSError`. A cancellation stops the process with all its children.

        Printing more than `stop_after` bytes stops it too. Without `stop_after`, too much output is an error.
        """
        argv, pipe, env = self._argv(), subprocess.PIPE, self.environment
        try:
            spawning = asyncio.create_subprocess_exec(
                *argv, cwd=self.folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
            process = await spawn_with_cleanup(spawning, _terminate)
        except (OSError, ValueError) as error:
            raise OSError(f"Cannot run {self.program}: {error}") from None
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            async with asyncio.timeout(timeout):
                output, stderr = await asyncio.gather(
                    _read(process, process.stdout, stop_after or MAX_OUTPUT_BYTES),
                    _read(process, process.stderr, MAX_OUTPUT_BYTES),
                )
                status = await process.wait()
        except TimeoutError:
            raise TimeoutError(f"{self.program} did not finish in {timeout} s. Try it in a terminal.") from None
        finally:
            if process.returncode is None:
                await _terminate(process)
        if max(len(output), len(stderr)) > MAX_OUTPUT_BYTES:
            limit = MAX_OUTPUT_BYTES >> 20
            raise OSError(f"{self.program} printed over {limit} MB, and was stopped. Try it in a terminal.")
        return GitResult(status, output, stderr.decode(errors="replace").strip())

    def run_blocking(
        self, timeout: float, stdin: bytes = b"", on_start: Callable[[subprocess.Popen[bytes]], None] | None = None
    ) -> GitResult:
        """Raises `OSError`. `on_start` gets the process, so that another thread can kill it."""
        argv, pipe, env = self._argv(), subprocess.PIPE, self.environment
        source = pipe if stdin else subprocess.DEVNULL  # ripgrep would search a pipe instead of the folder.
        try:
            process = subprocess.Popen(
                argv, cwd=self.folder, env=env, stdin=source, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except ValueError as error:
            raise OSError(str(error)) from None
        with process:
            try:
                if on_start:
                    on_start(process)
                output, stderr = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"{self.program} {self.args[0]} took over {timeout} s") from None
            finally:
                process.kill()
        return GitResult(process.returncode, output, stderr.decode(errors="replace").strip())

    def _argv(self) -> list[str]:
        if path := find_program(self.program):
            return [*self.wrapper, path, *self.args]
        advice = f" Get it from {_WEBSITES[self.program]}." if self.program in _WEBSITES else ""
        raise FileNotFoundError(f"{self.program} is not installed.{advice}")


def with_hooks(folder: Path, args: Sequence[str]) -> GitLaunch:
    """Runs the repository's hooks and filters, as the user's own git would. Use it only for what the user asks for."""
    environment = _environment(offline=False)
    if args[0] == "push":  # The user's hook may need the project's tools, which come last so as to replace nothing.
        environment["PATH"] += os.pathsep + os.environ.get("PATH", os.defpath)
    return GitLaunch("git", [*_COMMON_OPTIONS, *args], folder, environment)


def without_hooks(folder: Path, args: Sequence[str], *, offline: bool = True) -> GitLaunch:
    """Runs no hook, filter or diff driver that the repository names. It blocks, and may raise `OSError`."""
    subcommand, *rest = args
    filters = _repository_filters(folder) if subcommand in _RUN_FILTERS else []
    options = [arg for setting in (*_SETTINGS, *(f"{key}=" for key in filters)) for arg in ("-c", setting)]
    args = [*_COMMON_OPTIONS, *options, subcommand, *_SAFE_OPTIONS.get(subcommand, ()), *rest]
    return GitLaunch("git", args, folder, _environment(offline=offline))


def bare_without_hooks(
    git_dir: Path,
    args: Sequence[str],
    settings: Sequence[tuple[str, str]],
    variables: Mapping[str, str],
    wrapper: Sequence[str],
) -> GitLaunch:
    """For a worker's bare clone. The settings go in the environment, because other users can read arguments."""
    environment = _environment(offline=False) | {"GIT_DIR": str(git_dir), "GIT_COMMON_DIR": str(git_dir), **variables}
    settings = [("core.hooksPath", os.devnull), ("core.fsmonitor", "false"), *settings]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings, first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    environment["GIT_CONFIG_COUNT"] = str(first + len(settings))
    return GitLaunch("git", args, Path(variables.get("GIT_WORK_TREE", git_dir.parent)), environment, wrapper)


def isolated(git_dir: Path, work_tree: Path | None, args: Sequence[str]) -> GitLaunch:
    """For a git folder that only Tianshu writes to. Git gets none of the user's environment, config or attributes."""
    environment = {name: value for name, value in trusted_environment().items() if name in ("PATH", "SYSTEMROOT")}
    environment |= {"GIT_DIR": str(git_dir), "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    environment |= {"GIT_ATTR_NOSYSTEM": "1", "GIT_FLUSH": "0"}
    if work_tree:
        environment["GIT_WORK_TREE"] = str(work_tree)
    return GitLaunch("git", args, work_tree or git_dir, environment)


def other_program(program: str, folder: Path, args: Sequence[str], *, offline: bool = True) -> GitLaunch:
    """For gh or ripgrep, which read the repository too and so get git's environment."""
    return GitLaunch(program, args, folder, _environment(offline=offline))


def _environment(*, offline: bool) -> dict[str, str]:
    """When it is online, a partial clone fetches what it lacks through the transport that its config names."""
    kept = {name: value for name, value in trusted_environment().items() if name not in _UNSET}
    return kept | _NO_PROMPTS | ({"GIT_ALLOW_PROTOCOL": ""} if offline else {})


def _repository_filters(folder: Path) -> list[str]:
    launch = without_hooks(folder, ["config", "-z", "--show-scope", "--name-only", "--list"])
    if (listing := launch.run_blocking(_CONFIG_TIMEOUT_SECONDS)).status:
        raise OSError(f"git cannot list its settings: {listing.stderr}")
    fields = os.fsdecode(listing.output).split("\0")
    local = [key for scope, key in zip(fields[::2], fields[1::2], strict=False) if scope in ("local", "worktree")]
    keys = [key for key in local if key.startswith(("filter.", "lfs.extension."))]
    if odd := next((key for key in keys if "=" in key), None):
        raise OSError(f"git's setting {odd} cannot be turned off for this. Rename that filter.")
    return keys


async def _read(process: asyncio.subprocess.Process, stream: asyncio.StreamReader, limit: int) -> bytes:
    """Returns at most one byte more than `limit`."""
    try:
        start = await stream.readexactly(limit + 1)
    except asyncio.IncompleteReadError as short:
        return short.partial
    _signal(process, force=False)
    while await stream.read(1 << 16):  # To asyncio, a process has not ended while its pipes are open.
        pass
    return start


async def _terminate(process: asyncio.subprocess.Process) -> None:
    """Sends SIGTERM before SIGKILL, so that git removes its locks."""
    for force in (False, True):
        _signal(process, force=force)
        with suppress(TimeoutError):
            await with_timeout(process.wait(), 1)
            return


def _signal(process: asyncio.subprocess.Process, *, force: bool) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL if force else signal.SIGTERM)
