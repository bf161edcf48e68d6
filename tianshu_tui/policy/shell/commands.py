"""Judging a command by what each of its programs would do."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy.paths import PLAN_REFUSES, Judge, allow_flag, removing
from tianshu_tui.policy.rules import Access, Rule
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.hazards import DELETES_FOLDERS, hazards_of
from tianshu_tui.policy.shell.invocation import Conduct, Word, known
from tianshu_tui.policy.shell.searches import searched_files
from tianshu_tui.policy.shell.syntax import Unreadable
from tianshu_tui.policy.verdicts import BYPASS, MOST_FLAGS, Allow, Ask, Decision, Deny
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command

_DEVICES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom"}
_LONGEST_PATH = 1_000


class CommandJudge(Value):
    judge: Judge
    sandboxed: bool

    def command(self, command: Command) -> Iterator[Decision]:
        judge = self.judge
        if command.outside_sandbox and judge.mode is not Mode.BYPASS:
            yield Ask("The model asks to run this with all your rights.")
        try:
            conducts = analyse(command, judge.boundary.home, judge.disk)
        except Unreadable as cause:
            yield self._unreadable(str(cause))
            return
        for conduct in conducts:
            yield from self._limits(conduct)
        for conduct in self.weighty(conducts):
            yield from self._program(conduct)
            yield from self.files(conduct)
        yield from judge.many(len({name for c in conducts for name in c.changes + c.outputs}))
        if judge.rules.limiting("read") or not (self.sandboxed or judge.mode is Mode.BYPASS):
            yield from self._searches(conducts)
        elif judge.mode is not Mode.BYPASS:
            yield from replace(self, sandboxed=False)._from_git(conducts)

    def weighty(self, conducts: list[Conduct]) -> list[Conduct]:
        """All but a `cd` that leaves the project only if an earlier step fails: `mkdir a && cd a && make; cd ..`.

        In the sandbox that does no harm, and whatever then runs in the folder is judged there.
        """
        moves = [c for c in conducts if self.sandboxed and c.read_only and c.known_as and c.known_as[0][0] == "cd"]
        staying = [c.known_as for c in moves if not any(self.files(c))]
        return [c for c in conducts if not (c.known_as in staying and c.read_only and any(self.files(c)))]

    def _from_git(self, conducts: list[Conduct]) -> Iterator[Decision]:
        """The sandbox hides a secret file, but not the copy that git has staged or committed."""
        gits = [conduct for conduct in conducts if any(words[0] == "git" for words in conduct.known_as)]
        if any(None in conduct.reads for conduct in gits):
            yield from self._unknown("files", "read")
        yield from self._searches(gits)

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
                yield self._might_break(rule, "words")

    def _might_break(self, rule: Rule, what: str) -> Decision:
        reason = f"The rule {rule} might apply, as some of the command's {what} are only known once it runs."
        if self.judge.mode is Mode.BYPASS and rule in self.judge.rules.deny:
            return Deny(f"{reason} Write them out.")
        return Ask(reason, flag=removing(rule))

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
        elif conduct.prints_variable and not self.sandboxed:
            yield Ask("The command could print a variable that holds a secret.")
        if conduct.read_only:
            return
        hazardous = conduct.hazards and not self._only_clears_temp(conduct)
        if hazardous:
            # Only a rule that spells out the hazard is taken to mean it.
            allowing = [r for r in allowing if r.words and (not r.is_prefix or hazards_of(r.words) >= conduct.hazards)]
        if allowing:
            yield Allow(f"The rule {allowing[0]} allows it.")
        elif hazardous:
            yield Ask(f"This is hard to undo: it {' and '.join(sorted(conduct.hazards))}.", flag=_exact_flag(conduct))
        elif mode is Mode.ACCEPT_EDITS and self.sandboxed:
            yield Allow("It runs in the sandbox.")
        else:
            yield _other_command(conduct)

    def _only_clears_temp(self, conduct: Conduct) -> bool:
        deletes = conduct.hazards == {DELETES_FOLDERS} and conduct.changes and conduct.known_as[0][0] == "rm"
        return bool(deletes) and not any(self._places(name, conduct.folder) for name in conduct.changes)

    def files(self, conduct: Conduct) -> Iterator[Decision]:
        judge, folder = self.judge, conduct.folder
        if not conduct.read_only and conduct.known_as:
            yield from judge.read(judge.disk.resolve(folder), contents=False) if folder else self._unknown("folders")
        for name in conduct.lists:
            for path in self._places(name, folder)[-1:]:
                yield from judge.read(path, contents=False) if path else self._unknown("folders")
        for name in [*conduct.reads, *self._mentioned(conduct)]:
            for path in self._places(name, folder):
                yield from judge.read(path) if path else self._unknown("files", "read")
        for names, change in ((conduct.changes, judge.write), (conduct.outputs, judge.edit)):
            for name in names:
                for path in self._places(name, folder):
                    yield from change(path) if path else self._unknown("files", "write")
        if conduct.moves_folders and judge.rules.limiting("write"):
            yield from self._changed_within(conduct)

    def _changed_within(self, conduct: Conduct) -> Iterator[Decision]:
        for name in conduct.changes:
            for start in filter(None, self._places(name, conduct.folder)[:1]):
                files = self.judge.disk.files(start, follow=False, skip=lambda _: False)
                if files is None:
                    yield from self._unknown("files", "write")
                yield from (decision for path in files or () for decision in self.judge.named("write", path))

    def _places(self, name: Word, folder: Path | None) -> list[Path | None]:
        """Where a name leads, last; before that the link that it is, if it is one."""
        if name in _DEVICES:
            return []
        if name is None or len(name) > _LONGEST_PATH or (folder is None and not os.path.isabs(name)):
            return [None]
        path, resolve = (folder or Path()) / name, self.judge.disk.resolve
        real = resolve(path)
        if self._is_private_temp(real):
            return []
        return [real] if path.name == ".." else [*dict.fromkeys([resolve(path.parent) / path.name, real])]

    def _is_private_temp(self, path: Path) -> bool:
        """On Linux the sandbox has a /tmp of its own. A name that the machine's /tmp has too may mean that one."""
        in_temp = self.sandboxed and sys.platform == "linux" and path.parts[:2] == ("/", "tmp")
        return in_temp and not self.judge.disk.exists(Path(*path.parts[:3]))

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

    def _unknown(self, what: str, access: Access | None = None) -> Iterator[Decision]:
        if access and (rule := self.judge.rules.limiting(access)):
            yield self._might_break(rule, what)
        elif not self.sandboxed and self.judge.mode is not Mode.BYPASS:
            yield Ask(
                f"The command's {what} cannot be checked beforehand, so they may be secret or outside the project."
            )

    def _searches(self, conducts: list[Conduct]) -> Iterator[Decision]:
        """These come last, as they cost the most."""
        judge, objections = self.judge, 0
        for files in searched_files(conducts, judge.disk):
            if files is None:
                yield from self._unknown("files", "read")
            for decision in (decision for path in files or () for decision in judge.read(path)):
                yield decision
                objections += 1
                # Past a handful, only a rule could change the answer or the flag.
                if objections > MOST_FLAGS and not judge.rules.limiting("read"):
                    return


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
