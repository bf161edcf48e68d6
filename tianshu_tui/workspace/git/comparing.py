"""Compares two states of a repository. Git lists the changed files, and `files.comparison` diffs their content."""

import asyncio
import stat
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.comparison import COMPARED_FILE_BYTES, TOO_LARGE, WITHHELD, Comparison, MayShow
from tianshu_tui.workspace.git.commands import (
    GitError,
    diff_fields,
    git_without_hooks,
    require_repository,
    resolve_commit,
    try_git_without_hooks,
)
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK, REGULAR, join_lines, split_names

MAX_FILES = 2_000
MAX_TOTAL_BYTES = 64 * 2**20
_NO_FILE, _SUBMODULE = "000000", "160000"
_NOT_FILES = {LINK: "a link", _SUBMODULE: "a repository of its own"}


class DiffRange(Value):
    """What to compare `start` with: `end`, the index if `staged`, or else the files on disk, untracked ones too."""

    start: str = "HEAD"
    end: str = ""
    staged: bool = False

    @property
    def args(self) -> list[str]:
        return [*(["--cached"] if self.staged else ()), self.start, *([self.end] if self.end else ())]

    @property
    def ends_on_disk(self) -> bool:
        return not (self.end or self.staged)


class _DiffEntry(Value):
    name: str
    old_name: str
    modes: tuple[str, str] = (_NO_FILE, REGULAR)
    blobs: tuple[str, str] = ("", "")  # Empty where there is no file, or it is the one on disk.


async def compare(
    project: Path, span: DiffRange, may_show: MayShow, *, within: Path | None = None, renames: bool = True
) -> list[Comparison]:
    require_repository(project)
    entries = await _list_entries(project, span, f":(literal){within or project}", renames)
    if len(entries) > MAX_FILES:
        raise GitError(
            f"{len(entries):,} files differ, and the limit is {MAX_FILES:,}. Commit some, or add them to .gitignore."
        )
    filtered = await _filtered_files(project, entries) if span.ends_on_disk else set()

    def skip_reason(file: _DiffEntry) -> str:
        if not (may_show(project / file.name) and may_show(project / file.old_name)):
            return WITHHELD
        special = next((_NOT_FILES[mode] for mode in file.modes if mode in _NOT_FILES), "")
        return special or ("stored through a git filter" if file.name in filtered else "")

    skip_reasons = await asyncio.to_thread(lambda: {file: skip_reason(file) for file in entries})
    wanted = [blob for file in entries if not skip_reasons[file] for blob in file.blobs if blob]
    blobs = await _read_blobs(project, wanted)
    return await asyncio.to_thread(lambda: list(_comparisons(project, skip_reasons, blobs)))


async def empty_tree(project: Path) -> str:
    """Returns the id of the empty tree, which a first commit is compared with."""
    return (await git_without_hooks(project, "hash-object", "-t", "tree", "--stdin")).decode().strip()


async def range_of_commit(project: Path, commit: str) -> DiffRange:
    return DiffRange(await resolve_commit(project, f"{commit}^") or await empty_tree(project), commit)


async def fork_point(project: Path, base: str, branch: str = "HEAD") -> str:
    if not (fork := await try_git_without_hooks(project, "merge-base", "--end-of-options", base, branch)):
        raise GitError(f"{base} shares no history with {branch}. Name another base.")
    return fork


async def _list_entries(project: Path, span: DiffRange, pathspec: str, renames: bool) -> list[_DiffEntry]:
    args = span.args
    if span.start == "HEAD" and not await resolve_commit(project, "HEAD"):
        args[args.index("HEAD")] = await empty_tree(project)
    options = ("--raw", "--no-abbrev", "--find-renames" if renames else "--no-renames")

    async def untracked_names() -> list[str]:
        others = ("ls-files", "-z", "--others", "--exclude-standard", "--", pathspec)
        return split_names(await git_without_hooks(project, *others)) if span.ends_on_disk else []

    changed, untracked = await asyncio.gather(
        diff_fields(project, "diff", *options, *args, "--", pathspec, offline=False), untracked_names()
    )
    entries = {file.name: file for file in _parse_raw_diff(changed, span.ends_on_disk)}
    for name in untracked:
        # A file that was only taken out of the index is listed twice: as deleted, and as untracked.
        known = entries.get(name) or _DiffEntry(name, name)
        entries[name] = _DiffEntry(name, name, (known.modes[0], REGULAR), (known.blobs[0], ""))
    return [entries[name] for name in sorted(entries)]


