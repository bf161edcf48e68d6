"""Runs one turn on the user's machine: decides each request, logs each reply, and hands calls to the pipeline."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tianshu_tui.agent.bad_replies import problem_with
from tianshu_tui.agent.compactor import Compactor
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.mentions import Mentions
from tianshu_tui.agent.observers import Observers
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.refused_history import RefusedHistory
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.agent.turn import run_turn
from tianshu_tui.base.text import pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.prompt.simplify import simplified
from tianshu_tui.protocol.entries import Notice, Reply, ToolCall, TurnEnded
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import Announced, RetryScheduled, TextStreamed
from tianshu_tui.protocol.interfaces import Asker, Request, StreamPart

MAX_OVERFLOWS = 2
_STOPPED = Notice("turn", "The user stopped you here.")


def _is_last_todo(call: ToolCall) -> bool:
    """The todo list's last update may come with the answer, and then needs no step of its own."""
    with suppress(ValueError, AttributeError, RecursionError):
        return call.name == "todo" and json.loads(call.arguments).get("final") is True
    return False


class TurnParts(Value):
    """The parts of a session that a turn needs."""

    requests: Requests
    compactor: Compactor
    pipeline: Pipeline
    notices: Notices
    mentions: Mentions
    observers: Observers
    max_steps: int


class LocalHost:
    def __init__(self, parts: TurnParts, inbox: Inbox, asker: Asker) -> None:
        self._parts = parts
        self._inbox = inbox
        self._asker = asker
        self._observers = parts.observers
        self._requests = parts.requests
        self._journal = parts.requests.journal
        self._conversation = parts.requests.conversation
        self._request: Request | None = None
        self._reply: Reply | None = None  # The answer to `_request`.
        self._streamed: list[str] = []
        self._started = False
        self._steps = 0
        self._bad_replies = 0
        self._overflows = 0
        self._refused = RefusedHistory()

    async def take_turn(self) -> TurnEnded:
        """Answers the inbox's first prompt. However the turn ends, every call in the log gets a result."""
        ending = TurnEnded("done")
        try:
            await run_turn(self._requests, self)
        except TurnStopped as stop:
            ending = stop.ending
        except asyncio.CancelledError:
            ending = TurnEnded("interrupted")
        except TianshuError as error:
            no_credit = isinstance(error, ProviderError) and error.fault == "balance"
            ending = TurnEnded("out_of_budget" if no_credit else "error", str(error))
        self._requests.models.end_turn()
        self._journal.record(*self._conversation.missing_results())
        if self._streamed:
            self._journal.record(Reply("".join(self._streamed), stop="interrupted", model=self._requests.choice.model))
        if self._started and ending.outcome == "interrupted":
            self._journal.record(_STOPPED)
        self._journal.record(ending)
        return ending

    async def next_request(self) -> Request | None:
        if self._request and (trial := self._refused.trial):
            self._request = replace(self._request, messages=simplified(self._conversation.messages, trial))
            return self._request
        if reply := self._reply:
            if self._is_final(reply) and not self._inbox.has_steering and await self._may_stop(reply):
                return None
            await self._check_step_limit()
        await self._append_prompts_and_notices()
        if await self._parts.compactor.after_cache_expiry():
            await self._append_prompts_and_notices()
        if self._parts.compactor.is_due:
            await self._parts.compactor.at_threshold()
            await self._append_prompts_and_notices()
        self._request, self._reply = await self._requests.prepare(self._conversation.messages), None
        return self._request

    def receive(self, part: StreamPart) -> None:
        if isinstance(part, TextStreamed):
            self._streamed.append(part.text)
        elif isinstance(part, Reply | RetryScheduled):
            self._streamed.clear()
        if isinstance(part, Reply):
            assert self._request
            if trial := self._refused.trial:
                self._journal.emit(Announced(self._refused.describe(self._conversation.messages), "warning"))
                self._journal.record(trial)
                self._refused = RefusedHistory()
            self._reply, self._steps, self._overflows = part, self._steps + 1, 0
            self._requests.record_answer(self._request, part)
        else:
            self._journal.emit(part)

    async def run(self, calls: Sequence[ToolCall]) -> None:
        await self._parts.pipeline.run(calls)

    async def recover(self, error: ProviderError) -> None:
        if error.fault != "rejected":
            self._refused = RefusedHistory()
        if error.fault == "rejected":
            self._refused.try_next(error, self._conversation.messages)
            helped = True
        elif error.fault == "overflow":
            self._overflows += 1
            helped = self._overflows <= MAX_OVERFLOWS and await self._parts.compactor.after_overflow(self._overflows)
        else:
            helped = self._requests.fall_back(error)
        if not helped:
            raise error
        if self._streamed:
            self.receive(RetryScheduled(str(error), 0, 1, 1))

    async def _append_prompts_and_notices(self) -> None:
        """Notices are logged before the prompts, so that the user's own words come last in the request."""
        thorough = not self._started or self._conversation.cache_is_lost
        for observer in self._observers.before_prefix:
            await observer(thorough)
        self._requests.prefix()
        inbox = self._inbox
        prompts = inbox.take_steering() if self._started else [inbox.take_first()]
        try:
            checks = self._observers.prompt_checks
            added = [notice for check in checks for notice in await check(prompts, not self._started)]
            resolved = [await self._parts.mentions.resolve(prompt, self._requests.model) for prompt in prompts]
            notices = await self._parts.notices.due(self._conversation.sent_notices, prompts, thorough=thorough)
        except BaseException:
            inbox.put_back(prompts)
            raise
        self._journal.record(*notices, *added)
        for entries, announcements in resolved:
            self._journal.record(*entries)
            for announcement in announcements:
                self._journal.emit(announcement)
        self._started = True
        for before_request in self._observers.before_request:
            await before_request(prompts)

    def _is_final(self, reply: Reply) -> bool:
        if reply.stop == "filtered":
            raise TurnStopped("unfinished", "The provider's content filter stopped the answer. Rephrase the prompt.")
        problem = problem_with(reply, self._conversation.prefix)
        self._bad_replies = self._bad_replies + 1 if problem else 0
        if problem is None:
            return not reply.calls or (bool(reply.text.strip()) and all(map(_is_last_todo, reply.calls)))
        if self._bad_replies >= problem.max_in_a_row:
            raise TurnStopped("unfinished", problem.ending)
        self._journal.record(Notice("turn", problem.nudge))
        return False

    async def _may_stop(self, reply: Reply) -> bool:
        for check in self._observers.stop_checks:
            if notice := await check(reply):
                self._journal.record(notice)
                return False
        return True

    async def _check_step_limit(self) -> None:
        if self._steps % self._parts.max_steps == 0 and not any(limits() for limits in self._observers.limits_steps):
            question = f"This turn has taken {self._steps} steps. Go on?"
            if await self._asker.ask(question, ("Go on", "Stop"), default="Go on") != "Go on":
                limit = pluralize(self._steps, "step")
                raise TurnStopped("unfinished", f"Stopped at the limit of {limit}. Ask to go on, or raise --max-turns.")
