"""Decides whether a command changed a file, or somebody else. Time cannot tell, so it goes by what is known."""

import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Literal

from msgspec import Struct

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.activity import Activity, mark
from tianshu_tui.rewind.checkpoints.databases import database_of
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
# These change no branch but the current one, and no tag.
_KEEP_OTHER_REFS = {
    "add", "rm", "mv", "commit", "restore", "apply", "reset", "clean", "merge", "cherry-pick", "revert",
    "stash", "push",
}  # fmt: skip
_NAME_THEIR_REFS = {"branch", "tag", "checkout", "switch"}

HeadMove = tuple[str, str]  # A line of HEAD's reflog: its first word, and a commit's subject.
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
    def with_scripts(self) -> str:
        """The command's text, and that of each script that it names."""
        texts = [self.command.text]
        for path in filter(os.path.isfile, self.named):
            with suppress(OSError), open(path, "rb") as file:
                if (start := file.read(2)) == b"#!" or path.endswith(".sh"):
                    texts.append(os.fsdecode(start + file.read(_MAX_SCRIPT_BYTES)))
        return "\n".join(texts)

    @cached_property
    def git_subcommands(self) -> Counter[str]:
        """How often it calls each of those that change something."""
        names = (match[1] or match[2] for match in _GIT.finditer(self.with_scripts))
        return Counter(name for name in names if name not in _ONLY_READ)

    @property
    def is_long(self) -> bool:
        return min(self.end, time.time()) - self.start > LONG_COMMAND_SECONDS

    def names(self, path: str) -> bool:
        is_named = database_of(path) in self.named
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

    def of_git(self, folder: str, moves: Collection[HeadMove], *, is_damaged: bool) -> ChangeSource:
        if is_damaged:
            return "command" if self.periods else "unsure"
        calls = self._git_calls
        is_named = any(f"{path}{os.sep}".startswith(folder + os.sep) for each in self.periods for path in each.named)
        if not calls and not is_named:
            return self._without_evidence
        if any(each.uses_git and each.session != self.session for each in self.activities):
            return "unsure"
        if not all(calls.keys() & {"gh", move, *_LOGGED_BY.get(move, ())} for move, _ in moves):
            return "unsure"
        subjects = [subject for move, subject in moves if move == "commit"]
        has_extra_commit = len(subjects) > sum(calls[name] for name in ("commit", *_LOGGED_BY["commit"]))
        # A loop can make any number of commits, but the user's has a subject that the command does not hold.
        return "unsure" if has_extra_commit and not all(subject in self._text for subject in subjects) else "command"

    def of_other_ref(self, name: str) -> ChangeSource:
        """Judges a tag, or a branch that is not checked out, while the command has changed git's state too."""
        used, text = self._git_calls.keys(), self._text
        computes_names = used & _NAME_THEIR_REFS and re.search(r"[$`]|\bxargs\b", text)
        is_named = re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])|\.git\b", text)
        is_possible = not used or used - _KEEP_OTHER_REFS - _NAME_THEIR_REFS or computes_names or is_named
        return "command" if is_possible else self._without_evidence

    @property
    def discards_edits(self) -> bool:
        """Whether a command has git put files back as they are in its index."""
        return bool(self._git_calls.keys() & {"stash", "reset", "restore", "checkout", "switch"})

    @property
    def _git_calls(self) -> Counter[str]:
        return sum((period.git_subcommands for period in self.periods), Counter())

    @property
    def _text(self) -> str:
        return "\n".join(period.with_scripts for period in self.periods)

    @property
    def _without_evidence(self) -> ChangeSource:
        """A script or a build may call git unseen."""
        return "unsure" if any(period.predicted is None for period in self.periods) else None

    def may_be_moved_in(self, new: StatSignature) -> bool:
        """Whether the file is older than the commands and was not copied or unpacked, so may be the only copy."""
        text = "\n".join(period.command.text for period in self.periods)
        is_copy = re.search(r"\b(cp|tar|unzip|rsync)\s", text) and not re.search(r"\bmv\s", text)
        written = new[MODIFIED] / 1e9 + timestamp_lag(new[MODIFIED])
        return not is_copy and all(written < period.start for period in self.periods)


def parents(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path
