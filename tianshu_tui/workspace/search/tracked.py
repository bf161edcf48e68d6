"""Finds the files that git tracks although the ignore rules leave them out, such as code in `src/target/`."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.workspace.git.commands import GitError, git_without_hooks
from tianshu_tui.workspace.git.formats import split_names
from tianshu_tui.workspace.search.ignoring import ALWAYS_IGNORED, SearchScope


async def tracked_but_ignored(folder: Path) -> list[str]:
    """Returns paths relative to the folder. There are none outside a repository."""
    with suppress(GitError):
        if folder.is_dir():
            rules = (f"--exclude={rule}" for rule in ALWAYS_IGNORED)
            listing = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard", *rules)
            return list(dict.fromkeys(split_names(await git_without_hooks(folder, *listing, offline=True))))
    return []


def with_tracked_folders(scope: SearchScope, tracked: list[str]) -> SearchScope:
    """A folder with tracked files holds source whatever its name, so its new files are searched too."""
    folders = {
        "/".join(parts[: depth + 1])
        for parts in {tuple(path.split("/")[:-1]) for path in tracked}
        for depth, name in enumerate(parts)
        if f"{name}/" in ALWAYS_IGNORED
    }
    escaped = (re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", scope.prefix + folder) for folder in sorted(folders))
    by_name, others = scope.inherited[: len(ALWAYS_IGNORED)], scope.inherited[len(ALWAYS_IGNORED) :]
    return replace(scope, inherited=(*by_name, *(f"!/{folder}/" for folder in escaped), *others))


def regular_files(folder: Path, paths: list[str]) -> list[str]:
    """Leaves out what has been deleted, and what is reached through a link."""
    return [path for path in paths if (full := folder / path).is_file() and Path(os.path.realpath(full)) == full]
