"""Judges reads and writes of files, for tools and commands alike."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy import disk
from tianshu_tui.policy.boundary import Boundary, is_within
from tianshu_tui.policy.decisions import BYPASS, Allow, Ask, Decision, Deny
from tianshu_tui.policy.focus import side_of
from tianshu_tui.policy.rules import Access, Rule, RuleSet
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.modes import Focus, Mode

MAX_FILES_AT_ONCE = 20
PLAN_DENIAL = Deny("Plan mode changes nothing and runs only read-only commands and checks. Finish the plan first.")
_ALL_EDITS = Rule("edit_file", "**")


def allow_flag(rule: str) -> str:
    return f"--allow {shlex.quote(rule)}"


def removal_hint(rule: Rule) -> str:
    return f"removing the rule {rule}"


class CallJudge(Value):
    tool: str
    mode: Mode
    rules: RuleSet
    boundary: Boundary
    by_command: bool = False
    focus: Focus = Focus.FULLSTACK

    @property
    def other_side(self) -> Focus | None:
        return {Focus.FRONTEND: Focus.BACKEND, Focus.BACKEND: Focus.FRONTEND}.get(self.focus)

    def check_rules(self, covers: Callable[[Rule], object], what: str) -> Iterator[Decision]:
        """Yields a decision for each deny or ask rule that `covers` matches."""
        yield from (Deny(f"The rule {rule} forbids {what}.") for rule in self.rules.deny if covers(rule))
        for rule in filter(covers, self.rules.ask):
            yield Ask(f"The rule {rule} asks before {what}.", flag=removal_hint(rule))

    def read(self, path: Path, *, contents: bool = True) -> Iterator[Decision]:
        if contents:
            yield from self.check_path("read", path)
        if not self.boundary.can_read(path):
            yield from self._check_outside("read", path)

    def write(self, path: Path) -> Iterator[Decision]:
        """Checks what restricts any write. `edit` also asks about ordinary writes in the default mode."""
        yield from self.check_path("write", path)
        if self.mode is Mode.PLAN:
            yield PLAN_DENIAL
        if self.other_side and side_of(Path(shown := self.boundary.shown(path))) is self.other_side:
            yield Ask(f"{shown} belongs to the {self.other_side}, and the focus is {self.focus}.", flag="-m fullstack")
        for name in self.boundary.names_of(path):
            if self.mode is not Mode.BYPASS and (protected := self.boundary.protection(name)):
                yield Ask(f"{self.boundary.shown(name)} is among {protected}, so changing it is hard to undo.")
        if self.mode is not Mode.BYPASS and is_within(path, self.boundary.hook_folders):
            yield ask_about_hook(self.boundary.shown(path))
        if not self.boundary.can_write(path):
            yield from self._check_outside("write", path)

    def edit(self, path: Path) -> Iterator[Decision]:
        yield from self.write(path)
        if self.mode is Mode.DEFAULT:
            if rule := next(self._allows("write", path), None):
                yield Allow(f"The rule {rule} allows it.")
            else:
                reason = f"This changes {self.boundary.shown(path)}."
                yield Ask(reason, (_ALL_EDITS,), "edits in this project", "-m acceptEdits", always_ask=False)

    def check_count(self, count: int) -> Iterator[Decision]:
        """In acceptEdits a checkpoint covers the file tools' changes, however many they are."""
        is_covered = self.mode is Mode.ACCEPT_EDITS and not self.by_command
        if count > MAX_FILES_AT_ONCE and self.mode is not Mode.BYPASS and not is_covered:
            yield Ask(f"This changes {count:,} files at once, which is hard to undo.")

    def check_path(self, access: Access, path: Path) -> Iterator[Decision]:
        """Applies the rules and the secret patterns to the path under each of its names."""
        for name in self.boundary.names_of(path):
            yield from self._check_name(access, name)

    def _check_name(self, access: Access, path: Path) -> Iterator[Decision]:
        if self.rules.deny or self.rules.ask:
            what = f"{'reading' if access == 'read' else 'changing'} {self.boundary.shown(path)}"
            yield from self.check_rules(lambda rule: rule.covers_path(access, path, self.boundary), what)
        if self.mode is Mode.BYPASS or not self.boundary.is_secret(path) or path in self.boundary.granted_secrets:
            return
        # An allow rule opens a secret file only if its own pattern names a secret.
        if not any(is_secret(Path("/", rule.pattern)) for rule in self._allows(access, path)):
            shown = self.boundary.shown(path)
            rule = f"{'read_file' if access == 'read' else 'edit_file'}({'/' if path == Path(shown) else ''}{shown})"
            yield Ask(f"{shown} may hold secrets.", flag=allow_flag(rule) if is_secret(path) else BYPASS)

    def _allows(self, access: Access, path: Path) -> Iterator[Rule]:
        for rule in self.rules.allow:
            if rule.covers_path(access, path, self.boundary) or (rule.covers_tool(self.tool) and not self.by_command):
                yield rule

    def _check_outside(self, access: Access, path: Path) -> Iterator[Decision]:
        if (self.mode is Mode.BYPASS and self.by_command) or any(r.names_outside for r in self._allows(access, path)):
            return
        flag = f"--add-dir {shlex.quote(str(next((p for p in (path, *path.parents) if disk.is_folder(p)), path)))}"
        if self.mode is Mode.BYPASS:
            yield Deny(f"{path} is outside the project. The user can let it in with {flag}.")
        else:
            yield Ask(f"{path} is outside the project.", flag=flag)


def ask_about_hook(name: str) -> Ask:
    return Ask(f"This changes the git hook {name}, which your own git runs with your rights.")
