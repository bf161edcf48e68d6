"""A conversation with one connection and nothing else of the engine."""

import msgspec
import pytest

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Message, Prefix, ToolResult, ToolSpec, UserMessage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.interfaces import Request

_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
PREFIX = Prefix("You fix code.", (ToolSpec("read_file", "Reads a file.", _SCHEMA),))


class Talk:
    def __init__(self, connection, history=()):
        self.connection = connection
        self.history = list(history)
        self.effort = None
        self.parts = []

    @property
    def request(self):
        return Request(PREFIX, list(self.history), "session-1", self.effort)

    @property
    def retries(self):
        return [part for part in self.parts if isinstance(part, RetryScheduled)]

    @property
    def as_stored(self):
        """The history as a new process would read it from the log."""
        return [msgspec.json.decode(dumps(message), type=Message) for message in self.history]

    async def asks(self, text="Go on"):
        """One step. Every call of the reply gets a result."""
        if text is not None:
            self.history.append(UserMessage(text))
        self.parts = []
        async for part in self.connection.stream(self.request):
            self.parts.append(part)
        reply = self.parts[-1]
        self.history += [reply, *(ToolResult(call.id, call.name, f"Ran {call.name}.") for call in reply.calls)]
        return reply

    async def fails(self):
        with pytest.raises(ProviderError) as caught:
            await self.asks()
        return caught.value
