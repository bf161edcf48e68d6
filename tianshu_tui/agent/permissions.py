"""Asks the policy whether an action may run, and asks the user when the policy wants an approval."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal, assert_never

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.decide import Allow, Ask, Decision, Deny, decide, may_read, reads_commands
from tianshu_tui.policy.decisions import with_hook_advice
from tianshu_tui.policy.rules import RuleSet
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.protocol.tools import Action, Effects
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import DOTENV, DOTENV_QUESTION
from tianshu_tui.workspace.sandbox.private_paths import PrivatePaths, temp_files_in

Approver = Callable[[ApprovalRequested], Awaitable[Approve]]
_LOADS_DOTENV = re.compile(
    r"""(\bsource\s+|(?<![^\s;&(])\.\s+|env-file[= ]|\bdotenv\s.*|\bexport\s+\$\(.*)[\w"'./]*\.env\b"""
)


class Ruling(Value):
    decision: PermissionDecided
    stops_turn: bool = False
    sandboxed: bool = False
    read_only: bool = False


class Permissions(Struct):
    mode: Mode
    rules: RuleSet
    boundary: Boundary
    approver: Approver | None  # None in a headless run.
    granted: RuleSet = field(default_factory=RuleSet)  # Allowed for this session.
    sandbox: Sandbox | None = None
    focus: Focus = Focus.FULLSTACK

    @property
    def mode_and_focus(self) -> tuple[Mode, Focus]:
        return self.mode, self.focus

    @property
    def private_paths(self) -> PrivatePaths:
        return PrivatePaths(lambda: self.boundary, self.usual_sandbox)

    def usual_sandbox(self) -> Sandbox | None:
        """The sandbox, unless commands are known to run without one."""
        return self.sandbox if self.sandbox and not self.sandbox.problem and self.mode is not Mode.BYPASS else None

    def may_read(self, path: Path) -> bool:
        """Whether a search of an allowed folder may show this file."""
        return may_read(path, self.mode, self.rules + self.granted, self.boundary)

    def reads_freely(self, path: Path) -> bool:
        """Whether reading it would need no approval even in the default mode."""
        return isinstance(self._decide("read_file", Effects(reads=(path,)), Mode.DEFAULT), Allow)

    async def rule_on(self, call_id: str, tool: str, action: Action, advice: Decision | None = None) -> Ruling:
        sandbox, read_only = await self._sandbox_for(action.effects), self.mode is Mode.PLAN
        judged = partial(self._judge, tool, action.effects, sandbox)
        may_walk_folders = action.effects.runs and reads_commands(self.mode, self.rules + self.granted, self.focus)
        decision, mutating, sandboxed = await asyncio.to_thread(judged) if may_walk_folders else judged()
        if sandbox and isinstance(decision, Ask) and self._loads_hidden_dotenv(action.effects, sandbox):
            if await sandbox.grants.ask(DOTENV, DOTENV_QUESTION):
                decision, mutating, sandboxed = await asyncio.to_thread(judged)
            else:
                decision = Deny(f"The command loads .env, which is hidden. {sandbox.grants.why_not(DOTENV)}")
        read_only |= self.mode is Mode.PLAN  # The mode may have changed meanwhile.
        decision = with_hook_advice(decision, advice) if advice else decision
        instead = ""
        if not isinstance(decision, Allow) and decision.part:
            decision = replace(decision, reason=f"{decision.reason} This applies to the part `{decision.part}`.")
            instead = " You can run the other parts without it."

        def ruling(allowed: bool, by: Literal["policy", "user", "nobody"], reason: str, stops: bool = False) -> Ruling:
            question = decision.reason if by == "user" else ""
            decided = PermissionDecided(call_id, tool, action.title, allowed, by, reason, mutating, question)
            return Ruling(decided, stops, sandboxed, read_only)

        if not isinstance(decision, Ask):
            return ruling(isinstance(decision, Allow), "policy", decision.reason + instead)
        if self.approver is None:
            reason = f"{decision.reason} Nobody is here to approve it; {decision.flag} would allow it.{instead}"
            return ruling(False, "nobody", reason)

        command = action.effects.runs.text if action.effects.runs else ""
        scope = decision.scope if decision.grants else ""
        diff = await self._preview(action)
        request = ApprovalRequested(call_id, tool, action.title, decision.reason, command, diff, scope)
        answer = await self.approver(request)
        match answer.verdict:
            case "allow" | "allow_session":
                if answer.verdict == "allow_session":
                    self.granted += RuleSet(allow=decision.grants)
                return ruling(True, "user", "The user allowed it.")
            case "skip" | "cancel":
                reason = f"The user declined: {answer.reason}" if answer.reason else "The user declined."
                return ruling(False, "user", reason, stops=answer.verdict == "cancel")
            case _:
                assert_never(answer.verdict)

    @property
    def _runs_checks(self) -> bool:
        """Whether plan mode asks about a check or a build, and does not refuse it."""
        return True

    def _loads_hidden_dotenv(self, effects: Effects, sandbox: Sandbox) -> bool:
        command = effects.runs
        if not (command and self.approver and sandbox.hidden_dotenvs) or command.outside_sandbox:
            return False
        return bool(_LOADS_DOTENV.search(command.text))

    def _boundary(self, *, sandboxed: bool) -> Boundary:
        return self.sandbox.widened(self.boundary, dotenv=sandboxed) if self.sandbox else self.boundary

    def _decide(
        self, tool: str, effects: Effects, mode: Mode, *, sandboxed: bool = False, **sandbox_facts: bool
    ) -> Decision:
        rules, boundary = self.rules + self.granted, self._boundary(sandboxed=sandboxed)
        return decide(tool, effects, mode, rules, boundary, sandboxed=sandboxed, focus=self.focus, **sandbox_facts)

    async def _sandbox_for(self, effects: Effects) -> Sandbox | None:
        wanted = effects.runs and self.mode is not Mode.BYPASS
        return self.sandbox if wanted and self.sandbox and await self.sandbox.works() else None

    def _judge(self, tool: str, effects: Effects, sandbox: Sandbox | None) -> tuple[Decision, bool, bool]:
        """The decision, whether the action may change anything, and whether it runs in the sandbox."""
        mode = self.mode
        if effects.runs is None or mode is Mode.BYPASS:
            writes = not all(map(self.boundary.is_temp, effects.writes))
            return self._decide(tool, effects, mode), bool(writes or effects.runs or effects.mcp_server), False
        mutating = isinstance(self._decide(tool, effects, Mode.PLAN, sandboxed=True), Deny)
        if sandbox is None:
            return self._decide(tool, effects, mode), mutating, False

        from tianshu_tui.policy.shell.unsandboxed import must_leave_sandbox, shadowing_programs

        # If the sandbox does not hide the secrets, the policy must still check which files a search would read.
        shows_secrets = sandbox.shows_secrets and not mutating
        decision = self._decide(
            tool, effects, mode, sandboxed=True, shows_secrets=shows_secrets, runs_checks=self._runs_checks
        )
        if isinstance(decision, Deny) or not must_leave_sandbox(effects.runs, self._boundary(sandboxed=True)):
            return decision, mutating and (isinstance(decision, Deny) or mode is not Mode.PLAN), True
        for name, private in temp_files_in(effects.runs.text, self.boundary).items():
            if os.path.lexists(private) and not os.path.lexists(name):
                return Deny(f"This must run outside the sandbox, where {name} is {private}. Name it so."), False, False
        # The whole command leaves the sandbox, so every part of it is judged as unsandboxed, not only the allowed one.
        outside = self._decide(tool, effects, mode)
        if not isinstance(outside, Deny) and (found := shadowing_programs(effects.runs, self.boundary)):
            warning = f"It would start {', '.join(found)}, which a command may have written."
            outside = Ask(f"{outside.reason} {warning}" if isinstance(outside, Ask) else warning)
        if isinstance(outside, Ask) and isinstance(decision, Ask) and decision.part != outside.part:
            # The other part asks only because this one takes it out of the sandbox.
            outside = replace(outside, reason=f"{decision.reason} {outside.reason}", part=decision.part)
        if isinstance(outside, Ask):
            outside = replace(outside, reason=f"{outside.reason} It would run outside the sandbox.")
        return outside, mutating, False

    async def _preview(self, action: Action) -> str:
        """An edit that cannot apply fails before the user is asked, unless its error could quote a protected file."""
        try:
            return await action.preview() if action.preview else ""
        except ToolError:
            if all(self.reads_freely(path) for path in action.effects.writes):
                raise
            return ""
