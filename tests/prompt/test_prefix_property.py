"""Whatever happens in a session, each request extends the one before it, and every call has its result."""

import random
import threading
from pathlib import Path

import pytest

from tests.support.mcp_servers import Hosted, weather, write_servers
from tests.support.model import call, fail, say
from tests.support.waiting import soon
from tianshu_tui.protocol.events import BecameIdle, TerminalPrinted, TextStreamed
from tianshu_tui.protocol.ops import Interrupt


@pytest.fixture(scope="module")
def mcp_url():
    hosted = Hosted(lambda _: weather().streamable_http_app())
    yield hosted.url
    hosted.close()


class Story:
    def __init__(self, start, model, project, mcp_url, seed):
        self.mcp_url = mcp_url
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

    async def change_servers(self):
        """They come, go, get pinned and break, in any order."""
        urls = [self.mcp_url, self.mcp_url, f"{self.mcp_url}/broken"]
        names = self.chance.sample(["sun", "rain", "snow"], k=self.chance.randrange(4))
        entries = {name: {"url": self.chance.choice(urls), "pinned": self.chance.random() < 0.3} for name in names}
        write_servers(Path.home() / ".tianshu/mcp.json", **entries)
        await self.restart()
        await self.use_a_server()

    async def use_a_server(self):
        named, asked_for, called = self.chance.choices(["sun", "rain", "snow"], k=3)
        await self.user.asks("/mode bypass")
        self.model.will(call("mcp", server=asked_for) + call(f"mcp__{called}__get_forecast", city="Oslo"), say("Fine."))
        await self.user.asks(f"Ask {named}")

    async def change_skills(self):
        """They appear, change, break and go."""
        path = self.project / f".tianshu/skills/{self.chance.choice(['red', 'blue'])}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.chance.choice(["", "Be brief.", "---\ntriggers: something\n---\nBe kind."]))
        await self.use_a_skill()

    async def use_a_skill(self):
        typed, called = self.chance.choices(["red", "blue", "writing-plans"], k=2)
        await self.user.asks(f"/skill {self.chance.choice(['', 'off '])}{typed}")
        self.model.will(call("skill", name=called, complete=self.chance.random() < 0.3) + call("ls"), say("Fine."))
        await self.user.asks("Use a skill")

    async def edit_instructions(self):
        path = self.project / self.chance.choice(["AGENTS.md", "sub/AGENTS.md"])
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.chance.choice(["", "Rule one.", "Rule two."]))


HAPPENINGS = [
    *(Story.prompt, Story.failed_request, Story.cut_stream, Story.interrupt_the_answer, Story.interrupt_a_call),
    *(Story.steer, Story.switch_mode, Story.restart, Story.edit_instructions, Story.change_servers, Story.use_a_server),
    *(Story.change_skills, Story.use_a_skill),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
async def test_no_story_breaks_the_prefix(start, model, configure, project, mcp_url, protocol, seed):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    story = Story(start, model, project, mcp_url, f"{protocol}{seed}")

    for happening in story.chance.sample(HAPPENINGS * 2 + [Story.prompt] * 4, k=30):
        await happening(story)
    await story.prompt()

    assert len(model.requests) > 20
    assert model.objections == [] and model.prefix_breaks == 0
