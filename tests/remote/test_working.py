"""The whole product, through a server."""

import base64
import json
import threading

import PIL.Image
import pytest

from tests.remote.team import PROVIDER_KEY, Balancer, replica, rows
from tests.support.mcp_servers import Hosted, weather, write_servers
from tests.support.model import Scripted, call, fail, say, stream
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import CacheMissed, Compacted, Reply, TurnEnded
from tianshu_tui.protocol.events import RetryScheduled, TextStreamed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt
from tianshu_tui.server.mailbox import LEASE_SECONDS
from tianshu_tui.server.schema import mailbox, turns


def test_a_headless_run_needs_no_key_and_pays_what_it_reports(member, model, tianshu, project):
    model.will(call("write_file", path="a.txt", content="你好\n") + call("bash", command="cat a.txt"), say("Done."))
    done = tianshu("--remote", "--bypass", "--output-format", "json", "-p", "Write it")
    result = json.loads(done.stdout)
    assert (done.returncode, result["answer"], result["files_written"]) == (0, "Done.", ["a.txt"])
    assert "你好" in model.requests[-1].last_tool_result
    assert model.requests[0].headers["Authorization"] == f"Bearer {PROVIDER_KEY}"
    assert len(member.charges) == 2
    assert sum(member.charges) == pytest.approx(result["usage"]["cost_usd"])


def test_too_little_credit_exits_2_with_the_link(server, sign_in, model, tianshu):
    sign_in(server, usd=9.99)
    done = tianshu("-p", "Hello")
    assert (done.returncode, model.requests) == (2, [])
    assert f"{server.url}/credits" in done.stderr


def test_a_local_run_ignores_the_server_and_imports_nothing_of_it(member, model, configure, tianshu, monkeypatch):
    configure(provider={"default": "own/coder", "providers": {"own": {"baseUrl": model.url}}})
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    model.will(say("Hi."))
    done = tianshu("--local", "-p", "Hello")
    assert (done.stdout.strip(), member.charges) == ("Hi.", [])
    assert "tianshu_tui.engine.local" in done.stderr
    assert not any(name in done.stderr for name in ("engine.remote", "protocol.remote", "tianshu_tui.server"))


async def test_a_turn_that_spends_all_credit_stops(server, sign_in, model, start):
    member = sign_in(server, usd=10)
    wanted = {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "glob", "arguments": '{"pattern":"*"}'}}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 6_000_000}
    model.will(stream({"choices": [{"delta": wanted, "finish_reason": "tool_calls"}], "usage": usage}, "[DONE]"))
    await (user := start()).asks("Go")
    assert user.saw(TurnEnded)[-1].outcome == "out_of_budget"
    assert len(model.requests) == len(member.charges) == 1


async def test_the_cache_holds_across_turns_and_restarts_and_a_miss_has_its_cause(member, model, start):
    model.will(call("glob", pattern="*"), say("One."), say("Two."), say("Three."))
    await (user := start()).asks("First")
    await user.asks("Second")
    await user.quits()
    assert [miss.cause for miss in user.saw(CacheMissed)] == ["first request"]
    model.forget_cache()
    await (user := start(start="continue")).asks("Third")
    assert model.prefix_breaks == 0
    assert user.saw(CacheMissed)[-1].cause == "provider's side"


async def test_rewind_restores_the_files_and_the_history(member, model, start, project):
    model.will(say("Hi."), call("bash", command="echo x > made.txt"), say("Made."), say("Again."))
    user = start()
    for prompt in ("Hello", "Make it", "/rewind 2", "Something else"):
        await user.asks(prompt)
    assert not (project / "made.txt").exists()
    assert "Make it" not in model.requests[-1].prompt


async def test_compaction_works_on_request_and_after_an_overflow(member, model, start, project):
    (project / "big.txt").write_text("".join(f"line {n} of a long file\n" for n in range(1500)))
    overflow = fail(400, "This model's maximum context length is 9000 tokens.")
    model.will(call("read_file", path="big.txt"), say("Read."), overflow)
    model.otherwise = lambda request: say("The gist.")
    user = start()
    for prompt in ("Read it", "Go on", "/compact", "And now?"):
        await user.asks(prompt)
    assert len(user.saw(Compacted)) == 2
    assert {ending.outcome for ending in user.saw(TurnEnded)} == {"done"}
    assert "line 700" not in model.requests[-1].prompt
    assert "ours" not in [miss.cause for miss in user.saw(CacheMissed)]


async def test_an_mcp_server_is_called_from_the_terminal(member, model, start, home):
    hosted = Hosted(lambda _: weather().streamable_http_app())
    write_servers(home / ".tianshu/mcp.json", weather={"type": "http", "url": hosted.url})
    model.will(call("use_tool", name="mcp__weather__get_forecast", arguments={"city": "Oslo"}), say("Cold."))
    await (user := start()).asks("Use weather for Oslo")
    await user.quits()
    hosted.close()
    assert user.results[0].status == "ok"
    assert "Oslo" in model.requests[-1].last_tool_result


