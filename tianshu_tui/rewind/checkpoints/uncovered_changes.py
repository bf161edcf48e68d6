"""Detects a command's changes that snapshots do not cover, so that a rewind can list what it cannot restore."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.attribution import ScanResult, top_ignore_rules
from tianshu_tui.rewind.checkpoints.first_snapshot import git_folders
from tianshu_tui.rewind.checkpoints.versions import lstat_or_none, stat_signature
from tianshu_tui.workspace.search.ignoring import ALWAYS_IGNORED, IgnoreRules

MAX_WALKED_ENTRIES = 500  # This limit applies once to the added folders and once to the ignored ones.
_MAX_WORDS = 100
_WORD = re.compile(r"""'([^'\n\0]+)'|"([^"\n\0]+)"|([^\s\0'"<>|&;()=]+)""")
_SKIPPED = IgnoreRules(ALWAYS_IGNORED)


class UncoveredChanges:
    """Create it just before the command starts, to record the state to compare with. It reads the disk."""

    def __init__(self, command: Command, project: Path, added: Sequence[Path]) -> None:
        words = (os.path.expanduser(match[match.lastindex or 0]) for match in _WORD.finditer(command.text))
        places = (os.path.join(command.cwd, word) for word in islice(words, _MAX_WORDS))
        paths = map(os.path.realpath, filter(os.path.exists, places))
        self.named_paths = {path: stat_signature(status) for path in paths if (status := lstat_or_none(path))}
        self._added = [str(folder) for folder in added if not folder.is_relative_to(project)]
        self._in_added = _walk(self._added)
        self._ignored = _walk(_ignored_at_top(project))
        self._reflog, self._reflog_size = os.devnull, 0
        with suppress(OSError):
            self._reflog = str(git_folders(project)[0] / "logs/HEAD")
            self._reflog_size = os.path.getsize(self._reflog)

    def changed(self) -> list[str]:
        """Returns the changed paths. A deleted folder ends in a slash, and new files count only in added folders."""
        found = []
        for path, before in (self.named_paths | self._ignored | self._in_added).items():
            status = lstat_or_none(path)
            if stat.S_ISDIR(before.mode) and not status:
                found.append(f"{path}/")
            elif stat.S_ISREG(before.mode) and (not status or stat_signature(status) != before):
                found.append(path)
        if len(self._in_added) < MAX_WALKED_ENTRIES:
            found += _walk(self._added).keys() - self._in_added.keys()
        return sorted(found)

    def head_move(self) -> str:
        """Returns the reflog's message, such as "commit: Fix the cart", or an empty string if HEAD has not moved."""
        with suppress(OSError), open(self._reflog, "rb") as reflog:
            reflog.seek(self._reflog_size)
            moves = [line.partition(b"\t") for line in reflog]
            return next((why for ids, _, why in moves if len(set(ids.split()[:2])) > 1), b"").decode(errors="replace")
        return ""


def _ignored_at_top(project: Path) -> list[str]:
    rules = top_ignore_rules(project)
    with suppress(OSError), os.scandir(project) as entries:
        return [each.path for each in islice(entries, MAX_WALKED_ENTRIES) if rules.is_ignored(each.name, each.is_dir())]
    return []


def _walk(roots: Iterable[str]) -> ScanResult:
    """Walks breadth first, and skips folders such as node_modules."""
    found: ScanResult = {}
    pending = deque(roots)
    while pending and len(found) < MAX_WALKED_ENTRIES:
        with suppress(OSError):
            status = os.lstat(path := pending.popleft())
            if _SKIPPED.is_ignored(os.path.basename(path), is_folder := stat.S_ISDIR(status.st_mode)):
                continue
            found[path] = stat_signature(status)
            if is_folder and len(pending) < MAX_WALKED_ENTRIES:
                with os.scandir(path) as entries:
                    pending += (entry.path for entry in islice(entries, MAX_WALKED_ENTRIES))
    return found
