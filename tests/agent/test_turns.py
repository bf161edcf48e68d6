import asyncio
import json
import os
import threading

import pytest

from tests.support.model import Scripted, call, fail, say
from tests.support.received import PROTOCOLS
from tianshu_tui.protocol.entries import Reply, TodoList, TurnEnded, UserMessage
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    RequestWithdrawn,
    StatusChanged,
    TextStreamed,
    ThinkingStreamed,
)
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt


async def test_a_change_is_read_approved_made_and_tested(start, model, project):
    (project / "greet.sh").write_text("echo helo\n")
    model.will(
        say("Looking.") + call("read_file", path="greet.sh"),
        call("edit_file", path="greet.sh", old_string="helo", new_string="hello"),
        call("bash", command="sh greet.sh"),
        say("Fixed.", thinking="It was a typo."),
    )
    user = start(Mode.DEFAULT)

    user.types("Fix the greeting")
    assert "+echo hello" in (await user.decides("allow")).diff
    assert (await user.decides("allow")).command == "sh greet.sh"
    await user.waits()

    assert model.requests[-1].last_tool_result.strip() == "hello"
    assert "".join(event.text for event in user.saw(TextStreamed)) == "Looking.Fixed."
    assert user.saw(ThinkingStreamed)[0].text == "It was a typo."
    assert user.saw(TurnEnded) == [TurnEnded("done")]
    assert user.saw(StatusChanged)[-1].usage.cost_usd == sum(reply.usage.cost_usd for reply in user.saw(Reply)) > 0
    assert model.prefix_breaks == 0


async def test_results_keep_the_order_of_their_calls(start, model, project):
    (project / "a").write_text("first\n" * 1500)
    (project / "b").write_text("second")
    reads = call("read_file", path="a") + call("nonsense") + call("read_file", path="b")
    model.will(reads + call("bash", command="printf third > c") + call("read_file", path="c"), say("Done."))

    await start().asks("Go")

    first, unknown, second, _, third = model.requests[-1].tool_results
    assert first.startswith("first") and (second.strip(), third.strip()) == ("second", "third")
    assert "no tool named nonsense" in unknown


async def test_malformed_arguments_go_back_to_the_model(start, model, project):
    calls = [("write_file", '{"path": "a", "content": "x'), ("write_file", "[1]"), ("write_file", {"file": "a"})]
    model.will(Scripted(calls=calls), say("Sorry."))

    await start().asks("Go")

    broken, not_an_object, wrong_field = model.requests[-1].tool_results
    assert "not valid JSON" in broken and "one JSON object" in not_an_object
    assert "file: Unknown key" in wrong_field and '"required":["path","content"]' in wrong_field
    assert not (project / "a").exists()


async def test_a_catalog_tool_is_reached_in_each_way_that_models_call_it(start, model, project):
    (project / "found.txt").touch()
    wrapped = call("use_tool", name="ls", arguments={"path": "."})
    as_text = call("use_tool", name="ls", arguments='{"path": "."}')
    model.will(wrapped + as_text + call("ls", path=None), say("Listed."))
    user = start()

    await user.asks("List")

    assert ["found.txt" in result for result in model.requests[-1].tool_results] == [True] * 3
    assert {result.tool for result in user.results} == {"ls"}
    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[0].body["tools"]}
    assert "ls" not in tools and "\nls(path?: string" in tools["use_tool"]["description"]


async def test_the_first_prompt_is_small(start, model):
    model.will(say("Hi."))
    await start().asks("Hi")
    assert len(model.requests[0].prompt.encode()) / 4 < 2300


async def test_the_todo_list_and_a_question_reach_the_user(start, model):
    items = [{"text": "Ask", "status": "doing"}, {"text": "Act"}]
    model.will(call("todo", items=items) + call("ask_user", question="Tabs?", choices=["Yes", "No"]), say("Fine."))
    user = start()

    user.types("Format it")
    question = await user.answers("No")
    await user.waits()

    assert (question.question, question.choices) == ("Tabs?", ("Yes", "No"))
    assert [(item.text, item.status) for item in user.saw(TodoList)[0].items] == [("Ask", "doing"), ("Act", "pending")]
    assert model.requests[-1].last_tool_result == "The user answered: No"


