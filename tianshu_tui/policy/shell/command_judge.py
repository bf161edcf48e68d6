"""Turns the effects of a command's programs into permission decisions."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy import disk
from tianshu_tui.policy.boundary import below, is_within
from tianshu_tui.policy.decisions import BYPASS, MAX_FLAGS, Allow, Ask, Decision, Deny
from tianshu_tui.policy.judge import PLAN_DENIAL, CallJudge, allow_flag, ask_about_hook, removal_hint
from tianshu_tui.policy.rules import Access, Rule
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.checks import checks_or_builds
from tianshu_tui.policy.shell.deletions import holds_work, removes_only_own_temp
from tianshu_tui.policy.shell.hazards import DELETES_FILES, DELETES_FOLDERS, OVERRIDES, hazards_of
from tianshu_tui.policy.shell.hook_changes import changed_hooks
from tianshu_tui.policy.shell.invocation import ProgramEffects, Word, known
from tianshu_tui.policy.shell.searches import searched_files
from tianshu_tui.policy.shell.syntax import UncheckableCommand
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command

_DEVICES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom"}
_LOCAL_PORT = re.compile(r"/dev/tcp/(localhost|127\.0\.0\.1)/\d+")
_MAX_PATH_LENGTH = 1_000
_MAX_PART_LENGTH = 80
_MAX_FOLDERS_CHECKED = 20


class CommandJudge(Value):
    judge: CallJudge
    sandboxed: bool
    shows_secrets: bool = False
    runs_checks: bool = False
    made_in_temp: frozenset[Path] = frozenset()  # What the command itself makes or removes at the top of `/tmp`.

    def command(self, command: Command) -> Iterator[Decision]:
        judge = self.judge
        if command.outside_sandbox and judge.mode is not Mode.BYPASS:
            yield Ask("The model asks to run this with all your rights.")
        try:
            programs = analyse(command, judge.boundary.home)
        except UncheckableCommand as cause:
            yield self._uncheckable(str(cause))
            return
        yield from self.knowing(programs)._check_programs(programs, command.text)

    def knowing(self, programs: list[ProgramEffects]) -> "CommandJudge":
        """A judge for which `> /tmp/a.log` means the project's own `/tmp`, even if the machine's has such a file."""
        named = [(p.folder, name) for p in programs for name in (*p.outputs, *(p.changes if _replaces(p) else ()))]
        paths = {Path(os.path.normpath(folder / name)) for folder, name in named if folder and name}
        return replace(self, made_in_temp=frozenset(path for path in paths if path.parent == Path("/tmp")))

    @property
    def _hides_secrets(self) -> bool:
        return self.sandboxed and not self.shows_secrets

    def _check_programs(self, programs: list[ProgramEffects], text: str) -> Iterator[Decision]:
        judge = self.judge
        has_parts = sum(bool(effects.deny_forms) for effects in programs) > 1
        for effects in programs:
            yield from _naming_part(self._check_rules(effects), effects if has_parts else None)
        for effects in self.without_harmless_cd(programs):
            decisions = chain(self._check_program(effects, text), self.check_files(effects))
            yield from _naming_part(decisions, effects if has_parts else None)
        if not self.sandboxed:
            yield from judge.check_count(len({name for p in programs for name in p.changes + p.outputs}))
        if judge.rules.restriction("read") or not (self._hides_secrets or judge.mode is Mode.BYPASS):
            yield from self._check_searches(programs)
        elif judge.mode is not Mode.BYPASS:
            yield from replace(self, sandboxed=False)._check_git_reads(programs)

    def without_harmless_cd(self, programs: list[ProgramEffects]) -> list[ProgramEffects]:
        """Drops a `cd` that leaves the project only if an earlier step fails: `mkdir a && cd a && make; cd ..`.

        In the sandbox that `cd` does no harm, and each later program is still judged in the folder where it may run.
        """
        cds = [p for p in programs if self.sandboxed and p.read_only and p.deny_forms and p.deny_forms[0][0] == "cd"]
        inside = [p.deny_forms for p in cds if not any(self.check_files(p))]
        return [p for p in programs if not (p.deny_forms in inside and p.read_only and any(self.check_files(p)))]

    def _check_git_reads(self, programs: list[ProgramEffects]) -> Iterator[Decision]:
        """The sandbox hides a secret file, but not the copy that git has staged or committed."""
        gits = [effects for effects in programs if any(words[0] == "git" for words in effects.deny_forms)]
        if any(None in effects.reads for effects in gits):
            yield from self._unknown("files", "read")
        yield from self._check_searches(gits)

    def _uncheckable(self, cause: str) -> Decision:
        advice = "Write it more simply, or in several calls."
        if self.judge.mode is Mode.PLAN:
            return Deny(f"The command {cause}, and plan mode runs only read-only commands. {advice}")
        if self.judge.mode is Mode.BYPASS and any(rule.pattern for rule in self.judge.rules.deny):
            return Deny(f"The command {cause}, so a deny rule might apply. {advice}")
        is_ruled = self.judge.other_side or self.judge.rules.ask or any(rule.pattern for rule in self.judge.rules.deny)
        if self.judge.mode is Mode.ACCEPT_EDITS and self._hides_secrets and not is_ruled:
            return Allow("It runs in the sandbox.")  # It can do no more there than a script can.
        return Ask(f"The command {cause}.")

    def _check_rules(self, effects: ProgramEffects) -> Iterator[Decision]:
        def matches(rule: Rule) -> list[bool | None]:
            return [rule.covers_command(words) for words in effects.deny_forms]

        yield from self.judge.check_rules(lambda rule: True in matches(rule), "this command")
        for rule in self.judge.rules.deny + self.judge.rules.ask:
            if None in matches(rule):
                yield self._rule_may_apply(rule, "words")

    def _rule_may_apply(self, rule: Rule, what: str) -> Decision:
        reason = f"The rule {rule} might apply, as some of the command's {what} are only known once it runs."
        if self.judge.mode is Mode.BYPASS and rule in self.judge.rules.deny:
            return Deny(f"{reason} Write them out.")
        return Ask(reason, flag=removal_hint(rule))

    def _check_program(self, effects: ProgramEffects, text: str) -> Iterator[Decision]:
        mode = self.judge.mode
        if mode is Mode.BYPASS:
            return
        is_check = self.sandboxed and self.runs_checks and any(map(checks_or_builds, effects.deny_forms))
        if mode is Mode.PLAN and not (effects.read_only or (is_check and not effects.hazards)):
            yield PLAN_DENIAL
        allowing = [
            rule
            for rule in self.judge.rules.allow
            if rule.covers_tool("bash") or any(rule.covers_command(words) for words in effects.allow_forms)
        ]
        if effects.prints_secrets:
            yield Ask(f"The command {effects.prints_secrets}.")
        elif effects.prints_variable and not self.sandboxed:
            yield Ask("The command could print a variable that holds a secret.")
        if effects.read_only:
            return
        hazardous = effects.hazards and not self._loses_nothing(effects, text)
        if hazardous:
            # An allow rule covers a hazardous command only if the rule itself names the hazard.
            allowing = [r for r in allowing if r.words and (not r.is_prefix or hazards_of(r.words) >= effects.hazards)]
        if allowing:
            yield Allow(f"The rule {allowing[0]} allows it.")
        elif hazardous:
            yield Ask(f"This is hard to undo: it {' and '.join(sorted(effects.hazards))}.", flag=_exact_flag(effects))
        elif mode is Mode.ACCEPT_EDITS and self.sandboxed:
            yield Allow("It runs in the sandbox.")
        elif mode is Mode.PLAN:
            reason = "This check would run with the project read-only, and with no network."
            yield Ask(reason, flag=_exact_flag(effects), always_ask=False)
        else:
            yield _ask_about_command(effects)

    def _loses_nothing(self, effects: ProgramEffects, text: str) -> bool:
        """Whether its hazards, in the sandbox, come to no more than any ordinary command's changes do."""
        if not self.sandboxed:
            return False
        programs, words = (
            {form[0] for form in effects.deny_forms},
            known(effects.deny_forms[0] if effects.deny_forms else ()),
        )
        hazards = effects.hazards - (set() if "git" in programs else {OVERRIDES})
        if hazards == {DELETES_FILES}:
            return "dd" in programs or ("find" in programs and not {"-name", "-iname"}.isdisjoint(words))
        if hazards != {DELETES_FOLDERS} or "rm" not in programs:
            return not hazards
        if not any(re.fullmatch(r"-[a-zA-Z]*[rR][a-zA-Z]*|--r[a-z]*", word) for word in words):
            return True  # It was a hazard only because an unknown word might be `-r`.
        paths = [path for name in effects.changes for path in self._resolve(name, effects.folder)[:1]]
        if None in paths and not removes_only_own_temp(text):
            return False
        folders = [path for path in paths if path and not self.judge.boundary.is_temp(path) and disk.is_folder(path)]
        roots = self.judge.boundary.roots
        return len(folders) <= _MAX_FOLDERS_CHECKED and not any(holds_work(path, roots) for path in folders)

    def check_files(self, effects: ProgramEffects) -> Iterator[Decision]:
        judge, folder = self.judge, effects.folder
        if self._removes_only_private_files(effects):
            return
        if not effects.read_only and effects.deny_forms:
            for path in self._resolve(".", folder)[-1:]:
                yield from judge.read(path, contents=False) if path else self._unknown("folders")
        for name in effects.lists:
            for path in self._resolve(name, folder)[-1:]:
                yield from judge.read(path, contents=False) if path else self._unknown("folders")
        for name in [*effects.reads, *self._path_arguments(effects)]:
            for path in self._resolve(name, folder):
                yield from judge.read(path) if path else self._unknown("files", "read")
        for names, change in ((effects.changes, CallJudge.write), (effects.outputs, CallJudge.edit)):
            for name in names:
                for path in self._resolve(name, folder):
                    yield from change(self._writer(path), path) if path else self._unknown("files", "write")
        if effects.recursive and judge.rules.restriction("write"):
            yield from self._check_subfolders(effects)
        if judge.mode is not Mode.BYPASS:
            yield from map(ask_about_hook, changed_hooks(effects, judge.boundary.hook_folders)[:1])

    def _removes_only_private_files(self, effects: ProgramEffects) -> bool:
        """What a tool's folder has only in the sandbox, such as a damaged download, can be removed only from inside."""
        judge = self.judge
        if not self.sandboxed or judge.mode is not Mode.ACCEPT_EDITS or judge.rules.restriction("write"):
            return False
        if {form[0] for form in effects.deny_forms} != {"rm"} or effects.outputs or effects.reads:
            return False
        paths = [path for name in effects.changes for path in self._resolve(name, effects.folder)]
        return bool(paths) and all(
            path
            and below(path, judge.boundary.home)
            and not (is_within(path, judge.boundary.roots) or disk.exists(path))
            for path in paths
        )

    def _writer(self, path: Path) -> CallJudge:
        """A grant is only for reading a secret. But a file that does not exist yet holds none."""
        granted = (path,) if self.sandboxed and not disk.exists(path) else ()
        return replace(self.judge, boundary=replace(self.judge.boundary, granted_secrets=granted))

    def _check_subfolders(self, effects: ProgramEffects) -> Iterator[Decision]:
        for name in effects.changes:
            for start in filter(None, self._resolve(name, effects.folder)[:1]):
                files = disk.files(start, follow=False, skip=lambda _: False)
                if files is None:
                    yield from self._unknown("files", "write")
                yield from (decision for path in files or () for decision in self.judge.check_path("write", path))

    def _resolve(self, name: Word, folder: Path | None) -> list[Path | None]:
        """Resolves a file name. For a symlink it gives the link and then its target. None is an unknown path."""
        if name in _DEVICES:
            return []
        # To bash this is a connection, which the sandbox asks about like any other.
        if name and self.sandboxed and self.judge.mode is Mode.ACCEPT_EDITS and _LOCAL_PORT.fullmatch(name):
            return []
        if name is None or len(name) > _MAX_PATH_LENGTH or (folder is None and not os.path.isabs(name)):
            return [None]
        path = (folder or Path()) / name
        real = disk.resolve(path)
        if self._is_private_temp(real):
            return []
        return [real] if path.name == ".." else [*dict.fromkeys([disk.resolve(path.parent) / path.name, real])]

    def _is_private_temp(self, path: Path) -> bool:
        boundary = self.judge.boundary
        if not (self.sandboxed and boundary.in_private_temp(path)):
            return False
        return Path(*path.parts[:3]) in self.made_in_temp or not boundary.only_in_real_temp(path)

    def _path_arguments(self, effects: ProgramEffects) -> Iterator[str]:
        """The arguments that name something on the disk, as in `x`, `--file=x`, `-fx` and `@x`."""
        folder = effects.folder or self.judge.boundary.project
        for word in dict.fromkeys(effects.mentions):
            for name in dict.fromkeys((word, re.sub(r"^(-\w(?=[./])|[^=@]*[=@]+)", "", word))):
                if not name.strip("/") or len(name) > _MAX_PATH_LENGTH:
                    continue
                path = folder / name
                may_be_outside = os.path.isabs(name) or ".." in path.parts
                if disk.exists(path) or (may_be_outside and len(path.parts) > 2 and disk.is_folder(path.parent)):
                    yield name

    def _unknown(self, what: str, access: Access | None = None) -> Iterator[Decision]:
        if access and (rule := self.judge.rules.restriction(access)):
            yield self._rule_may_apply(rule, what)
        elif not (self._hides_secrets if access == "read" else self.sandboxed) and self.judge.mode is not Mode.BYPASS:
            yield Ask(
                f"The command's {what} cannot be checked beforehand, so they may be secret or outside the project."
            )

    def _check_searches(self, programs: list[ProgramEffects]) -> Iterator[Decision]:
        """Checks the files that searches would read. This is the slowest check, so it comes last."""
        judge, objections = self.judge, 0
        for files in searched_files(programs):
            if files is None:
                yield from self._unknown("files", "read")
            for decision in (decision for path in files or () for decision in judge.read(path)):
                yield decision
                objections += 1
                # After this many objections, only a deny or ask rule could still change the decision or its flag.
                if objections > MAX_FLAGS and not judge.rules.restriction("read"):
                    return