def _parse_raw_diff(fields: list[str], ends_on_disk: bool) -> Iterator[_DiffEntry]:
    rest = iter(fields)
    for head in rest:
        old_mode, new_mode, old_blob, new_blob, status = head.removeprefix(":").split()
        old_name = next(rest)
        name = next(rest) if status[0] in "RC" else old_name
        old_blob = "" if old_mode == _NO_FILE else old_blob
        new_blob = "" if new_mode == _NO_FILE or ends_on_disk else new_blob
        yield _DiffEntry(name, old_name, (old_mode, new_mode), (old_blob, new_blob))


async def _filtered_files(project: Path, entries: Sequence[_DiffEntry]) -> set[str]:
    """Lists the files under a filter such as LFS or git-crypt, whose stored bytes are not the file's content."""
    names = join_lines([file.name for file in entries if file.blobs[0]], "\0")
    output = await git_without_hooks(project, "check-attr", "-z", "--stdin", "filter", stdin=names) if names else b""
    values = zip((fields := split_names(output))[::3], fields[2::3], strict=False)
    return {name for name, value in values if value not in ("unspecified", "unset")}


async def _read_blobs(project: Path, wanted: Sequence[str]) -> dict[str, bytes]:
    """Leaves out the blobs that are too large."""
    if not wanted:
        return {}
    sizes = await git_without_hooks(project, "cat-file", "--batch-check=%(objectsize)", stdin=join_lines(wanted))
    small, free_bytes = {}, MAX_TOTAL_BYTES
    for blob, size in zip(wanted, sizes.splitlines(), strict=True):
        if size.isdigit() and int(size) <= min(COMPARED_FILE_BYTES, free_bytes):
            small[blob], free_bytes = int(size), free_bytes - int(size)
    stream, blobs = BytesIO(await git_without_hooks(project, "cat-file", "--batch", stdin=join_lines(small))), {}
    for blob, length in small.items():
        stream.readline()
        blobs[blob] = stream.read(length + 1)[:-1]
    return blobs


def _comparisons(project: Path, skip_reasons: dict[_DiffEntry, str], blobs: dict[str, bytes]) -> Iterator[Comparison]:
    free_bytes = MAX_TOTAL_BYTES
    for file, reason in skip_reasons.items():
        path = project / file.name
        before, after = (blobs.get(blob) for blob in file.blobs)
        if not reason and any(blob and blob not in blobs for blob in file.blobs):
            reason = TOO_LARGE
        if not reason and file.modes[1] != _NO_FILE and not file.blobs[1]:
            after, reason = _read_from_disk(path, min(COMPARED_FILE_BYTES, free_bytes))
            free_bytes -= len(after or b"")
        renamed_from = "" if file.old_name == file.name else file.old_name
        if reason:
            yield Comparison(path, file.name, skip_reason=reason)
        else:
            yield Comparison(path, file.name, before, after, "", renamed_from, file.modes[0] == EXECUTABLE)


def _read_from_disk(path: Path, limit: int) -> tuple[bytes | None, str]:
    """Returns the file's content, or else the reason that it cannot be compared."""
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            return None, _NOT_FILES[_SUBMODULE if stat.S_ISDIR(status.st_mode) else LINK]
        return (path.read_bytes(), "") if status.st_size <= limit else (None, TOO_LARGE)
    except OSError as error:
        return None, f"cannot be read: {error.strerror}"
