"""A subagent's permissions: at each call, those that its parent has at that moment, or fewer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from tianshu_tui.agent.permissions import Approver, Permissions, Ruling
from tianshu_tui.policy.boundary import Boundary, below, is_within
from tianshu_tui.policy.decisions import Decision
from tianshu_tui.policy.judge import PLAN_DENIAL
from tianshu_tui.policy.rules import Access, Rule, RuleSet
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Action, Effects, Link
from tianshu_tui.subagents.worktree import SubagentWorktree
from tianshu_tui.workspace.sandbox import Sandbox

READ_ONLY = "You can only read and search. A command that runs code or changes anything is refused."
_PARENT_ONLY_TOOLS = ("delegate", "team", "council_convene", "undo", "rewind")
_TOOLS_WITHOUT_WORKTREES = ("search_code", "lsp")
# All worktrees share one stash, so `git stash; …; git stash pop` in a clean one takes the user's entry away.
_STASHING = re.compile(r"\bgit(?:\s+-[Cc]\s+\S+|\s+--\S+)*\s+stash\b(?!\s+(?:list|show)\b)")


@dataclass(frozen=True, slots=True)
class _WorktreeRule(Rule):
    """Judges a file in a worktree as the same file in the parent's tree, so that absolute patterns hold."""

    origin: Boundary | None = field(default=None, compare=False)

    def covers_path(self, access: Access, path: Path, boundary: Boundary) -> bool:
        assert self.origin
        rest = below(path, boundary.project)
        return Rule.covers_path(self, access, path if rest is None else self.origin.project / rest, self.origin)


class GrantedMeanwhile(Exception):
    """The user allowed more while this call waited to ask, so it must be judged again."""


class SubagentPermissions(Permissions, kw_only=True):
    parent: Permissions
    loosest: Mode
    may_use: Callable[[str], bool]  # Gets a tool's name. It only narrows what the policy allows.

    @classmethod
    def under(
        cls,
        parent: Permissions,
        loosest: Mode,
        approver: Approver,
        artifacts: Path,
        worktree: SubagentWorktree | None,
        may_use: Callable[[str], bool],
    ) -> Self:
        boundary = replace(parent.boundary, readable=(*parent.boundary.readable, artifacts))
        permissions = cls(
            parent.mode,
            parent.rules,
            _worktree_boundary(boundary, worktree) if worktree else boundary,
            approver if parent.approver else None,
            sandbox=parent.sandbox,
            parent=parent,
            loosest=loosest,
            may_use=may_use,
        )
        permissions._follow_parent()
        return permissions

    async def rule_on(self, call_id: str, tool: str, action: Action, advice: Decision | None = None) -> Ruling:
        self._follow_parent()
        if reason := self._refusal(tool, action):
            return Ruling(PermissionDecided(call_id, tool, action.title, False, "policy", reason))
        inherited = self.granted.allow
        try:
            ruling = await super().rule_on(call_id, tool, action, advice)
        except GrantedMeanwhile:
            return await self.rule_on(call_id, tool, action, advice)
        self.parent.granted += RuleSet(allow=tuple(rule for rule in self.granted.allow if rule not in inherited))
        if PLAN_DENIAL.reason in (reason := ruling.decision.reason):  # Its advice is for the user's own session.
            return replace(
                ruling, decision=replace(ruling.decision, reason=reason.replace(PLAN_DENIAL.reason, READ_ONLY))
            )
        return ruling

    def usual_sandbox(self) -> Sandbox | None:
        is_confined = self._in_worktree and self.sandbox and not self.sandbox.problem
        return self.sandbox if is_confined else super().usual_sandbox()

    async def _sandbox_for(self, effects: Effects) -> Sandbox | None:
        """Even in bypass, only the sandbox keeps a command in its worktree."""
        if self._in_worktree and self.mode is Mode.BYPASS and effects.runs and not effects.runs.outside_sandbox:
            return self.sandbox if self.sandbox and await self.sandbox.works() else None
        return await super()._sandbox_for(effects)

    def _judge(self, tool: str, effects: Effects, sandbox: Sandbox | None) -> tuple[Decision, bool, bool]:
        decision, mutating, sandboxed = super()._judge(tool, effects, sandbox)
        return decision, mutating, sandboxed or (self.mode is Mode.BYPASS and sandbox is not None)

    @property
    def _runs_checks(self) -> bool:
        return False  # A read-only subagent works without asking the user.

    @property
    def _in_worktree(self) -> bool:
        return self.boundary.project != self.parent.boundary.project

    def _follow_parent(self) -> None:
        parent = self.parent
        self.mode = max(parent.mode, self.loosest, key=lambda mode: mode.strictness)
        self.rules, self.granted, self.focus = parent.rules, parent.granted, parent.focus
        if self._in_worktree:
            kinds = (parent.rules.allow, parent.rules.ask, parent.rules.deny)
            self.rules = RuleSet(*(tuple(map(self._for_worktree, rules)) for rules in kinds))

    def _for_worktree(self, rule: Rule) -> Rule:
        return _WorktreeRule(rule.tool, rule.pattern, rule.words, rule.is_prefix, self.parent.boundary)

    def _refusal(self, tool: str, action: Action) -> str:
        if tool in _PARENT_ONLY_TOOLS:
            return f"A subagent cannot use {tool}. Do the work yourself."
        if not self.may_use(tool):
            return f"{tool} is not among this subagent's tools."
        if not self._in_worktree:
            return ""
        if tool in _TOOLS_WITHOUT_WORKTREES:
            return f"{tool} does not cover your worktree. Use grep."
        own, effects = self.boundary, action.effects
        if effects.runs and _STASHING.search(effects.runs.text):
            return "The stash is the user's, in a worktree too. Read an old version with `git show HEAD:PATH`."
        foreign = [path for path in effects.reads if not own.can_read(path)]
        foreign += [path for path in effects.writes if not own.can_write(path)]
        if path := next((path for path in foreign if is_within(path, self.parent.boundary.roots)), None):
            return f"{path} is outside your worktree. Use the same path under {own.project}."
        return ""


def _worktree_boundary(outer: Boundary, worktree: SubagentWorktree) -> Boundary:
    def in_worktree(path: Path) -> Path:
        return path if (rest := below(path, outer.project)) is None else worktree.path / rest

    return replace(
        outer,
        project=worktree.path,
        extra=(),
        own=(*outer.own, *outer.roots),  # This hides the parent's folders and their secrets in the sandbox.
        readable=(*outer.readable, *worktree.dependencies),
        links=(*outer.links, *(Link(in_worktree(link.name), in_worktree(link.target)) for link in outer.links)),
        allow_outside=False,
    )
