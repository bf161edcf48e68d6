"""The host of one turn on the user's machine."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.agent.turn import run_turn
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.protocol.entries import ModelChosen, Notice, Prefix, Reply, ToolCall, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.events import RetryScheduled, TextStreamed
from tianshu_tui.protocol.seams import Asker, Part, Provider, Request

MAX_CUT_REPLIES = 3
_CUT = Notice("turn", "Your reply hit the output limit, and none of its calls ran. Go on, in smaller pieces.")
_STOPPED = Notice("turn", "The user stopped you here.")


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a session lends to each of its turns."""

    journal: Journal
    conversation: Conversation
    pipeline: Pipeline
    notices: Notices
    freeze: Callable[[], Prefix]
    inbox: Inbox
    asker: Asker
    max_steps: int


class LocalHost:
    def __init__(self, around: Surroundings, choice: ModelChosen) -> None:
        self._around = around
        self._record = around.journal.record
        self._conversation = around.conversation
        self._choice = choice
        self._steps = 0
        self._cut_replies = 0
        self._reply: Reply | None = None
        self._streamed: list[str] = []

    async def take_turn(self, provider: Provider) -> TurnEnded:
        """Answers the inbox's first prompt. However the turn ends, the log is left ready for the next."""
        ending = TurnEnded("done")
        try:
            await run_turn(provider, self)
        except TurnStopped as stop:
            ending = stop.ending
        except asyncio.CancelledError:
            ending = TurnEnded("interrupted")
        except TianshuError as error:
            broke = isinstance(error, ProviderError) and error.fault == "balance"
            ending = TurnEnded("out_of_budget" if broke else "error", str(error))
        self._record(*self._conversation.missing_results())
        if self._streamed:
            self._record(Reply("".join(self._streamed), stop="interrupted", model=self._choice.model))
        if self._steps and ending.outcome == "interrupted":
            self._record(_STOPPED)
        self._record(ending)
        return ending

    async def next_request(self) -> Request | None:
        around, conversation = self._around, self._conversation
        if self._reply and self._is_final(self._reply) and not around.inbox.has_steering:
            return None
        await self._check_step_limit()
        if conversation.choice != self._choice:
            self._record(self._choice)
        if conversation.prefix is None:
            self._record(around.freeze())
        notices = await around.notices.due(conversation.told, thorough=not self._steps)
        prompts = around.inbox.take_steering() if self._steps else [around.inbox.take_first()]
        self._record(*notices, *(UserMessage(prompt.text) for prompt in prompts))
        self._steps += 1
        assert conversation.prefix
        return Request(conversation.prefix, conversation.messages, around.journal.log.id, self._choice.effort)

    def receive(self, part: Part) -> None:
        if isinstance(part, TextStreamed):
            self._streamed.append(part.text)
        elif isinstance(part, Reply | RetryScheduled):
            self._streamed.clear()
        if isinstance(part, Reply):
            self._reply = part
            self._record(part)
        else:
            self._around.journal.emit(part)

    async def run(self, calls: Sequence[ToolCall]) -> None:
        await self._around.pipeline.run(calls)

    def _is_final(self, reply: Reply) -> bool:
        self._cut_replies = self._cut_replies + 1 if reply.stop == "output_limit" else 0
        if self._cut_replies == MAX_CUT_REPLIES:
            raise TurnStopped(
                "unfinished", "The model keeps hitting its output limit. Ask for less, or raise maxTokens."
            )
        if self._cut_replies:
            self._record(_CUT)
            return False
        if reply.stop == "filtered":
            raise TurnStopped("unfinished", "The provider's content filter stopped the answer. Rephrase the prompt.")
        return not reply.calls

    async def _check_step_limit(self) -> None:
        if self._steps and self._steps % self._around.max_steps == 0:
            question = f"This turn has taken {self._steps} steps. Go on?"
            if await self._around.asker.ask(question, ("Go on", "Stop"), default="Go on") != "Go on":
                reason = f"Stopped at the limit of {self._steps} steps. Ask to go on, or raise --max-turns."
                raise TurnStopped("unfinished", reason)
