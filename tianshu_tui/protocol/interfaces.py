"""The interfaces between front ends, the turn loop and models."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Message, Prefix, Reply, ToolCall
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import Event, FileStreamed, RetryScheduled, TextStreamed, ThinkingStreamed, TypingMode
from tianshu_tui.protocol.ops import Op


class Engine(Protocol):
    def submit(self, op: Op) -> None:
        """Returns at once. Ops submitted before the engine is ready wait for it."""

    def events(self) -> AsyncGenerator[Event, None]:
        """Runs the engine until `EngineClosed`. Closing or cancelling the iterator shuts it down cleanly."""


class Request(Value):
    """Every call in `messages` is directly followed by its result."""

    prefix: Prefix
    messages: Sequence[Message]
    session_id: str
    effort: str | None = None
    model: str = ""  # provider/id, for a provider that serves several.
    max_tokens: int | None = None  # Lowers the model's own limit on the reply.


StreamPart = TextStreamed | ThinkingStreamed | FileStreamed | RetryScheduled | Reply


class Provider(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        """Ends with one `Reply` that includes its cost, or raises `ProviderError` once retrying is of no use."""


class Host(Protocol):
    """Everything around the turn loop: the log, notices, steering and the tool pipeline."""

    async def next_request(self) -> Request | None:
        """Returns the next request for the model, or None to end the turn."""

    def receive(self, part: StreamPart) -> None: ...

    async def run(self, calls: Sequence[ToolCall]) -> None:
        """Runs the tool calls. Their results are part of the next request."""

    async def recover(self, error: ProviderError) -> None:
        """Removes the cause of the error so that the next request can succeed, or raises."""


MENU_SIZE = 9  # The most choices that a question offers, so that one digit picks each.


class Asker(Protocol):
    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: TypingMode = "never"
    ) -> str | None:
        """Returns None if the user dismissed the question, or nobody is there."""


class PlanAsker(Asker, Protocol):
    async def ask_about_plan(self, plan: str, choices: Sequence[str]) -> tuple[str | None, str]:
        """Returns the answer, and the plan with any edits that the user made before answering."""
