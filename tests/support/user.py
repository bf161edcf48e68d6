"""A person at the engine: submits ops, and waits for events."""

import asyncio

from tests.support.waiting import PATIENCE_SECONDS
from tianshu_tui.protocol.entries import ToolResult
from tianshu_tui.protocol.events import Announced, ApprovalRequested, BecameIdle, EngineClosed, QuestionAsked
from tianshu_tui.protocol.ops import Answer, Approve, Prompt, Quit


class User:
    def __init__(self, engine):
        self.engine = engine
        self.events = []
        self._unread = asyncio.Queue()
        self._listening = asyncio.create_task(self._listen())

    def does(self, op):
        self.engine.submit(op)

    def types(self, text):
        self.does(Prompt(text))

    async def asks(self, text):
        """A whole turn that needs no approval."""
        self.types(text)
        await self.waits()

    async def waits(self):
        event = await self.sees(BecameIdle | ApprovalRequested | QuestionAsked)
        assert isinstance(event, BecameIdle), f"Unexpected: {event}"

    async def sees(self, kind, where=lambda event: True):
        """The next event of that kind."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not (isinstance(event := await self._unread.get(), kind) and where(event)):
                assert not isinstance(event, EngineClosed), f"Never saw {kind}: {self.events[-6:]}"
        return event

    async def decides(self, verdict, reason=""):
        request = await self.sees(ApprovalRequested | BecameIdle)
        assert isinstance(request, ApprovalRequested), f"Nothing was asked: {self.results}"
        self.does(Approve(request.request_id, verdict, reason))
        return request

    async def answers(self, text):
        """Picks the first choice that starts with the text, or else types it."""
        question = await self.sees(QuestionAsked)
        choice = next((choice for choice in question.choices if text and choice.startswith(text)), text)
        self.does(Answer(question.request_id, choice))
        return question

    async def quits(self):
        self.does(Quit())
        await asyncio.wait_for(self._listening, PATIENCE_SECONDS)

    def saw(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def results(self):
        return self.saw(ToolResult)

    @property
    def announcements(self):
        return "\n".join(event.text for event in self.saw(Announced))

    async def _listen(self):
        try:
            async for event in self.engine.events():
                self.events.append(event)
                self._unread.put_nowait(event)
        except Exception as crash:
            self._unread.put_nowait(EngineClosed(error=repr(crash)))  # So that nobody waits for what cannot come.
            raise
