"""The host of one turn on the user's machine."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tianshu_tui.agent.compactor import Compactor
from tianshu_tui.agent.goals.supervisor import GoalSupervisor
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.mentions import Mentions
from tianshu_tui.agent.observers import PromptCheck, StopCheck
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.agent.turn import run_turn
from tianshu_tui.base.text import counted
from tianshu_tui.base.values import Value
from tianshu_tui.extensions.mcp.directory import directory_news
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.protocol.entries import Notice, Reply, ToolCall, TurnEnded
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import RetryScheduled, TextStreamed
from tianshu_tui.protocol.seams import Asker, Part, Request

if TYPE_CHECKING:
    from tianshu_tui.extensions.mcp.offer import Offer

MAX_OVERFLOWS = 2


class _Mishap(NamedTuple):
    most_in_a_row: int
    nudge: str
    ending: str


_CUT = _Mishap(
    3,
    "Your reply hit the output limit, and none of its calls ran. Go on, in smaller pieces.",
    "The model keeps hitting its output limit. Ask for less, or raise its maxTokens.",
)
_EMPTY = _Mishap(2, "Your reply was empty. Go on, or give your answer.", "The model sent empty replies. Try again.")
_STOPPED = Notice("turn", "The user stopped you here.")


def _mishap_in(reply: Reply) -> _Mishap | None:
    if reply.stop == "output_limit":
        return _CUT
    return None if reply.calls or reply.text.strip() else _EMPTY


class Surroundings(Value):
    """What a session lends to each of its turns."""

    requests: Requests
    compactor: Compactor
    pipeline: Pipeline
    notices: Notices
    skill_catalog: SkillCatalog
    inbox: Inbox
    mentions: Mentions
    asker: Asker
    course: GoalSupervisor
    max_steps: int
    mcp: "Offer | None"
    prompt_checks: Sequence[PromptCheck]
    stop_checks: Sequence[StopCheck]


class LocalHost:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._requests = around.requests
        self._journal = around.requests.journal
        self._conversation = around.requests.conversation
        self._request: Request | None = None
        self._reply: Reply | None = None  # The answer to `_request`.
        self._streamed: list[str] = []
        self._started = False
        self._steps = 0
        self._mishaps = 0
        self._overflows = 0

    async def take_turn(self) -> TurnEnded:
        """Answers the inbox's first prompt. However the turn ends, the log is left ready for the next."""
        ending = TurnEnded("done")
        self._requests.models.begin_turn()
        try:
            await run_turn(self._requests, self)
        except TurnStopped as stop:
            ending = stop.ending
        except asyncio.CancelledError:
            ending = TurnEnded("interrupted")
        except TianshuError as error:
            broke = isinstance(error, ProviderError) and error.fault == "balance"
            ending = TurnEnded("out_of_budget" if broke else "error", str(error))
        self._requests.models.end_turn()
        self._journal.record(*self._conversation.missing_results())
        if self._streamed:
            self._journal.record(Reply("".join(self._streamed), stop="interrupted", model=self._requests.choice.model))
        if self._started and ending.outcome == "interrupted":
            self._journal.record(_STOPPED)
        self._journal.record(ending)
        return ending

    async def next_request(self) -> Request | None:
        if reply := self._reply:
            if self._is_final(reply) and not self._around.inbox.has_steering and await self._may_stop(reply):
                return None
            await self._check_step_limit()
        await self._append_news()
        if self._around.compactor.is_due:
            await self._around.compactor.at_threshold()
            await self._append_news()
        self._request, self._reply = await self._requests.admitted(self._conversation.messages), None
        return self._request

    def receive(self, part: Part) -> None:
        if isinstance(part, TextStreamed):
            self._streamed.append(part.text)
        elif isinstance(part, Reply | RetryScheduled):
            self._streamed.clear()
        if isinstance(part, Reply):
            assert self._request
            self._reply, self._steps, self._overflows = part, self._steps + 1, 0
            self._requests.settle(self._request, part)
        else:
            self._journal.emit(part)

    async def run(self, calls: Sequence[ToolCall]) -> None:
        await self._around.pipeline.run(calls)

    async def recover(self, error: ProviderError) -> None:
        if error.fault == "overflow":
            self._overflows += 1
            helped = self._overflows <= MAX_OVERFLOWS and await self._around.compactor.after_overflow(self._overflows)
        else:
            helped = self._requests.fall_back(error)
        if not helped:
            raise error
        if self._streamed:
            self.receive(RetryScheduled(str(error), 0, 1, 1))

    async def _append_news(self) -> None:
        """Notices come before the prompts that they arrive with, so that the user has the last word."""
        thorough = not self._started or self._conversation.cache_is_lost
        if thorough:
            await self._around.skill_catalog.refresh()
        if mcp := self._around.mcp:
            await mcp.before_freezing()
        self._requests.prefix()
        inbox = self._around.inbox
        prompts = inbox.take_steering() if self._started else [inbox.take_first()]
        try:
            added = [
                notice for check in self._around.prompt_checks for notice in await check(prompts, not self._started)
            ]
            resolved = [await self._around.mentions.resolve(prompt, self._requests.model) for prompt in prompts]
            notices = await self._around.notices.due(self._conversation.told, prompts, thorough=thorough)
            if mcp:
                notices += await mcp.due(prompts, self._requests.model.context_window, new_turn=not self._started)
            else:
                notices += directory_news((), self._conversation.told)
        except BaseException:
            inbox.put_back(prompts)
            raise
        self._journal.record(*notices, *added)
        for entries, remarks in resolved:
            self._journal.record(*entries)
            for remark in remarks:
                self._journal.emit(remark)
        self._started = True
        await self._around.course.before_request(prompts)

    def _is_final(self, reply: Reply) -> bool:
        if reply.stop == "filtered":
            raise TurnStopped("unfinished", "The provider's content filter stopped the answer. Rephrase the prompt.")
        mishap = _mishap_in(reply)
        self._mishaps = self._mishaps + 1 if mishap else 0
        if mishap is None:
            return not reply.calls
        if self._mishaps >= mishap.most_in_a_row:
            raise TurnStopped("unfinished", mishap.ending)
        self._journal.record(Notice("turn", mishap.nudge))
        return False

    async def _may_stop(self, reply: Reply) -> bool:
        for check in self._around.stop_checks:
            if notice := await check(reply):
                self._journal.record(notice)
                return False
        return True

    async def _check_step_limit(self) -> None:
        if self._steps % self._around.max_steps == 0 and not self._around.course.has_goal:
            question = f"This turn has taken {self._steps} steps. Go on?"
            if await self._around.asker.ask(question, ("Go on", "Stop"), default="Go on") != "Go on":
                reason = f"Stopped at the limit of {counted(self._steps, 'step')}. Ask to go on, or raise --max-turns."
                raise TurnStopped("unfinished", reason)
