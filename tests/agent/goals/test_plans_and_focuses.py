import json

import pytest

from tests.agent.goals.conftest import CHECK, write
from tests.support.model import call, say
from tianshu_tui.protocol.entries import TodoList
from tianshu_tui.protocol.events import PanelChanged, StatusChanged
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.ops import OpenPanel

STEPS = ["Write the answer", "Test it", "Document it"]
PLAN = call("plan_submit", steps=STEPS)


def todo(*statuses):
    return call("todo", items=[{"text": text, "status": status} for text, status in zip(STEPS, statuses, strict=True)])


async def test_an_accepted_plan_is_worked_through_and_traced_against_what_was_done(checked, start, model):
    model.will(PLAN, write("42"), todo("done", "doing", "pending"), CHECK, todo("done", "done", "done"), say("Done."))
    user = start(Mode.PLAN, allow=("bash",))
    user.types("Plan it")
    question = await user.answers("Accept, and edit")
    await user.waits()
    user.does(OpenPanel("trace"))
    plan = (await user.sees(PanelChanged)).items[0]

    assert "2. Test it" in question.question and user.saw(StatusChanged)[-1].mode is Mode.ACCEPT_EDITS
    assert [item.text for item in user.saw(TodoList)[0].items] == STEPS and model.prefix_breaks == 0
    done = [row.text for row in plan.items[1::2]]
    assert done == ["1 call; wrote answer.py", "1 call; `sh check.sh` passed", "0 calls"]
    assert [row.tone for row in plan.items[::2]] == ["good", "good", "fair"]


async def test_the_user_edits_the_plan_before_accepting_it(start, model):
    model.will(PLAN, say("On it."))
    user = start(Mode.PLAN)
    user.types("Plan it")
    for answer in ("Edit", "9 nothing", "3-", "Edit", "2 Test it twice", "Edit", "0+ Read first", "Accept, and ask"):
        await user.answers(answer)
    await user.waits()

    assert [item.text for item in user.saw(TodoList)[0].items] == ["Read first", "Write the answer", "Test it twice"]
    assert "3. Test it twice" in model.requests[1].last_tool_result
    assert user.saw(StatusChanged)[-1].mode is Mode.DEFAULT


@pytest.mark.parametrize(("answer", "heard"), [("Reject", "rejected"), ("Use Rust", "Use Rust"), (None, "Nobody")])
async def test_a_plan_that_is_not_accepted_changes_nothing(project, start, model, answer, heard):
    model.will(PLAN, write("42"), say("Fine."))
    user = start(Mode.PLAN)
    user.types("Plan it")
    await user.answers(answer)
    await user.waits()
    assert heard in user.results[0].output and user.results[1].status == "refused" and not user.saw(TodoList)


@pytest.mark.parametrize(
    ("focus", "own", "other"), [(Focus.FRONTEND, "App.tsx", "db.py"), (Focus.BACKEND, "db.py", "web/main.ts")]
)
async def test_a_side_asks_before_crossing_even_in_bypass(project, start, model, focus, own, other):
    by_command = call("bash", command=f"echo x > {other}")
    model.will(write("x", own), write("x", "README.md"), write("x", other), by_command, say("Done."))
    user = start(focus=focus)
    user.types("Go")
    for _ in range(2):
        assert f"{other} belongs to the" in (await user.decides("skip")).reason
    await user.waits()
    assert (project / own).exists() and (project / "README.md").exists() and not (project / other).exists()


def test_simple_only_reads_whatever_the_mode(project, tianshu, model):
    model.will(write("x") + call("bash", command="touch a") + call("bash", command="ls"), say("An answer."))
    run = tianshu("-m", "simple", "-m", "bypass", "--output-format", "json", "-p", "Go")
    refused = json.loads(run.stdout)["refused"]
    assert len(refused) == 2 and "simple focus" in refused[0] and [p.name for p in project.iterdir()] == [".git"]


def test_two_focuses_are_refused(tianshu):
    run = tianshu("-m", "frontend", "-m", "backend", "-p", "Go")
    assert run.returncode == 1 and "Choose one focus" in run.stderr


async def test_switching_the_focus_is_a_notice(start, model):
    model.otherwise = say("Fine.")
    user = start()
    for prompt in ("One", "/mode security plan", "Two", "/mode fullstack", "Three"):
        await user.asks(prompt)

    first, second, third = (request.prompt for request in model.requests)
    assert "Focus" not in first and "severity path:line" in second and "Focus: fullstack" in third
    assert model.prefix_breaks == 0 and user.saw(StatusChanged)[-1].mode is Mode.PLAN
