import json
import threading

import pytest

from tests.agent.goals.conftest import CHECK, write
from tests.support.model import Scripted, call, say
from tianshu_tui.protocol.entries import GoalChanged, TurnEnded
from tianshu_tui.protocol.events import StatusChanged, TextStreamed
from tianshu_tui.protocol.ops import Interrupt


def test_a_model_that_claims_the_goal_without_testing_is_sent_back(checked, tianshu, model):
    tests = call("run_tests")
    model.will(write("41"), say("Done."), tests, say("Done."), write("42"), tests, say("Proven."))
    run = tianshu("--bypass", "--output-format", "json", "-p", "/goal Make the answer right")

    result = json.loads(run.stdout)
    assert (run.returncode, result["answer"], result["verdict"]) == (0, "Proven.", "verified")
    assert "Unverified" in model.requests[2].user_texts[-1] and "exited 2" in model.requests[4].user_texts[-1]
    assert "The goal is met: `make test` passed." in run.stderr and model.prefix_breaks == 0


def test_three_rounds_without_progress_end_it_as_unmet(checked, tianshu, model):
    model.will(write("41"))
    model.otherwise = say("It is done.")
    run = tianshu("--bypass", "-p", "/goal Make the answer right")
    assert run.returncode == 1 and "3 rounds in a row made no progress" in run.stderr and len(model.requests) == 5


async def test_rounds_that_make_progress_go_on_past_a_turns_step_limit(checked, start, model, configure):
    configure(agent={"maxTurns": 3})
    model.will(*(reply for number in range(37, 43) for reply in (write(str(number)) + CHECK, say("Done?"))))
    user = start()
    await user.asks("/goal Answer")

    assert (user.saw(GoalChanged)[-1].state, user.saw(GoalChanged)[-1].rounds) == ("met", 5)
    shown = [status.goal for status in user.saw(StatusChanged)]
    assert any(label.startswith("goal failed, step 4/500") for label in shown) and shown[-1] == ""


async def test_open_todos_and_a_check_from_before_the_goal_do_not_pass(checked, start, model):
    def todo(status):
        return call("todo", items=[{"text": "Write the docs", "status": status}])

    model.will(
        write("42"), CHECK, say("Ok."), say("Met."), todo("doing") + CHECK, say("Met."), todo("done"), say("Met.")
    )
    user = start()
    await user.asks("Answer")
    await user.asks("/goal Document it")

    reasons = [goal.reason for goal in user.saw(GoalChanged)]
    assert "Unverified" in reasons[1] and "Write the docs" in reasons[2] and user.saw(GoalChanged)[-1].state == "met"


def test_a_goal_that_cannot_be_checked_ends_saying_why_and_is_no_success(tianshu, model):
    model.will(write("42"), say("Done."), call("deliver_task", why_unchecked="No tests exist"), say("Unchecked."))
    run = tianshu("--bypass", "--output-format", "json", "-p", "/goal Answer")

    result = json.loads(run.stdout)
    assert (run.returncode, result["answer"], result["verdict"]) == (1, "Unchecked.", "blocked")
    assert "The goal ended unchecked: the model says: No tests exist." in run.stderr


@pytest.mark.parametrize("limit", [{"maxSteps": 4}, {"maxUsd": 0.002}, {"maxMinutes": 0.002}])
async def test_a_goal_stops_at_its_limits(start, model, configure, limit):
    configure(goal=limit)
    model.otherwise = lambda request: call("bash", command=f"echo {len(model.requests)}")
    user = start()
    await user.asks("/goal Count")

    assert user.saw(GoalChanged)[-1].state == "unmet" and user.saw(TurnEnded)[0].outcome == "unfinished"
    assert f"goal.{next(iter(limit))}" in user.saw(TurnEnded)[0].reason


async def paused(start, model):
    model.will(write("42"), say("Hm", hold=(hold := threading.Event())))
    user = start()
    user.types("/goal Find the answer")
    await user.sees(TextStreamed)
    user.does(Interrupt())
    await user.waits()
    hold.set()
    return user


async def test_a_goal_survives_compaction_and_restart(checked, start, model):
    first = await paused(start, model)
    model.will(say("A summary."))
    await first.asks("/compact")
    await first.quits()

    model.will(say("Done."), CHECK, say("Proven."))
    user = start(start="continue")
    await user.asks("Go on")

    assert user.saw(StatusChanged)[0].goal.startswith("goal paused, step 2/500")
    assert "Goal: Find the answer" in "".join(model.requests[-3].user_texts)
    assert user.saw(GoalChanged)[-1].state == "met"


async def test_a_rewind_takes_the_goal_back_and_redo_returns_it(checked, start, model):
    user = await paused(start, model)
    await user.asks("/rewind 1")
    await user.asks("/goal")
    assert "There is no goal" in user.announcements and user.saw(StatusChanged)[-1].goal == ""
    await user.asks("/redo")
    await user.asks("/goal")
    assert "This goal is active" in user.announcements


async def test_cancelling_stops_the_work_and_the_next_turn_is_an_ordinary_one(checked, start, model):
    working = Scripted("Next.", calls=write("41").calls, hold=(hold := threading.Event()))
    model.will(write("40"), working, say("Hello."))
    user = start()
    user.types("/goal Answer")
    await user.sees(TextStreamed)
    user.types("/cancel-goal")
    await user.sees(GoalChanged, lambda goal: goal.state == "cancelled")
    hold.set()
    await user.waits()
    await user.asks("Hello")

    assert len(model.requests) == 3 and "No goal is set." in model.requests[-1].user_texts[-1]
    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["interrupted", "done"]