async def test_subagents_take_turns_of_their_own_and_leave_no_letters(member, model, start, server):
    def answer(request):
        if any("Objective:" in text for text in request.user_texts):
            return say('{"findings": [], "confidence": 1}') if request.tool_results else call("glob", pattern="*")
        orders = [{"kind": "code_search", "objective": f"Find {n}"} for n in range(3)]
        return say("Found.") if request.tool_results else call("delegate", orders=orders)

    model.otherwise, before = answer, {row.address for row in rows(server, mailbox)}
    await (user := start()).asks("Look around")
    assert user.saw(Reply)[-1].text == "Found."
    assert len(member.charges) == len(model.requests) == 8
    await soon(lambda: {row.address for row in rows(server, mailbox)} <= before)


async def test_the_model_sees_an_image_and_each_step_sends_only_what_is_new(server, sign_in, model, start, project):
    PIL.Image.effect_noise((200, 200), 60).save(project / "shot.png")
    model.will(call("read_file", path="shot.png"), *(call("glob", pattern=f"{n}*") for n in range(20)), say("Seen."))
    async with Balancer(server) as balancer:
        sign_in(server, url=balancer.url)
        await start().asks("Look")
    assert base64.b64encode((project / "shot.png").read_bytes()) in model.requests[-1].raw
    steps = b"".join(balancer.sent).split(b"POST ")[1:]
    assert len(steps) == 22
    assert max(map(len, steps[2:])) < 2000


async def test_the_providers_web_search_goes_through_the_server_and_is_charged(member, model, start):
    hits = {"type": "web_search_tool_result", "content": [{"url": "https://example.com/a", "title": "A page"}]}
    found = {"content": [hits], "usage": {"server_tool_use": {"web_search_requests": 1}}}
    model.will(call("web_search", query="tianshu"), Scripted(body=found), say("Found."))
    await start(model="anthropic").asks("Search")
    assert "A page" in model.requests[-1].last_tool_result
    assert (len(member.charges), member.charges.count(0.01)) == (3, 1)


async def test_the_terminal_decides_what_may_run(member, model, start, project):
    model.will(call("write_file", path="a.txt", content="x"), say("Then not."))
    await (user := start(Mode.PLAN)).asks("Write")
    assert (user.results[0].status, (project / "a.txt").exists()) == ("refused", False)


async def test_only_the_servers_models_can_be_chosen(member, model, start):
    model.will(say("Hi."))
    user = start()
    for prompt in ("/model team/unpriced", "/model small", "Hello"):
        await user.asks(prompt)
    assert "does not offer team/unpriced. It has team/coder, team/small" in user.announcements
    assert model.requests[0].body["model"] == "small"


async def test_an_answer_that_is_stopped_is_charged_once_and_the_session_goes_on(member, model, start):
    model.will(say("A long answer", hold=(hold := threading.Event())), say("Short."))
    (user := start()).types("Talk")
    await user.sees(TextStreamed)
    user.does(Interrupt())
    await user.waits()
    await soon(lambda: member.charges)
    hold.set()
    await user.asks("Be brief")
    assert (user.saw(Reply)[-1].text, len(member.charges)) == ("Short.", 2)


async def test_an_answer_that_is_stopped_before_its_first_word_is_charged_for_its_prompt(member, model, start):
    model.will(say("", hold=(hold := threading.Event())))
    (user := start()).types("Think")
    await soon(lambda: model.requests)
    user.does(Interrupt())
    await soon(lambda: member.charges)
    hold.set()
    assert [charge > 0 for charge in member.charges] == [True]


async def test_trouble_with_the_teams_key_is_the_operators_and_shows_no_part_of_it(member, model, start, server):
    model.will(fail(401, f"Incorrect API key provided: {PROVIDER_KEY[:12]}***"))
    await (user := start()).asks("Hello")
    trouble = "The server's key for team is missing or was refused."
    assert user.saw(TurnEnded)[-1].reason == f"{trouble} Tell its operator, or switch with /model."
    assert (trouble in server.log.read_text(), member.charges) == (True, [])


async def test_an_answer_and_an_approval_outlast_the_time_limit_and_nothing_is_paid_twice(
    tmp_path, sign_in, model, start, project
):
    server, hold = replica(tmp_path / "server", model, turnMinutes=0.005), threading.Event()
    try:
        member = sign_in(server)
        model.will(say("Slowly", hold=hold, calls=[("bash", {"command": "echo ran >> count"})]), say("Done."))
        (user := start(Mode.DEFAULT)).types("Count")
        await user.sees(TextStreamed)
        (turn,) = rows(server, turns)
        await soon(lambda: rows(server, turns)[0].lease_until > turn.deadline + LEASE_SECONDS)  # Renewed past it.
        hold.set()
        await user.decides("allow")
        await user.waits()
        assert (user.saw(TurnEnded)[-1].outcome, user.saw(RetryScheduled)) == ("done", [])
        assert (project / "count").read_text() == "ran\n"
        assert (len(rows(server, turns)), len(model.requests), len(member.charges), model.prefix_breaks) == (2, 2, 2, 0)
    finally:
        hold.set()
        server.kill()


async def test_a_side_question_has_a_turn_of_its_own_beside_a_running_one(member, model, start):
    model.will(say("Slowly", hold=(hold := threading.Event())), say("Aside."))
    (user := start()).types("Talk")
    await user.sees(TextStreamed)
    user.types("/btw why?")
    await soon(lambda: "Aside." in user.announcements)
    hold.set()
    await user.waits()
    assert (user.saw(TurnEnded)[-1].outcome, len(member.charges), model.prefix_breaks) == ("done", 2, 0)
