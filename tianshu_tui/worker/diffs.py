"""Computes the diff that a task's owner sees. It lists every file, also one whose lines are secret or do not fit."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import MAX_DIFF_BYTES
from tianshu_tui.worker.clone import Clone
from tianshu_tui.worker.worktree import TaskWorktree

LARGE_LINES = 2000  # In a diff that does not fit, files with more changed lines give way to the others.
MAX_EXCLUDED = 100  # Their names go on a command line.
_DIFF_TREE = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
_LAST_NOTE_BYTES = 100


class DiffedFile(Value):
    names: tuple[str, ...]  # A renamed file has two.
    blobs: str
    added: int
    removed: int

    @property
    def header(self) -> str:
        """The line with which git begins the file's patch."""
        old, new = (_quoted(name) for name in (f"a/{self.names[0]}", f"b/{self.names[-1]}"))
        return f"diff --git {old} {new}"

    def summary(self, reason: str) -> bytes:
        return _utf8(f"{self.header}\nindex {self.blobs}\n[Not shown, +{self.added} -{self.removed}: {reason}.]\n")


async def current_diff(worktree: TaskWorktree, base: str) -> str:
    return await diff_between(worktree, base, await worktree.live_snapshot())


async def diff_between(worktree: TaskWorktree, base: str, commit: str) -> str:
    if not (files := await _changed_files(worktree.clone, base, commit)):
        return ""
    patches, is_whole = await _patches(worktree.clone, base, commit, [])
    large = sorted((file for file in files if file.added + file.removed > LARGE_LINES), key=lambda file: -file.added)
    if large and not is_whole:
        patches, _ = await _patches(worktree.clone, base, commit, large[:MAX_EXCLUDED])
    secrets = set(worktree.secrets_among(name for file in files for name in file.names))
    summaries = [file.summary("it may hold secrets" if secrets & {*file.names} else "too large") for file in files]
    room, parts = MAX_DIFF_BYTES - sum(map(len, summaries)), []
    for file, summary in zip(files, summaries, strict=True):
        patch = b"" if secrets & {*file.names} else patches.get(file.header, b"")
        lacks_lines = file.added + file.removed and b"\n@@" not in patch
        parts.append(summary if not patch or lacks_lines or len(patch) - len(summary) > room else patch)
        room -= len(parts[-1]) - len(summary)
    return _joined(parts)


async def _changed_files(clone: Clone, base: str, commit: str) -> list[DiffedFile]:
    """Git prints a record that begins with a colon for each file, and then the counts for each, in the same order."""
    fields = iter((await clone.git(*_DIFF_TREE, "-z", "--raw", "--numstat", base, commit)).split("\0"))
    records: list[tuple[tuple[str, ...], str]] = []
    files: list[DiffedFile] = []
    for field in filter(None, fields):
        if field.startswith(":"):
            *_, old, new, status = field.split()
            records.append(((next(fields), next(fields)) if "R" in status else (next(fields),), f"{old:.8}..{new:.8}"))
            continue
        added, removed, name = field.split("\t", 2)
        if not name:  # A renamed file's two names follow.
            next(fields), next(fields)
        files.append(DiffedFile(*records[len(files)], int(added.strip("-") or 0), int(removed.strip("-") or 0)))
    return files


async def _patches(
    clone: Clone, base: str, commit: str, excluded: Sequence[DiffedFile]
) -> tuple[dict[str, bytes], bool]:
    """Returns the patches that fit the limit, by their headers, and whether those are all."""
    limit = f"core.bigFileThreshold={MAX_DIFF_BYTES}"  # Git treats a larger file as binary, and prints none of it.
    paths = [f":(literal,exclude){name}" for file in excluded for name in file.names]
    output = await clone.limited_output(MAX_DIFF_BYTES, "-c", limit, *_DIFF_TREE, "-p", base, commit, "--", *paths)
    patches = defaultdict[str, bytes](bytes)  # A file that became a link has two patches under one header.
    parts, is_whole = re.split(rb"(?m)^(?=diff --git )", output), len(output) <= MAX_DIFF_BYTES
    for part in parts if is_whole else parts[:-1]:
        patches[os.fsdecode(part.partition(b"\n")[0])] += _utf8(part.decode(errors="replace"))
    return patches, is_whole


def _joined(parts: list[bytes]) -> str:
    """Only a change to some 20,000 files leaves no room even for their names."""
    size, count = sum(map(len, parts)), len(parts)
    if size > MAX_DIFF_BYTES:
        while size > MAX_DIFF_BYTES - _LAST_NOTE_BYTES:
            size -= len(parts.pop())
        parts.append(_utf8(f"[{count - len(parts):,} more files are not listed.]\n"))
    return b"".join(parts).decode()


def _quoted(name: str) -> str:
    """JSON escapes quotes, tabs and line ends as git does. A file with a rarer control character is only listed."""
    quoted = json.dumps(name, ensure_ascii=False)
    return name if quoted == f'"{name}"' else quoted


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
