"""Decides whether a command changed a file, or somebody else. Time cannot tell, so it goes by what is known."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Literal

from msgspec import Struct

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.activity import Activity, mark
from tianshu_tui.rewind.checkpoints.versions import MODIFIED, StatSignature, escape_path, timestamp_lag

LONG_COMMAND_SECONDS = 3.0  # During a command this long, the user may well go back to their editor.
_MAX_WORDS = 1000
_MAX_SCRIPT_BYTES = 64 << 10
_WORD = re.compile(r"""'([^'\n\0]+)'|"([^"\n\0]+)"|([^\s\0'"<>|&;()=]+)""")
_GIT = re.compile(r"\bgit(?:\s+-[cC]\s*\S+|\s+--\S+)*\s+([a-z][\w-]*)|\b(gh)\s+(?:pr|repo)\b")
_ENTERED = re.compile(r"""\bcd\s+['"]?([^\s'";&|)]+)""")
_ONLY_READ = {"status", "diff", "log", "show", "blame", "grep", "ls-files", "rev-parse", "describe", "cat-file"}
# The subcommands, besides the one of that name, that start a line of HEAD's reflog with each word.
_LOGGED_BY = {
    "commit": {"merge", "cherry-pick", "revert", "rebase"},
    "checkout": {"switch", "bisect", "rebase", "stash", "submodule", "clone"},
    "reset": {"stash", "merge", "rebase", "cherry-pick", "revert", "am", "bisect", "worktree"},
    "merge": {"pull"},
    "rebase": {"pull"},
}

ChangeSource = Literal["command", "unsure"] | None  # None means the user or another session.


class CommandPeriod(Struct, dict=True):
    """The period in which a command ran."""

    command: Command
    start: float = 0.0
    end: float = float("inf")

    @cached_property
    def named(self) -> frozenset[str]:
        """Each word of the command as a path, whether or not there is such a file."""
        matches = islice(_WORD.finditer(self.command.text), _MAX_WORDS)
        paths = {os.path.join(self.command.cwd, os.path.expanduser(each[each.lastindex or 0])) for each in matches}
        return frozenset({*map(os.path.normpath, paths), *map(os.path.realpath, filter(os.path.exists, paths))})

    @cached_property
    def predicted(self) -> tuple[str, ...] | None:
        """Prefixes of the paths that it changes, or None if it may change any."""
        from tianshu_tui.policy.shell.changed_paths import predict_changed_paths  # The shell parser is slow to import.

        return predict_changed_paths(self.command)

    @cached_property
    def git_subcommands(self) -> set[str]:
        """Those that change something, in the command or in a script that it names."""
        texts = [self.command.text]
        for path in filter(os.path.isfile, self.named):
            with suppress(OSError), open(path, "rb") as file:
                if (start := file.read(2)) == b"#!" or path.endswith(".sh"):
                    texts.append(os.fsdecode(start + file.read(_MAX_SCRIPT_BYTES)))
        return {match[1] or match[2] for text in texts for match in _GIT.finditer(text)} - _ONLY_READ

    @property
    def is_long(self) -> bool:
        return min(self.end, time.time()) - self.start > LONG_COMMAND_SECONDS

    def names(self, path: str) -> bool:
        # SQLite keeps part of a database in files beside it.
        is_named = re.sub(r"-(wal|shm|journal)$", "", path) in self.named
        if is_named and not self.is_long:
            return True
        return is_named if self.predicted is None else path.startswith(self.predicted)

    def names_folder_of(self, path: str) -> bool:
        return path.startswith(self._named_folders)

    @cached_property
    def _named_folders(self) -> tuple[str, ...]:
        """A command's own folder says nothing, as in `make -C .` or `cd app && make`."""
        cwd = os.path.join(self.command.cwd, "")
        entered = {name for target in _ENTERED.findall(self.command.text) for name in target.split("/")}
        folders = (os.path.join(up, "") for up in self.named if os.path.basename(up) not in entered)
        return tuple(folder for folder in folders if not cwd.startswith(folder))


class Attribution(Value):
    """What is known about the time between two snapshots."""

    periods: list[CommandPeriod]
    job_ran: bool
    session: str
    activities: list[Activity]

    def was_made_by_others(self, path: str, old: StatSignature | None, new: StatSignature | None) -> bool:
        """Whether other sessions and this one's file tools account for all of the change."""
        state, name = mark(old), escape_path(path)
        for activity in self.activities:
            if activity.session == self.session and not activity.is_command and activity.end is None:
                if activity.names(path):
                    return True
            elif (made := activity.made.get(name)) and made[0] == state:
                state = made[1]
        return state == mark(new) != mark(old)

    def of_file(self, path: str, new: StatSignature | None, *, is_ignored: bool) -> ChangeSource:
        name = escape_path(path)
        others = [each for each in self.activities if each.session != self.session]
        if not self.periods or any(each.names(path) or name in each.made for each in others):
            return "unsure"
        if new and new[MODIFIED] / 1e9 > max(period.end for period in self.periods):
            return "unsure"
        if any(period.names(path) for period in self.periods):
            return "command"
        open_ended = [period for period in self.periods if period.predicted is None]
        if not open_ended or any(each.is_command for each in others):
            return "unsure"
        if new is None:
            return "command"
        quick = [period for period in open_ended if not period.is_long]
        return "command" if any(not is_ignored or period.names_folder_of(path) for period in quick) else "unsure"

    def of_git(self, folder: str, moves: Collection[str], *, is_damaged: bool) -> ChangeSource:
        """`moves` has the first word of each new line in HEAD's reflog."""
        if is_damaged:
            return "command" if self.periods else "unsure"
        used = {name for period in self.periods for name in period.git_subcommands}
        is_named = any(f"{path}{os.sep}".startswith(folder + os.sep) for each in self.periods for path in each.named)
        if not used and not is_named:
            return "unsure" if any(period.predicted is None for period in self.periods) else None
        if any(each.uses_git and each.session != self.session for each in self.activities):
            return "unsure"
        return "command" if all(used & {"gh", move, *_LOGGED_BY.get(move, ())} for move in moves) else "unsure"

    @property
    def discards_edits(self) -> bool:
        """Whether a command has git put files back as they are in its index."""
        return any(
            period.git_subcommands & {"stash", "reset", "restore", "checkout", "switch"} for period in self.periods
        )

    def may_be_moved_in(self, new: StatSignature) -> bool:
        """Whether the file is older than the commands and was not copied or unpacked, so may be the only copy."""
        text = "\n".join(period.command.text for period in self.periods)
        is_copy = re.search(r"\b(cp|tar|unzip|rsync)\s", text) and not re.search(r"\bmv\s", text)
        written = new[MODIFIED] / 1e9 + timestamp_lag(new[MODIFIED])
        return not is_copy and all(written < period.start for period in self.periods)


def parents(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path
