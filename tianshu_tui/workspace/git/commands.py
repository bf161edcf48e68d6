"""Git commands in the user's repository. They start through `policy.git_launcher`, and fail with `GitError`."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tianshu_tui.config.paths import is_repository
from tianshu_tui.policy.git_launcher import GitResult, with_hooks, without_hooks
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.workspace.git.formats import split_names


class GitError(TianshuError):
    """git or gh is missing, or has failed."""


@contextmanager
def as_git_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GitError(str(error)) from None


async def git_with_hooks(folder: Path, *args: str) -> bytes:
    with as_git_error():
        return _output(await with_hooks(folder, args).run(), args[0])


async def git_without_hooks(folder: Path, *args: str, stdin: bytes = b"", offline: bool = False) -> bytes:
    return _output(await _run_without_hooks(folder, args, stdin, offline), args[0])


async def try_git_without_hooks(folder: Path, *args: str) -> str:
    """Returns git's output as text, or an empty string if git fails."""
    result = await _run_without_hooks(folder, args)
    return "" if result.status else result.text


async def diff_fields(folder: Path, subcommand: str, *args: str, offline: bool = True) -> list[str]:
    """Returns the fields that diff, show or log prints. Only a partial clone ever needs to go online for this."""
    return split_names(await git_without_hooks(folder, subcommand, "-z", "--no-relative", *args, offline=offline))


async def resolve_commit(folder: Path, name: str) -> str:
    """Returns the commit's full hash, or an empty string if there is no such commit."""
    commit = f"{name}^{{commit}}"
    return await try_git_without_hooks(folder, "rev-parse", "--quiet", "--verify", "--end-of-options", commit)


def require_repository(project: Path) -> None:
    if not is_repository(project):
        raise GitError(f"{project} is not in a git repository. `git init` makes it one.")


async def _run_without_hooks(folder: Path, args: Sequence[str], stdin: bytes = b"", offline: bool = False) -> GitResult:
    with as_git_error():
        launch = await asyncio.to_thread(without_hooks, folder, args, offline=offline)
        return await launch.run(stdin)


def _output(result: GitResult, subcommand: str) -> bytes:
    if result.status:
        raise GitError(f"git {subcommand} failed: {result.stderr or result.text}")
    return result.output
