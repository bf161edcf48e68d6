"""Which files a search or a diff would show."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from tianshu_tui.config.paths import repository_around
from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.shell.invocation import Conduct, Listing, Walk

_MOST_SEARCHES = 20


def searched_files(conducts: list[Conduct], disk: Disk) -> Iterator[list[Path] | None]:
    """One list for each search; None where the files are too many or cannot be found out."""
    searches = [
        (search, folder)
        for search, folder in dict.fromkeys((search, c.folder) for c in conducts for search in c.searches)
        if not (folder and isinstance(search, Walk)) or disk.is_folder(folder / search.start)
    ]
    for search, folder in searches:
        if folder is None or len(searches) > _MOST_SEARCHES:
            yield None
        else:
            yield _walked(search, folder, disk) if isinstance(search, Walk) else _listed(search, folder, disk)


def _listed(listing: Listing, folder: Path, disk: Disk) -> list[Path] | None:
    if (names := disk.listed_by(listing.words, folder)) is None:
        return None
    top = (repository_around(disk.resolve(folder)) or folder) if listing.from_repository else folder
    real = cache(lambda parent: disk.resolve(top / parent))
    return [real(parent + slash) / name for parent, slash, name in (name.rpartition("/") for name in names)]


def _walked(walk: Walk, folder: Path, disk: Disk) -> list[Path] | None:
    start = disk.resolve(folder / walk.start)
    files = disk.files(start, follow=walk.follow, skip=lambda name: _is_among(name, walk.exclude_folders))
    if files is None:
        return None
    # Only stars and question marks mean the same to every grep.
    if walk.include and not re.search(r"[\[\\/]", "".join(walk.include)):
        files = [path for path in files if _is_among(path.name, walk.include)]
    if walk.exclude:
        files = [path for path in files if not _is_among(path.name, walk.exclude)]
    return files + [disk.resolve(path) for path in files if walk.follow]


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(not re.search(r"[\[\\]", pattern) and fnmatchcase(name, pattern) for pattern in patterns)
