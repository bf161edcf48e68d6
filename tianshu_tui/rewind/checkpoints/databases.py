"""SQLite keeps a database in several files. Mixing their versions corrupts it, so they go back together or stay."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.rewind.checkpoints.steps import OVERLAP, FileRestore
from tianshu_tui.rewind.checkpoints.versions import read_content

_SUFFIXES = ("-shm", "-wal", "-journal")
_SUFFIX = re.compile(r"-(shm|wal|journal)\Z")


def database_of(path: str) -> str:
    """Returns the database's main file if the path is named like one of the others, and else the path."""
    return _SUFFIX.sub("", path)


def apply_database_rules(steps: list[FileRestore], idle: Mapping[str, FileRestore]) -> list[FileRestore]:
    """Gives a database's files its label. `idle` has the logged files that need no change on their own."""
    result = {str(step.path): step for step in steps}
    known = {**idle, **result}
    for main in {database_of(path) for path, step in result.items() if not step.git_folder} & known.keys():
        others = [path for suffix in _SUFFIXES if (path := main + suffix) in known or os.path.isfile(path)]
        if not others:
            continue
        database = known[main]
        files = [*(known.get(path) or _unlogged(path, database) for path in others), database]
        # Any reader rewrites the shared memory file, and SQLite builds it again from the others.
        doubts = [_doubt(step) for step in files if not step.path.name.endswith("-shm")]
        doubt = OVERLAP if OVERLAP in doubts else max(doubts)
        for step in files:
            step = replace(step, label=database.label, forced_content=step.logged[0][0])
            result.pop(str(step.path), None)
            if step.forced_content != step.now:
                result[str(step.path)] = replace(step.kept(), doubt=doubt) if doubt else step.forced()
    return list(result.values())


def _unlogged(path: str, database: FileRestore) -> FileRestore:
    """Beside a database that is there, a file that the agent did not change holds somebody's later writes."""
    now = read_content(path)
    before = None if database.now and now and now.data else now
    return FileRestore(Path(path), "", now, now, logged=((before, before, False),))


def _doubt(step: FileRestore) -> str:
    is_changed_since = step.now not in (step.logged[0][0], step.logged[-1][1])
    return OVERLAP if is_changed_since else step.doubt