async def test_stopping_at_an_approval_runs_nothing_more(start, model, project):
    writes = call("write_file", path="a", content="") + call("write_file", path="b", content="")
    model.will(writes, writes, say("Ready."))
    user = start(Mode.DEFAULT)

    user.types("Write")
    await user.decides("cancel")
    await user.waits()
    user.types("Write again")
    request = await user.sees(ApprovalRequested)
    user.does(Interrupt(everything=True))
    await user.waits()
    await user.asks("Well?")

    assert user.saw(RequestWithdrawn) == [RequestWithdrawn(request.request_id)]
    assert [result.status for result in user.results] == ["refused", "interrupted", "interrupted", "interrupted"]
    assert len(model.requests[-1].tool_results) == 4
    assert not (project / "a").exists() and not (project / "b").exists()


async def test_the_step_limit_offers_to_go_on(start, model):
    model.otherwise = lambda request: call("glob", pattern=f"*.{len(model.requests)}")
    user = start(max_turns=2)

    user.types("Loop")
    await user.answers("Go on")
    await user.answers("Stop")
    await user.waits()

    assert len(model.requests) == 4
    assert user.saw(TurnEnded)[0].outcome == "unfinished"


async def test_a_call_cut_by_the_output_limit_never_runs(start, model, project):
    whole = json.dumps({"path": "a.txt", "content": "half"})
    model.otherwise = lambda request: Scripted(calls=[("write_file", whole)], finish="length")
    user = start()

    await user.asks("Write")

    assert not (project / "a.txt").exists()
    assert len(model.requests) == 3 and "output limit" in model.requests[1].messages[-1]["content"]
    assert user.saw(TurnEnded)[0].outcome == "unfinished"


async def test_after_a_provider_error_the_prompt_is_still_in_the_session(start, model):
    model.will(fail(401, "Bad key"), say("Now it works."))
    user = start()

    await user.asks("Remember this")
    await user.asks("Try again")

    assert user.saw(TurnEnded)[0].outcome == "error" and "Bad key" in user.saw(TurnEnded)[0].reason
    assert "Remember this" in model.requests[1].prompt
    assert model.prefix_breaks == 0


async def test_an_empty_reply_is_no_answer(start, model):
    model.will(say("", thinking="Hmm."), say("Here."), say(""), say(""))
    user = start()
    await user.asks("One")
    await user.asks("Two")
    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["done", "unfinished"]


async def test_esc_is_not_lost_while_the_connection_is_being_made(start, model):
    hold = threading.Event()
    model.otherwise = lambda request: say("Too late.", hold=hold)

    for moment in range(16):
        user = start()
        user.types("Go")
        await user.sees(UserMessage)
        await asyncio.sleep(0.0005 * (moment % 4))
        for _ in range(moment):
            await asyncio.sleep(0)
        user.does(Interrupt())
        await user.waits()
        await user.quits()
        assert user.saw(TurnEnded) == [TurnEnded("interrupted")]
    hold.set()


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_text_that_is_no_unicode_spoils_neither_the_log_nor_the_next_request(
    start, model, configure, project, protocol
):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    (project / os.fsdecode(b"caf\xe9")).write_bytes("中文说明".encode() + b"\xff\n")
    half = "a\ud83db"
    steps = [
        call("write_file", path="a.txt", content=half) + call("write_file", path=half, content=""),
        call("bash", command=f"echo {half}") + call("grep", pattern=half) + call("todo", items=[{"text": half}]),
        call("bash", command=r"printf 'a\377'; cat caf*") + call("ls") + call("grep", pattern="中文"),
    ]
    model.will(*steps, say(half), say("Still here."))
    await (first := start()).asks("Go")
    await first.quits()

    await (user := start(start="continue")).asks("And now?")

    assert not [result.output for result in first.results if "crashed" in result.output]
    assert first.saw(TurnEnded) == user.saw(TurnEnded) == [TurnEnded("done")]
    assert (model.objections, model.prefix_breaks, len(model.requests[-1].tool_results)) == ([], 0, 8)
