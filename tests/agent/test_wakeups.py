"""A command that outlasts the default timeout goes on as a job, and its end wakes the model."""

import asyncio

import pytest

from tests.support.model import call, say
from tests.support.programs import running_in
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import CheckRan, UserMessage
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Interrupt

SLOW = "until [ -e go ]; do sleep 0.02; done; echo fini$((1+1)); exit 3"


@pytest.fixture(autouse=True)
def short_default(monkeypatch):
    monkeypatch.setattr("tianshu_tui.workspace.shell.shell.DEFAULT_TIMEOUT_SECONDS", 0.3)


async def test_in_the_app_its_end_starts_a_turn(start, model, project):
    model.will(call("bash", command=SLOW), say("It runs."), say("It failed."))
    user = start(full_screen=True)
    await user.asks("Test")
    assert "now as job 1" in model.requests[-1].last_tool_result

    (project / "go").touch()
    await user.waits()

    assert "fini2" in model.requests[-1].prompt
    assert "job 1: exit 3" in model.requests[-1].prompt
    assert [message.automatic for message in user.saw(UserMessage)] == [False, True]
    assert (len(model.requests), model.prefix_breaks) == (3, 0)


async def test_elsewhere_the_turn_waits_and_the_check_counts(start, model, project, lay_out):
    lay_out({"Makefile": "test:\n\t@until [ -e .git/go ]; do sleep 0.02; done\n"})
    model.will(call("bash", command="make test"), say("It runs."), say("It passed."))
    user = start(attended=False)

    user.types("Test")
    await user.sees(Announced, lambda event: event.text.startswith("Waiting"))
    (project / ".git/go").touch()
    await user.waits()

    assert [ran.outcome for ran in user.saw(CheckRan)] == ["passed"]
    assert (len(model.requests), len(user.saw(UserMessage))) == (3, 1)


async def test_the_wait_is_bounded(start, model, configure):
    configure(agent={"waitSeconds": 0.2})
    model.will(call("bash", command=SLOW), say("It runs."), say("It never ended."))

    await start(attended=False).asks("Test")

    assert "Still running after 0.2 s: job 1" in model.requests[-1].prompt


async def test_a_timeout_that_the_model_set_ends_the_command(start, model):
    model.will(call("bash", command=SLOW, timeout_s=0.3), say("Too slow."))

    await start().asks("Test")

    assert model.requests[-1].last_tool_result == "[Timed out after 0.3 s.]"


async def test_an_end_that_the_model_has_read_is_not_told_again(start, model):
    model.will(
        call("bash", command=SLOW), call("bash", command="touch go", timeout_s=60) + call("job", id=1, action="wait")
    )
    model.will(say("It failed."))

    await start().asks("Test")

    assert (len(model.requests), model.requests[-1].prompt.count("fini2")) == (3, 1)


@pytest.mark.parametrize("act", ["esc", "/rewind 1", "/clear", "/jobs stop 1"])
async def test_nothing_wakes_the_model_after_the_user_has_stepped_in(start, model, project, act):
    model.will(call("bash", command=SLOW), say("It runs."), say("Hello."))
    user = start(full_screen=True)
    await user.asks("Test")

    if act == "esc":
        user.does(Interrupt())
    else:
        await user.asks(act)
    (project / "go").touch()
    await soon(lambda: "bash" not in running_in(project))
    await asyncio.sleep(0.5)
    await user.asks("Hello")

    assert [message.text for message in user.saw(UserMessage)] == ["Test", "Hello"]
    assert ("fini2" in model.requests[-1].prompt) == (act == "esc")
