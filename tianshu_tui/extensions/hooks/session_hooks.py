"""Runs the user's hooks at a session's observer points. This is imported only if there is a hook or a plugin."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from tianshu_tui.agent.compactor import CompactionFailed
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.observers import FinishedCall, HookVerdict, Observers
from tianshu_tui.agent.services import Services
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.config.hooks import matcher_pattern
from tianshu_tui.extensions.hooks import calls
from tianshu_tui.extensions.hooks.hook import Hook, HookError, HookResult
from tianshu_tui.extensions.hooks.loading import Hooks
from tianshu_tui.policy.decisions import Allow, Ask, Deny
from tianshu_tui.policy.rules import CLAUDE_TOOLS
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Json, Notice, Reply
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import Effects, Output
from tianshu_tui.session.log import SessionLog

MAX_STOP_ROUNDS = 5
_SLOW_SECONDS = 3
_Results = list[tuple[Hook, HookResult]]


class SessionHooks:
    def __init__(
        self, hooks: Hooks, services: Services, journal: Journal, conversation: Conversation, parent: SessionLog | None
    ) -> None:
        """`parent` is the log of the user's session, if this session is a subagent's."""
        self._hooks = hooks
        self._services = services
        self._journal = journal
        self._conversation = conversation
        self._parent = parent
        self._start = "resume" if conversation.messages else "clear" if hooks.has_started else "startup"
        self._halt = ""  # Why the turn is to end once this step's results are in.
        self._stop_rounds = 0

    def attach(self, observers: Observers, toolbox: Toolbox) -> None:
        """A subagent gets only the tool hooks. The other events are about the user's own session."""
        for tool in list(self._hooks.tools):
            if not toolbox.add(tool):
                # It is removed so that it warns only once: later sessions are built in a thread, which must not emit.
                self._hooks.tools.remove(tool)
                self._services.warn(f"A plugin's tool is left out, because the name {tool.name} is taken.")
        observers.before_call = self.before_call
        observers.within_checkpoint.append(self.after_call)
        if self._parent:
            observers.prompt_checks.append(self.stop_if_halted)
        else:
            observers.prompt_checks.append(self.before_request)
            observers.stop_checks.append(self.before_stopping)
            observers.around_compaction = self.around_compaction

    async def before_request(self, prompts: Sequence[Prompt], new_turn: bool) -> list[Notice]:
        await self.stop_if_halted(prompts, new_turn)
        if new_turn:
            self._stop_rounds = 0
        notices: list[Notice] = []
        for prompt in prompts:
            results = await self._fire("UserPromptSubmit", None, prompt=prompt.text)
            if reason := _reasons(results, "block", "halt", verb="blocked the prompt"):
                raise TurnStopped("unfinished", reason)
            notices += _notices(results)
        if self._start:
            results = await self._fire("SessionStart", self._start, source=self._start)
            self._start, self._hooks.has_started = "", True
            # Logged at once, because the event does not fire again if the prompt is taken back.
            told = self._conversation.sent_notices
            self._journal.record(*(new for new in _notices(results) if new.text != told.get(new.topic)))
        return notices

    async def stop_if_halted(self, _prompts: Sequence[Prompt], new_turn: bool) -> list[Notice]:
        halt, self._halt = self._halt, ""
        if halt and not new_turn:
            raise TurnStopped("unfinished", halt)
        return []

    async def before_call(self, call_id: str, tool: str, arguments: Json, effects: Effects) -> HookVerdict:
        if self._halt:
            return HookVerdict(Deny(self._halt))
        results = await self._run_all(runs := self._runs("PreToolUse", call_id, tool, arguments, effects))
        self._halt = _reasons(results, "halt", verb="ended the turn")
        notices = _notices(results)
        if reason := self._halt or _reasons(results, "block", verb="blocked it"):
            return HookVerdict(Deny(reason), None, notices)
        updates = [result.updated_input for _, result in results if result.updated_input is not None]
        if tool == "edit_file" and arguments.get("edits"):
            # Each hook saw one pair, so what it returns cannot stand for the whole call.
            shown = [fields["tool_input"] for _, fields in runs]
            if any(update not in shown for update in updates):
                return HookVerdict(Deny("A hook rewrites edits. Send each in a call of its own."), None, notices)
            updates = []
        updated = calls.arguments_from(updates[-1], tool, arguments, effects) if updates else arguments
        changed = None if updated == arguments else updated
        failures = [result.reason for _, result in results if result.verdict == "failed"]
        if reason := " ".join([*failures, _reasons(results, "ask", verb="wants it approved")]).strip():
            return HookVerdict(Ask(reason, flag="changing the hook"), changed, notices)
        # A hook's "allow" does not cover arguments that were changed after it saw them.
        reason = "" if changed is not None else _reasons(results, "allow", verb="allows it")
        return HookVerdict(Allow(reason) if reason else None, changed, notices)

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        runs = self._runs("PostToolUse", call.call_id, call.tool, call.arguments, call.effects)
        if output.failed or not runs:
            return output
        text = self._services.masker.mask(output.text)
        for _, fields in runs:
            fields["tool_response"] = calls.tool_response(text, fields["tool_input"])
        results = await self._run_all(runs)
        self._halt = self._halt or _reasons(results, "halt", verb="ended the turn")
        objection = _reasons(results, "block", verb=f"objects to the {call.tool} call, which has run")
        if objection:
            self._services.emit(Announced(objection))
        objections = (_notice("PostToolUse", objection),) if objection else ()
        return replace(output, facts=(*output.facts, *objections, *_notices(results)))

    async def before_stopping(self, reply: Reply) -> Notice | None:
        is_repeat = self._stop_rounds > 0
        results = await self._fire("Stop", None, stop_hook_active=is_repeat, last_assistant_message=reply.text)
        if halt := _reasons(results, "halt", verb="ended the turn"):
            self._services.emit(Announced(halt))
        if halt or not (reason := _reasons(results, "block", verb="asks for more work")):
            return None
        if self._stop_rounds == MAX_STOP_ROUNDS:
            raise TurnStopped("unfinished", f"Stopped after {MAX_STOP_ROUNDS} rounds, the limit for a turn. {reason}")
        self._stop_rounds += 1
        self._services.emit(Announced(reason))
        return _notice("Stop", reason)

    @asynccontextmanager
    async def around_compaction(self, trigger: str, focus: str) -> AsyncIterator[str]:
        results = await self._fire("PreCompact", trigger, trigger=trigger, custom_instructions=focus)
        if reason := _reasons(results, "block", "halt", verb="blocked it"):
            raise CompactionFailed(reason)
        yield "\n".join(filter(None, [focus, *(result.context for _, result in results)]))
        self._start = "compact"

    def _runs(self, event: str, call_id: str, tool: str, arguments: Json, effects: Effects) -> list[tuple[Hook, Json]]:
        return [
            (hook, {**shown, "tool_use_id": call_id})
            for hook, matcher in self._matchers(event)
            for shown in calls.hook_inputs(matcher, tool, arguments, effects)
        ]

    def _matchers(self, event: str) -> list[tuple[Hook, re.Pattern[str]]]:
        """Known tool names are matched with their case, because `bash` and `Bash` get different payloads."""
        exact = {*CLAUDE_TOOLS, *CLAUDE_TOOLS.values(), *(tool.name for tool in self._hooks.tools)}
        return [(hook, matcher_pattern(hook.matcher, exact)) for hook in self._hooks.hooks if hook.event == event]

    async def _fire(self, event: str, subject: str | None, **fields: object) -> _Results:
        """Runs the event's hooks. If the event has a `subject`, only those whose matcher fits it."""
        hooks = [hook for hook, matcher in self._matchers(event) if subject is None or matcher.search(subject)]
        return await self._run_all([(hook, self._services.masker.mask(fields)) for hook in hooks])

    async def _run_all(self, runs: Sequence[tuple[Hook, Json]]) -> _Results:
        """Hooks run together, and a command that is listed twice runs once."""
        by_hook: dict[object, list[tuple[Hook, Json]]] = {}
        for hook, fields in runs:
            same = by_hook.setdefault(hook.name if hook.is_command else id(hook), [])
            if not same or same[0][0] is hook:
                same.append((hook, fields))

        async def run_in_order(runs: list[tuple[Hook, Json]]) -> _Results:
            return [(hook, await self._run_one(hook, fields)) for hook, fields in runs]

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run_in_order(runs)) for runs in by_hook.values()]
        return [pair for task in tasks for pair in task.result()]

    async def _run_one(self, hook: Hook, fields: Json) -> HookResult:
        if cause := await self._why_not_run(hook):
            return self._failed(hook, cause)
        emit = self._services.emit
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, emit, Announced(f"{hook.label} is still running…"))
        try:
            async with asyncio.timeout(hook.seconds):
                result = await hook.run({**self._common_fields(), "hook_event_name": hook.event, **fields})
        except TimeoutError:
            cause = f"did not finish in {hook.seconds:g} s"
        except Exception as error:
            cause = str(error) if isinstance(error, HookError) else f"could not be run: {error}"
        else:
            if result.message:
                emit(Announced(result.message))
            return result
        finally:
            slow.cancel()
        return self._failed(hook, cause)

    async def _why_not_run(self, hook: Hook) -> str:
        """Says why a changed script must not run. In bypass it may, since the model could run it anyway."""
        if not hook.is_command or self._services.permissions.mode is Mode.BYPASS:
            return ""
        return await self._hooks.scripts[hook.name].objection(hook.label, self._services.dialogs)

    def _failed(self, hook: Hook, cause: str) -> HookResult:
        self._services.warn(failure := f"{hook.label} {cause.rstrip('.')}.")
        return HookResult("failed", failure)

    def _common_fields(self) -> Json:
        log, mode = self._parent or self._journal.log, self._services.permissions.mode
        return {
            "session_id": log.id,
            "transcript_path": str(log.path),
            "cwd": str(self._services.shell.cwd),
            "permission_mode": "bypassPermissions" if mode is Mode.BYPASS else mode.value,
            **({"agent_id": self._journal.log.id} if self._parent else {}),
        }


def _reasons(results: _Results, *verdicts: str, verb: str) -> str:
    reasons = (f"{h.label} {verb}{f': {a.reason}' if a.reason else '.'}" for h, a in results if a.verdict in verdicts)
    return "\n".join(dict.fromkeys(reasons))


def _notices(results: _Results) -> tuple[Notice, ...]:
    contexts = dict.fromkeys(result.context for _, result in results if result.context)
    event = results[0][0].event if contexts else ""
    return (_notice(event, "\n".join([f"From the user's {event} hook:", *contexts])),) if contexts else ()


def _notice(event: str, text: str) -> Notice:
    return Notice(f"{event} hook", text)
