"""What a subagent may do: at each call what its parent then may, or less."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from tianshu_tui.agent.permissions import Approver, Permissions, Ruling
from tianshu_tui.policy.boundary import Boundary, below, within
from tianshu_tui.policy.rules import Access, Rule, Rules
from tianshu_tui.policy.verdicts import Decision
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Action, Effects, Link
from tianshu_tui.subagents.worktree import dependencies_of
from tianshu_tui.workspace.sandbox import Sandbox

_OF_THE_SESSION = ("delegate", "team", "council_convene", "undo", "rewind")
_OF_THE_PARENTS_TREE = ("search_code", "lsp")
# All worktrees share one stash, so `git stash; …; git stash pop` in a clean one takes the user's entry away.
_STASHING = re.compile(r"\bgit(?:\s+-[Cc]\s+\S+|\s+--\S+)*\s+stash\b(?!\s+(?:list|show)\b)")


@dataclass(frozen=True, slots=True)
class _Carried(Rule):
    """Judges a file in a worktree as its twin in the parent's tree, so that an absolute pattern holds there too."""

    origin: Boundary | None = field(default=None, compare=False)

    def covers_path(self, access: Access, path: Path, boundary: Boundary) -> bool:
        assert self.origin
        rest = below(path, boundary.project)
        return Rule.covers_path(self, access, path if rest is None else self.origin.project / rest, self.origin)


class GrantedMeanwhile(Exception):
    """From an approver: the user has allowed more while it waited to ask, so the call is to be judged again."""


class Rights(Permissions, kw_only=True):
    parent: Permissions
    loosest: Mode

    @classmethod
    def under(
        cls, parent: Permissions, loosest: Mode, approver: Approver, artifacts: Path, worktree: Path | None
    ) -> "Rights":
        rights = cls(**asdict(parent), parent=parent, loosest=loosest)
        rights.approver = approver if parent.approver else None
        boundary = replace(parent.boundary, readable=(*parent.boundary.readable, artifacts))
        rights.boundary = _moved(boundary, worktree) if worktree else boundary
        rights._follow_parent()
        return rights

    async def rule_on(self, call_id: str, tool: str, action: Action, advice: Decision | None = None) -> Ruling:
        self._follow_parent()
        if reason := self._refusal(tool, action):
            return Ruling(PermissionDecided(call_id, tool, action.title, False, "policy", reason))
        inherited = self.granted.allow
        try:
            ruling = await super().rule_on(call_id, tool, action, advice)
        except GrantedMeanwhile:
            return await self.rule_on(call_id, tool, action, advice)
        self.parent.granted += Rules(allow=tuple(rule for rule in self.granted.allow if rule not in inherited))
        return ruling

    async def _sandbox_for(self, effects: Effects) -> Sandbox | None:
        """Even in bypass, only the sandbox keeps a command in its worktree."""
        if self._in_worktree and self.mode is Mode.BYPASS and effects.runs and not effects.runs.outside_sandbox:
            return self.sandbox if self.sandbox and await self.sandbox.works() else None
        return await super()._sandbox_for(effects)

    def _judge(self, tool: str, effects: Effects, sandbox: Sandbox | None) -> tuple[Decision, bool, bool]:
        decision, mutating, sandboxed = super()._judge(tool, effects, sandbox)
        return decision, mutating, sandboxed or (self.mode is Mode.BYPASS and sandbox is not None)

    @property
    def _in_worktree(self) -> bool:
        return self.boundary.project != self.parent.boundary.project

    def _follow_parent(self) -> None:
        parent = self.parent
        self.mode = max(parent.mode, self.loosest, key=lambda mode: mode.strictness)
        self.rules, self.granted, self.focus = parent.rules, parent.granted, parent.focus
        if self._in_worktree:
            allow, ask, deny = (
                tuple(_Carried(rule.tool, rule.pattern, rule.words, rule.is_prefix, parent.boundary) for rule in rules)
                for rules in (parent.rules.allow, parent.rules.ask, parent.rules.deny)
            )
            self.rules = Rules(allow, ask, deny)

    def _refusal(self, tool: str, action: Action) -> str:
        if tool in _OF_THE_SESSION:
            return f"A subagent cannot use {tool}. Do the work yourself."
        if not self._in_worktree:
            return ""
        if tool in _OF_THE_PARENTS_TREE:
            return f"{tool} does not cover your worktree. Use grep."
        own, effects = self.boundary, action.effects
        if effects.runs and _STASHING.search(effects.runs.text):
            return "The stash is the user's, in a worktree too. Read an old version with `git show HEAD:PATH`."
        foreign = [path for path in effects.reads if not own.can_read(path)]
        foreign += [path for path in effects.writes if not own.can_write(path)]
        if path := next((path for path in foreign if within(path, self.parent.boundary.roots)), None):
            return f"{path} is outside your worktree. Use its twin under {own.project}."
        return ""


def _moved(outer: Boundary, worktree: Path) -> Boundary:
    def twin(path: Path) -> Path:
        return path if (rest := below(path, outer.project)) is None else worktree / rest

    return replace(
        outer,
        project=worktree,
        extra=(),
        own=(*outer.own, *outer.roots),  # Which hides the parent's folders, with their secrets, from the sandbox.
        readable=(*outer.readable, *dependencies_of(outer.project)),
        links=(*outer.links, *(Link(twin(link.name), twin(link.target)) for link in outer.links)),
        allow_outside=False,
    )
