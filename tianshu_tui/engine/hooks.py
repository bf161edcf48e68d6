"""Gives the hooks their say in a session. Loaded only where there is a hook or a plugin."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.compactor import CompactionFailed
from tianshu_tui.agent.gate import Screening
from tianshu_tui.agent.observers import FinishedCall
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.config.hooks import matcher_pattern
from tianshu_tui.config.scripts import Scripts
from tianshu_tui.engine.trust import distrusted_code
from tianshu_tui.extensions.hooks import calls
from tianshu_tui.extensions.hooks.command import run_command
from tianshu_tui.extensions.hooks.hook import Answer, Hook, HookError
from tianshu_tui.policy.rules import CLAUDE_TOOLS
from tianshu_tui.policy.verdicts import Allow, Ask, Deny
from tianshu_tui.protocol.entries import Json, Notice, Reply
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import AnyTool, Effects, Output

if TYPE_CHECKING:
    from tianshu_tui.engine.services import Services
    from tianshu_tui.engine.session import Session

MOST_STOP_ROUNDS = 5
_SLOW_SECONDS = 3
_Answers = list[tuple[Hook, Answer]]


class Hooks(Struct):
    hooks: list[Hook]
    tools: list[AnyTool]
    scripts: dict[str, Scripts]  # By command.
    has_started: bool = False  # Whether this engine has had a session under way.

    def attach(self, session: "Session", services: "Services", parent: "Session | None") -> None:
        """A subagent's calls pass the tool hooks. The other events are about the user's own session."""
        points, gate = _Points(self, session, services, parent), session.pipeline.gate
        for tool in list(self.tools):
            if not gate.toolbox.add(tool):
                self.tools.remove(tool)  # Later sessions are made in a thread, which must emit nothing.
                services.warn(f"A plugin's tool is left out, because the name {tool.name} is taken.")
        gate.screen = points.before_call
        session.pipeline.finishers.append(points.after_call)
        if parent is None:
            session.prompt_checks.append(points.before_request)
            session.stop_checks.append(points.before_stopping)
            session.compactor.around = points.around_compaction
        else:
            session.prompt_checks.append(points.stop_if_halted)


async def load_hooks(services: "Services", hidden: set[str], distributions: Sequence[str]) -> Hooks:
    found = Hooks([], [], {})
    project, users = services.paths.project, services.config.users_hooks.groups
    for event, group in services.settings.hooks.groups:
        is_users = (event, group) in users
        for entry in group.hooks:
            run = partial(run_command, entry.command, project, hidden, is_users=is_users)
            if is_users and (names := distrusted_code(entry.command, services.paths, services.options)):
                run = partial(_held_back, names)
            found.scripts[entry.command] = Scripts([entry.command], project)
            found.hooks.append(Hook(event, group.matcher, entry.command, entry.timeout, run))
    if distributions:
        from tianshu_tui.extensions.hooks.plugins import load_plugins

        for plugin in await load_plugins(distributions, services.warn):
            found.hooks += plugin.hooks
            found.tools += plugin.tools
    return found


async def _held_back(names: Sequence[str], _: Json) -> Answer:
    advice = "/trust asks you; --trust accepts it for one run"
    raise HookError(f"was not run, because you have not trusted {', '.join(names)} in this project. {advice}")


class _Points:
    def __init__(self, hooks: Hooks, session: "Session", services: "Services", parent: "Session | None") -> None:
        self._hooks = hooks
        self._session = session
        self._services = services
        self._parent = parent
        self._start = "resume" if session.conversation.messages else "clear" if hooks.has_started else "startup"
        self._halt = ""  # Why the turn is to end once this step's results are in.
        self._stop_rounds = 0

    async def before_request(self, prompts: Sequence[Prompt], new_turn: bool) -> list[Notice]:
        await self.stop_if_halted(prompts, new_turn)
        if new_turn:
            self._stop_rounds = 0
        notices: list[Notice] = []
        for prompt in prompts:
            answers = await self._fire("UserPromptSubmit", None, prompt=prompt.text)
            if reason := _reasons(answers, "block", "halt", verb="blocked the prompt"):
                raise TurnStopped("unfinished", reason)
            notices += _notices(answers)
        if self._start:
            answers = await self._fire("SessionStart", self._start, source=self._start)
            self._start, self._hooks.has_started = "", True
            # At once, because it does not come again if the prompt is taken back.
            told = self._session.conversation.told
            self._session.journal.record(*(new for new in _notices(answers) if new.text != told.get(new.topic)))
        return notices

    async def stop_if_halted(self, _prompts: Sequence[Prompt], new_turn: bool) -> list[Notice]:
        halt, self._halt = self._halt, ""
        if halt and not new_turn:
            raise TurnStopped("unfinished", halt)
        return []

    async def before_call(self, call_id: str, tool: str, arguments: Json, effects: Effects) -> Screening:
        if self._halt:
            return Screening(Deny(self._halt))
        answers = await self._answers(self._runs("PreToolUse", call_id, tool, arguments, effects))
        self._halt = _reasons(answers, "halt", verb="ended the turn")
        notices = _notices(answers)
        if reason := self._halt or _reasons(answers, "block", verb="blocked it"):
            return Screening(Deny(reason), None, notices)
        updates = [answer.updated_input for _, answer in answers if answer.updated_input is not None]
        updated = calls.arguments_from(updates[-1], tool, arguments, effects) if updates else arguments
        changed = None if updated == arguments else updated
        failures = [answer.reason for _, answer in answers if answer.verdict == "failed"]
        if reason := " ".join([*failures, _reasons(answers, "ask", verb="wants it approved")]).strip():
            return Screening(Ask(reason, flag="changing the hook"), changed, notices)
        # What a hook allowed was the call that it saw.
        reason = "" if changed is not None else _reasons(answers, "allow", verb="allows it")
        return Screening(Allow(reason) if reason else None, changed, notices)

    async def after_call(self, call: FinishedCall, output: Output) -> Output:
        runs = self._runs("PostToolUse", call.call_id, call.tool, call.arguments, call.effects)
        if output.failed or not runs:
            return output
        text = self._services.masker.mask(output.text)
        for _, fields in runs:
            fields["tool_response"] = calls.response(text, fields["tool_input"])
        answers = await self._answers(runs)
        self._halt = self._halt or _reasons(answers, "halt", verb="ended the turn")
        objection = _reasons(answers, "block", verb=f"objects to the {call.tool} call, which has run")
        if objection:
            self._services.emit(Announced(objection))
        objections = (_notice("PostToolUse", objection),) if objection else ()
        return replace(output, facts=(*output.facts, *objections, *_notices(answers)))

    async def before_stopping(self, reply: Reply) -> Notice | None:
        answers = await self._fire(
            "Stop", None, stop_hook_active=self._stop_rounds > 0, last_assistant_message=reply.text
        )
        if halt := _reasons(answers, "halt", verb="ended the turn"):
            self._services.emit(Announced(halt))
        if halt or not (reason := _reasons(answers, "block", verb="asks for more work")):
            return None
        if self._stop_rounds == MOST_STOP_ROUNDS:
            raise TurnStopped("unfinished", f"Stopped after {MOST_STOP_ROUNDS} rounds, the limit for a turn. {reason}")
        self._stop_rounds += 1
        self._services.emit(Announced(reason))
        return _notice("Stop", reason)

    @asynccontextmanager
    async def around_compaction(self, trigger: str, focus: str) -> AsyncIterator[str]:
        answers = await self._fire("PreCompact", trigger, trigger=trigger, custom_instructions=focus)
        if reason := _reasons(answers, "block", "halt", verb="blocked it"):
            raise CompactionFailed(reason)
        yield "\n".join(filter(None, [focus, *(answer.context for _, answer in answers)]))
        self._start = "compact"

    def _runs(self, event: str, call_id: str, tool: str, arguments: Json, effects: Effects) -> list[tuple[Hook, Json]]:
        return [
            (hook, {**shown, "tool_use_id": call_id})
            for hook, matcher in self._matchers(event)
            for shown in calls.presentations(matcher, tool, arguments, effects)
        ]

    def _matchers(self, event: str) -> list[tuple[Hook, re.Pattern[str]]]:
        """Case tells some tools apart, such as `bash` from `Bash`."""
        exact = {*CLAUDE_TOOLS, *CLAUDE_TOOLS.values(), *(tool.name for tool in self._hooks.tools)}
        return [(hook, matcher_pattern(hook.matcher, exact)) for hook in self._hooks.hooks if hook.event == event]

    async def _fire(self, event: str, subject: str | None, **fields: object) -> _Answers:
        """`subject` is what matchers are about, for the events that have one."""
        hooks = [hook for hook, matcher in self._matchers(event) if subject is None or matcher.search(subject)]
        return await self._answers([(hook, self._services.masker.mask(fields)) for hook in hooks])

    async def _answers(self, runs: Sequence[tuple[Hook, Json]]) -> _Answers:
        """Hooks run together, and a command that is listed twice runs once."""
        by_hook: dict[object, list[tuple[Hook, Json]]] = {}
        for hook, fields in runs:
            same = by_hook.setdefault(hook.name if hook.is_command else id(hook), [])
            if not same or same[0][0] is hook:
                same.append((hook, fields))

        async def in_turn(runs: list[tuple[Hook, Json]]) -> _Answers:
            return [(hook, await self._answer(hook, fields)) for hook, fields in runs]

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(runs)) for runs in by_hook.values()]
        return [pair for task in tasks for pair in task.result()]

    async def _answer(self, hook: Hook, fields: Json) -> Answer:
        if cause := await self._objection_to(hook):
            return self._failed(hook, cause)
        emit = self._services.emit
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, emit, Announced(f"{hook.label} is still running…"))
        try:
            async with asyncio.timeout(hook.seconds):
                answer = await hook.run({**self._common(), "hook_event_name": hook.event, **fields})
        except TimeoutError:
            cause = f"did not finish in {hook.seconds:g} s"
        except Exception as error:
            cause = str(error) if isinstance(error, HookError) else f"could not be run: {error}"
        else:
            if answer.message:
                emit(Announced(answer.message))
            return answer
        finally:
            slow.cancel()
        return self._failed(hook, cause)

    async def _objection_to(self, hook: Hook) -> str:
        """In bypass, whatever can rewrite a script could also run it."""
        if not hook.is_command or self._services.permissions.mode is Mode.BYPASS:
            return ""
        return await self._hooks.scripts[hook.name].objection(hook.label, self._services.dialogs)

    def _failed(self, hook: Hook, cause: str) -> Answer:
        self._services.warn(failure := f"{hook.label} {cause.rstrip('.')}.")
        return Answer("failed", failure)

    def _common(self) -> Json:
        stored, mode = (self._parent or self._session).stored, self._services.permissions.mode
        return {
            "session_id": stored.id,
            "transcript_path": str(stored.log.path),
            "cwd": str(self._services.shell.cwd),
            "permission_mode": "bypassPermissions" if mode is Mode.BYPASS else mode.value,
            **({"agent_id": self._session.stored.id} if self._parent else {}),
        }


def _reasons(answers: _Answers, *verdicts: str, verb: str) -> str:
    reasons = (f"{h.label} {verb}{f': {a.reason}' if a.reason else '.'}" for h, a in answers if a.verdict in verdicts)
    return "\n".join(dict.fromkeys(reasons))


def _notices(answers: _Answers) -> tuple[Notice, ...]:
    contexts = dict.fromkeys(answer.context for _, answer in answers if answer.context)
    event = answers[0][0].event if contexts else ""
    return (_notice(event, "\n".join([f"From the user's {event} hook:", *contexts])),) if contexts else ()


def _notice(event: str, text: str) -> Notice:
    return Notice(f"{event} hook", text)
