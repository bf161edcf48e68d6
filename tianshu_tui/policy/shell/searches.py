"""Lists the files whose contents a search or a diff would show."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from tianshu_tui.config.paths import find_repository_root
from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.invocation import FolderWalk, ListedFiles, ProgramEffects

_MAX_SEARCHES = 20


def searched_files(programs: list[ProgramEffects]) -> Iterator[list[Path] | None]:
    """Yields one list for each search, or None where the files are too many or cannot be determined."""
    searches = [
        (search, folder)
        for search, folder in dict.fromkeys((search, p.folder) for p in programs for search in p.searches)
        if not (folder and isinstance(search, FolderWalk)) or disk.is_folder(folder / search.start)
    ]
    for search, folder in searches:
        if folder is None or len(searches) > _MAX_SEARCHES:
            yield None
        else:
            yield _walk(search, folder) if isinstance(search, FolderWalk) else _list(search, folder)


def _list(listing: ListedFiles, folder: Path) -> list[Path] | None:
    if (names := disk.run_listing(listing.words, folder)) is None:
        return None
    root = (find_repository_root(disk.resolve(folder)) or folder) if listing.from_repository else folder
    real = cache(lambda parent: disk.resolve(root / parent))
    return [real(parent + slash) / name for parent, slash, name in (name.rpartition("/") for name in names)]


def _walk(walk: FolderWalk, folder: Path) -> list[Path] | None:
    start = disk.resolve(folder / walk.start)
    files = disk.files(start, follow=walk.follow, skip=lambda name: _matches_any(name, walk.exclude_folders))
    if files is None:
        return None
    # Only `*` and `?` mean the same in every version of grep.
    if walk.include and not re.search(r"[\[\\/]", "".join(walk.include)):
        files = [path for path in files if _matches_any(path.name, walk.include)]
    files = [path for path in files if not _matches_any(path.name, walk.exclude)]
    return files + [disk.resolve(path) for path in files if walk.follow]


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(not re.search(r"[\[\\]", pattern) and fnmatchcase(name, pattern) for pattern in patterns)
