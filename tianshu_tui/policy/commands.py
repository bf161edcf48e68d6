"""Judging a command by what each of its programs would do."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tianshu_tui.policy.analysis import analyse
from tianshu_tui.policy.git import repository_around
from tianshu_tui.policy.hazards import hazards_of
from tianshu_tui.policy.invocation import Conduct, Listing, Search, Walk, Word, known
from tianshu_tui.policy.paths import PLAN_REFUSES, Judge, allow_flag
from tianshu_tui.policy.rules import Rule
from tianshu_tui.policy.syntax import Unreadable
from tianshu_tui.policy.verdicts import BYPASS, Allow, Ask, Decision, Deny
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command

_DEVICES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom"}
_MOST_SEARCHES = 12
_LONGEST_PATH = 1_000


@dataclass(frozen=True, slots=True)
class CommandJudge:
    judge: Judge
    sandboxed: bool

    def command(self, command: Command) -> Iterator[Decision]:
        judge = self.judge
        try:
            conducts = analyse(command, judge.boundary.home, judge.disk)
        except Unreadable as cause:
            yield self._unreadable(str(cause))
            return
        for conduct in conducts:
            yield from self._limits(conduct)
        for conduct in conducts:
            yield from self._program(conduct)
            yield from self._files(conduct)
        yield from judge.many(len({name for c in conducts for name in c.changes + c.outputs}))
        if judge.rules.limit_reads or not (self.sandboxed or judge.mode is Mode.BYPASS):
            yield from self._searches(conducts)

    def _unreadable(self, cause: str) -> Decision:
        advice = "Write it more simply, or in several calls."
        if self.judge.mode is Mode.PLAN:
            return Deny(f"The command {cause}, and plan mode runs only read-only commands. {advice}")
        if self.judge.mode is Mode.BYPASS and any(rule.pattern for rule in self.judge.rules.deny):
            return Deny(f"The command {cause}, so a deny rule might apply. {advice}")
        return Ask(f"The command {cause}.")

    def _limits(self, conduct: Conduct) -> Iterator[Decision]:
        def answers(rule: Rule) -> list[bool | None]:
            return [rule.covers_command(words) for words in conduct.known_as]

        yield from self.judge.limits(lambda rule: True in answers(rule), "this command")
        for rule in self.judge.rules.deny + self.judge.rules.ask:
            if None in answers(rule):
                yield self._might_break(rule in self.judge.rules.deny, f"The rule {rule}", "words")

    def _might_break(self, denies: bool, rule: str, what: str) -> Decision:
        reason = f"{rule} might apply, as some of the command's {what} are only known once it runs."
        if denies and self.judge.mode is Mode.BYPASS:
            return Deny(f"{reason} Write them out.")
        return Ask(reason, flag="")

    def _program(self, conduct: Conduct) -> Iterator[Decision]:
        mode = self.judge.mode
        if mode is Mode.BYPASS:
            return
        if mode is Mode.PLAN and not conduct.read_only:
            yield PLAN_REFUSES
        allowing = [
            rule
            for rule in self.judge.rules.allow
            if rule.covers_tool("bash") or any(rule.covers_command(words) for words in conduct.allowed_as)
        ]
        if conduct.prints_secrets:
            yield Ask(f"The command {conduct.prints_secrets}.")
        if conduct.read_only:
            return
        if conduct.hazards:
            # Only a rule that spells out the hazard is taken to mean it.
            allowing = [r for r in allowing if r.words and (not r.is_prefix or hazards_of(r.words) >= conduct.hazards)]
        if allowing:
            yield Allow(f"The rule {allowing[0]} allows it.")
        elif conduct.hazards:
            yield Ask(f"This is hard to undo: it {' and '.join(sorted(conduct.hazards))}.", flag=_exact_flag(conduct))
        elif mode is Mode.ACCEPT_EDITS and self.sandboxed:
            yield Allow("It runs in the sandbox.")
        else:
            yield _other_command(conduct)

    def _files(self, conduct: Conduct) -> Iterator[Decision]:
        judge, folder = self.judge, conduct.folder
        if not conduct.read_only and conduct.known_as:
            yield from judge.read(judge.disk.resolve(folder), contents=False) if folder else self._unknown("folders")
        for name in conduct.lists:
            for path in self._places(name, folder)[-1:]:
                yield from judge.read(path, contents=False) if path else self._unknown("folders")
        for name in [*conduct.reads, *self._mentioned(conduct)]:
            *typed, real = self._places(name, folder) or [judge.boundary.project]
            yield from judge.read(real) if real else self._unknown("files", read=True)
            yield from (decision for path in typed if path for decision in judge.named("read", path))
        for names, change in ((conduct.changes, judge.write), (conduct.outputs, judge.edit)):
            for name in names:
                for path in self._places(name, folder):
                    yield from change(path) if path else self._unknown("files")

    def _places(self, name: Word, folder: Path | None) -> list[Path | None]:
        """Where a name leads, last; before that the link that it is, if it is one."""
        if name in _DEVICES:
            return []
        if name is None or len(name) > _LONGEST_PATH or (folder is None and not os.path.isabs(name)):
            return [None]
        path, resolve = (folder or Path()) / name, self.judge.disk.resolve
        real = resolve(path)
        return [real] if path.name in (real.name, "..") else [resolve(path.parent) / path.name, real]

    def _mentioned(self, conduct: Conduct) -> Iterator[str]:
        """The arguments that name something on the disk, as in `x`, `--file=x`, `-fx` and `@x`."""
        disk, folder = self.judge.disk, conduct.folder or self.judge.boundary.project
        for word in dict.fromkeys(conduct.mentions):
            for name in dict.fromkeys((word, re.sub(r"^(-\w(?=[./])|[^=@]*[=@]+)", "", word))):
                if not name.strip("/") or len(name) > _LONGEST_PATH:
                    continue
                path = folder / name
                leaves = os.path.isabs(name) or ".." in path.parts
                if disk.exists(path) or (leaves and len(path.parts) > 2 and disk.is_folder(path.parent)):
                    yield name

    def _unknown(self, what: str, *, read: bool = False) -> Iterator[Decision]:
        rules = self.judge.rules
        if read and rules.limit_reads:
            yield self._might_break(type(rules)(deny=rules.deny).limit_reads, "A rule about reading", what)
        elif not self.sandboxed and self.judge.mode is not Mode.BYPASS:
            yield Ask(
                f"The command's {what} are only known once it runs, so they could be secret or outside the project."
            )

    def _searches(self, conducts: list[Conduct]) -> Iterator[Decision]:
        searches = list(dict.fromkeys((search, c.folder) for c in conducts for search in c.searches))
        searches = [
            (s, f) for s, f in searches if not (f and isinstance(s, Walk)) or self.judge.disk.is_folder(f / s.start)
        ]
        for search, folder in searches:
            found = self._found_by(search, folder) if folder and len(searches) <= _MOST_SEARCHES else None
            if found is None:
                yield from self._unknown("files", read=True)
            for path in found or ():
                if decisions := list(self.judge.read(path)):
                    yield from decisions
                    if not self.judge.rules.limit_reads:
                        break

    def _found_by(self, search: Search, folder: Path) -> list[Path] | None:
        disk, boundary = self.judge.disk, self.judge.boundary
        start = disk.resolve(folder / search.start if isinstance(search, Walk) else folder)
        if not boundary.can_read(start):
            return None
        if isinstance(search, Listing):
            names = disk.listed_by(search.words, folder)
            top = repository_around(start, disk) if search.from_repository else start
            return None if names is None else [_joined(top, name, self.judge) for name in names]
        files = disk.files(start, follow=search.follow, skip=lambda name: _is_among(name, search.exclude_folders))
        if files is None:
            return None
        wanted = [path for path in files if _is_searched(path.name, search)]
        return wanted + [disk.resolve(path) for path in wanted if search.follow]


def _joined(folder: Path, name: str, judge: Judge) -> Path:
    return judge.disk.resolve(folder / name) if ".." in name else folder / name


def _is_searched(name: str, walk: Walk) -> bool:
    # Only stars and question marks mean the same to every grep.
    plain = not any(re.search(r"[\[\\/]", pattern) for pattern in walk.include)
    return (not (walk.include and plain) or _is_among(name, walk.include)) and not _is_among(name, walk.exclude)


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any("[" not in pattern and fnmatchcase(name, pattern) for pattern in patterns)


def _other_command(conduct: Conduct) -> Ask:
    if not conduct.prefix:
        return Ask("The command is not known to be read-only.", flag=_exact_flag(conduct), each_time=False)
    prefix = " ".join(conduct.prefix)
    rule = Rule.parse(f"bash({prefix}:*)")
    reason, scope = f"`{prefix}` may change something here.", f"commands that start with `{prefix}`"
    return Ask(reason, (rule,), scope, allow_flag(str(rule)), each_time=False)


def _exact_flag(conduct: Conduct) -> str:
    if conduct.allowed_as and None not in (words := conduct.allowed_as[-1]):
        text = shlex.join(known(words))
        if len(text) <= 200 and "\n" not in text:
            return allow_flag(f"bash({text})")
    return BYPASS if conduct.hazards else allow_flag("bash")
