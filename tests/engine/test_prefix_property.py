"""Whatever happens in a session, each request extends the one before it, and every call has its result."""

import random
import threading

import pytest

from tests.support.model import call, fail, say
from tests.support.waiting import soon
from tianshu_tui.protocol.events import BecameIdle, TerminalPrinted, TextStreamed
from tianshu_tui.protocol.ops import Interrupt


class Story:
    def __init__(self, start, model, project, seed):
        self.start, self.model, self.project = start, model, project
        self.chance = random.Random(seed)
        self.user = start()

    def some_work(self):
        name = f"{self.chance.choice(['', 'sub/'])}{self.chance.randrange(3)}.txt"
        calls = [call("read_file", path=name), call("write_file", path=name, content="é\n"), call("ls"), call("wrong")]
        reply = say(self.chance.choice(["", "Working."]), thinking=self.chance.choice(["", "Hmm."]))
        return sum(self.chance.choices(calls, k=self.chance.randint(1, 3)), reply)

    async def prompt(self):
        self.model.will(*(self.some_work() for _ in range(self.chance.randrange(3))), say("Done.", thinking="Over."))
        await self.user.asks("Do something")

    async def failed_request(self):
        self.model.will(self.some_work(), fail(400, "Refused"))
        await self.user.asks("This one fails")

    async def cut_stream(self):
        self.model.will(
            fail(429, "Slow down", Retry_After="0"), say("Cut off " * 20, cut_after=3), say(""), say("Here.")
        )
        await self.user.asks("This one is retried")

    async def interrupt_the_answer(self):
        hold, asked = threading.Event(), len(self.model.requests)
        self.model.will(say(self.chance.choice(["", "Half an answer"]), thinking="Long.", hold=hold))
        self.user.types("This one is interrupted")
        await soon(lambda: len(self.model.requests) > asked)
        self.user.does(Interrupt())
        await self.user.sees(BecameIdle)
        hold.set()

    async def interrupt_a_call(self):
        await self.user.asks("/mode bypass")
        self.model.will(call("ls") + call("bash", command="echo running; sleep 600") + call("ls"))
        self.user.types("This one is stopped")
        await self.user.sees(TerminalPrinted)
        self.user.does(Interrupt(everything=True))
        await self.user.sees(BecameIdle)

    async def steer(self):
        hold = threading.Event()
        self.model.will(say("Thinking aloud", hold=hold), say("Steered."))
        self.user.types("This one is steered")
        await self.user.sees(TextStreamed)
        self.user.types("Another way")
        hold.set()
        await self.user.waits()

    async def switch_mode(self):
        await self.user.asks(f"/mode {self.chance.choice(['plan', 'acceptEdits', 'bypass'])}")

    async def restart(self):
        await self.user.quits()
        self.user = self.start(start="continue")
        await self.user.asks("/status")

    async def edit_instructions(self):
        path = self.project / self.chance.choice(["AGENTS.md", "sub/AGENTS.md"])
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.chance.choice(["", "Rule one.", "Rule two."]))


HAPPENINGS = [
    *(Story.prompt, Story.failed_request, Story.cut_stream, Story.interrupt_the_answer, Story.interrupt_a_call),
    *(Story.steer, Story.switch_mode, Story.restart, Story.edit_instructions),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_no_story_breaks_the_prefix(start, model, configure, project, protocol, seed):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    story = Story(start, model, project, f"{protocol}{seed}")

    for happening in story.chance.sample(HAPPENINGS * 2 + [Story.prompt] * 4, k=22):
        await happening(story)
    await story.prompt()

    assert len(model.requests) > 20
    assert model.objections == [] and model.prefix_breaks == 0
