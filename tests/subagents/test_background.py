"""Subagents that work while the conversation goes on."""

import threading

import pytest

from tests.support.model import call, say
from tests.support.subagents import delegate, result, worktrees
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Delegated, Spent, UserMessage
from tianshu_tui.protocol.ops import Interrupt


@pytest.fixture
def may_end():
    yield (event := threading.Event())
    event.set()


async def test_the_user_talks_on_and_the_result_wakes_the_model_with_its_patch(scripts, start, repository, may_end):
    scripts[""] = [delegate("patch_proposal", "add", background=True), say("Started."), say("Hello."), say("Added.")]
    scripts["add"] = [call("write_file", path="c.py", content="c\n"), result("Added c.py", hold=may_end)]
    user = start(full_screen=True)
    await user.asks("Add it")
    await user.asks("Say hello")
    assert not (repository / "c.py").exists()

    may_end.set()
    await user.waits()

    assert "Added c.py" in scripts.requests[""][-1].prompt and (repository / "c.py").read_text() == "c\n"
    assert [message.automatic for message in user.saw(UserMessage)] == [False, False, True]
    assert worktrees(repository) == []


async def test_after_esc_the_result_waits_for_the_next_prompt(scripts, start, may_end, never):
    scripts[""] = [delegate("code_search", "find", background=True), say("Meanwhile", hold=never)]
    scripts["find"] = [result("In cart.py", hold=may_end)]
    user = start(full_screen=True)
    user.types("Find it")
    await soon(lambda: len(scripts.requests.get("", ())) == 2)
    user.does(Interrupt())
    await user.waits()

    may_end.set()
    await user.sees(Delegated, lambda entry: entry.state == "done")
    await user.asks("Well?")

    assert [message.automatic for message in user.saw(UserMessage)] == [False, False]
    assert "In cart.py" in scripts.requests[""][-1].prompt


async def test_a_rewind_stops_it_and_nothing_of_it_reaches_the_model(scripts, start, never):
    scripts[""] = [delegate("code_search", "find", background=True), say("Started.")]
    scripts["find"] = [result("In cart.py", hold=never)]
    user = start(full_screen=True)
    await user.asks("Find it")
    await soon(lambda: "find" in scripts.requests)

    await user.asks("/rewind 1")
    await user.asks("Something else")

    assert user.saw(Delegated)[-1].state == "cancelled"
    assert "code_search-1" not in scripts.requests[""][-1].prompt


async def test_a_headless_turn_waits_for_it_and_the_cost_limit_covers_it(scripts, start):
    scripts[""] = [delegate("code_search", "find", background=True), say("Started."), say("It gave up.")]
    scripts["find"] = [say("x" * 8000) + call("glob", pattern=f"*{n}") for n in range(40)]
    user = start(attended=False, max_cost=0.04)

    await user.asks("Find it")

    assert "--max-cost" in user.saw(Delegated)[-1].detail and len(scripts.requests["find"]) > 1
    assert sum(spent.usage.cost_usd for spent in user.saw(Spent)) <= 0.04
