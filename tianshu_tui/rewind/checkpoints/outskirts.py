"""Notices what a command does where snapshots do not reach, so that going back can name it."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.blame import Glance, rules_of
from tianshu_tui.rewind.checkpoints.seeding import git_folders
from tianshu_tui.rewind.checkpoints.versions import stamp, status_of
from tianshu_tui.workspace.search.ignoring import JUNK, Rules

MOST_WALKED = 500  # Entries of the added folders, and as many of the ignored ones.
_MOST_WORDS = 100
_WORD = re.compile(r"""'([^'\n\0]+)'|"([^"\n\0]+)"|([^\s\0'"<>|&;()=]+)""")
_JUNK = Rules(JUNK)


class Outskirts:
    """Made just before the command starts. It reads the disk."""

    def __init__(self, command: Command, project: Path, added: Sequence[Path]) -> None:
        words = (os.path.expanduser(match[match.lastindex or 0]) for match in _WORD.finditer(command.text))
        places = (os.path.join(command.cwd, word) for word in islice(words, _MOST_WORDS))
        paths = map(os.path.realpath, filter(os.path.exists, places))
        self.named = {path: stamp(status) for path in paths if (status := status_of(path))}
        self._added = [str(folder) for folder in added if not folder.is_relative_to(project)]
        self._in_added = _walk(self._added)
        self._ignored = _walk(_ignored_at_top(project))
        self._reflog, self._reflog_size = os.devnull, 0
        with suppress(OSError):
            self._reflog = str(git_folders(project)[0] / "logs/HEAD")
            self._reflog_size = os.path.getsize(self._reflog)

    def changed(self) -> list[str]:
        """A folder that is gone ends in a slash. New files count only in added folders: elsewhere nothing is lost."""
        found = []
        for path, before in (self.named | self._ignored | self._in_added).items():
            status = status_of(path)
            if stat.S_ISDIR(before.mode) and not status:
                found.append(f"{path}/")
            elif stat.S_ISREG(before.mode) and (not status or stamp(status) != before):
                found.append(path)
        if len(self._in_added) < MOST_WALKED:
            found += _walk(self._added).keys() - self._in_added.keys()
        return sorted(found)

    def head_move(self) -> str:
        """In git's words, such as "commit: Fix the cart". Empty if HEAD has not moved."""
        with suppress(OSError), open(self._reflog, "rb") as reflog:
            reflog.seek(self._reflog_size)
            moves = [line.partition(b"\t") for line in reflog]
            return next((why for ids, _, why in moves if len(set(ids.split()[:2])) > 1), b"").decode(errors="replace")
        return ""


def _ignored_at_top(project: Path) -> list[str]:
    rules = rules_of(project)
    with suppress(OSError), os.scandir(project) as entries:
        return [each.path for each in islice(entries, MOST_WALKED) if rules.verdict(each.name, each.is_dir())]
    return []


def _walk(roots: Iterable[str]) -> Glance:
    """The shallowest first, and not into the likes of node_modules."""
    found: Glance = {}
    waiting = deque(roots)
    while waiting and len(found) < MOST_WALKED:
        with suppress(OSError):
            status = os.lstat(path := waiting.popleft())
            if _JUNK.verdict(os.path.basename(path), is_folder := stat.S_ISDIR(status.st_mode)):
                continue
            found[path] = stamp(status)
            if is_folder and len(waiting) < MOST_WALKED:
                with os.scandir(path) as entries:
                    waiting += (entry.path for entry in islice(entries, MOST_WALKED))
    return found