def _naming_part(decisions: Iterator[Decision], effects: ProgramEffects | None) -> Iterator[Decision]:
    for decision in decisions:
        if effects and effects.deny_forms and not isinstance(decision, Allow):
            part = " ".join(" ".join(word or "…" for word in effects.deny_forms[0]).split())
            decision = replace(decision, part=part[:_MAX_PART_LENGTH] + "…" * (len(part) > _MAX_PART_LENGTH))
        yield decision


def _replaces(effects: ProgramEffects) -> bool:
    return any(words[0] in ("rm", "mkdir", "tee") for words in effects.deny_forms)


def _ask_about_command(effects: ProgramEffects) -> Ask:
    if not effects.prefix:
        return Ask("The command is not known to be read-only.", flag=_exact_flag(effects), always_ask=False)
    prefix = " ".join(effects.prefix)
    rule = Rule.parse(f"bash({prefix}:*)")
    reason, scope = f"`{prefix}` may change something here.", f"commands that start with `{prefix}`"
    return Ask(reason, (rule,), scope, allow_flag(str(rule)), always_ask=False)


def _exact_flag(effects: ProgramEffects) -> str:
    if effects.allow_forms and None not in (words := effects.allow_forms[-1]):
        text = shlex.join(known(words))
        if len(text) <= 200 and "\n" not in text:
            return allow_flag(f"bash({text})")
    return BYPASS if effects.hazards else allow_flag("bash")
