"""What the model is offered, so that it wastes no step."""

import json

import pytest

from tests.support.model import call, say
from tianshu_tui.protocol.entries import TodoList
from tianshu_tui.protocol.modes import Mode


@pytest.mark.parametrize(("name", "direct"), [("gpt-5.6-sol", "apply_patch"), ("coder", "edit_file")])
async def test_a_model_gets_the_editing_tool_that_it_was_trained_on(start, model, name, direct):
    model.will(say("Hello."))

    await start(model=f"scripted/{name}").asks("Hi")

    tools = model.requests[0].body["tools"]
    assert {tool["function"]["name"] for tool in tools} & {"apply_patch", "edit_file"} == {direct}
    assert "apply_patch" in json.dumps(tools) and "edit_file" in json.dumps(tools)


@pytest.mark.parametrize(("text", "requests"), [("It works.", 1), ("", 2)])
async def test_the_last_todo_update_comes_with_the_answer(start, model, text, requests):
    model.will(say(text) + call("todo", items=[{"text": "Fix it", "status": "done"}], final=True), say("Done."))
    user = start()

    await user.asks("Fix it")

    assert len(model.requests) == requests and user.saw(TodoList)[-1].items[0].status == "done"


@pytest.mark.parametrize("attended", [True, False])
async def test_with_nobody_to_accept_it_the_plan_is_asked_for_as_the_answer(start, model, attended):
    model.will(say("1. Do it."))

    await start(Mode.PLAN, attended=attended).asks("Plan it")

    notices = "\n".join(model.requests[0].user_texts)
    assert ("plan_submit" in notices, "plan as your answer" in notices) == (attended, not attended)
