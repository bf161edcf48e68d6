"""The HTTP interface of a turn, and what each end refuses to believe of the other."""

import json

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import decode

from tests.remote.team import Member
from tests.remote.terminal import PREFIX, SESSION, first_step, terminal_of
from tests.support.model import Scripted, call, say
from tests.support.waiting import until
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Image, TurnEnded, UserMessage
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.protocol.remote import KEY_HEADER, Step
from tianshu_tui.remote.account import ServerAccess
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.steps import StepEncoder
from tianshu_tui.remote.turn import RemoteTurn
from tianshu_tui.server.guard import MAX_API_BYTES


def begin(terminal, step):
    """Hangs up at once, and gives the step's events from the mailbox."""
    with terminal.stream("POST", f"{SESSION}/turn", content=step) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
    return until(lambda: terminal.get(f"{SESSION}/pending").json()["events"])


def test_each_kind_of_call_arrives_as_its_own_type_and_is_answered_once(member, model):
    mcp = call("use_tool", name="mcp__a__b", arguments={})
    model.will(call("read_file") + call("write_file") + call("edit_file") + call("bash") + mcp + call("todo"))
    terminal = terminal_of(member)
    events = begin(terminal, first_step())
    kinds = ["read_wanted", "write_wanted", "edit_wanted", "command_wanted", "mcp_wanted", "wanted"]
    assert [event["type"] for event in events] == ["reply", *kinds, "step_ended"]
    assert terminal.get(f"{SESSION}/pending", headers={"Last-Event-ID": "1.3"}).json()["events"] == events[3:]
    assert terminal.post(f"{SESSION}/turn", content=first_step()).status_code == 409
    answer = dumps(Step(2, "team/coder", kept=1))
    assert [terminal.post(f"{SESSION}/results", content=answer).status_code for _ in range(2)] == [204, 409]
    until(lambda: terminal.get(f"{SESSION}/pending").json()["events"])


def test_another_account_can_neither_see_nor_answer_nor_end_a_session_even_with_its_key(member, model, server):
    model.will(call("bash", command="ls"))
    events = begin(terminal := terminal_of(member), first_step())
    for other in (terminal_of(Member(server), terminal.headers[KEY_HEADER]), terminal_of(member)):
        assert other.get(f"{SESSION}/pending").status_code == 404
        assert other.post(f"{SESSION}/results", content=dumps(Step(2, "team/coder"))).status_code == 409
        assert other.delete(f"{SESSION}/turn").status_code == 404
    assert terminal.get(f"{SESSION}/pending").json()["events"] == events


@pytest.mark.parametrize("key", [None, "ab" * 16, "zz" * 32])
def test_without_a_key_there_is_no_turn(member, model, server, key):
    headers = {KEY_HEADER: key} if key else {}
    response = server.client(member.token).post(f"{SESSION}/turn", content=first_step(), headers=headers)
    assert (response.status_code, model.requests) == (400, [])


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", dumps(Step(1, "team/coder")), dumps(Step(2**40, "x"))])
def test_what_is_no_whole_step_is_refused(member, body):
    assert terminal_of(member).post(f"{SESSION}/turn", content=body).status_code == 422


def test_a_path_in_a_request_is_never_opened_on_the_server(member, model, tmp_path):
    PIL.Image.new("RGB", (4, 4)).save(path := tmp_path / "on-the-server.png")
    model.will(say("I see nothing."))
    begin(terminal_of(member), first_step(Image(str(path), "image/png")))
    assert b"An image was left out" in model.requests[0].raw
    assert b"base64" not in model.requests[0].raw


def test_the_offer_has_windows_and_prices_but_no_secret_and_binds_the_terminal(member, model):
    offer = terminal_of(member).get("/api/cli/models")
    coder = offer.json()["providers"][0]["rows"]["coder"]
    assert (coder["context_window"], coder["price"]["output"]) == (64_000, 2.0)
    assert not any(secret in offer.text for secret in ("hush", "TEAM_KEY", model.url))
    (failure,) = begin(terminal_of(member), first_step(model="team/unpriced"))
    assert (failure["type"], model.requests) == ("step_failed", [])


async def test_a_call_that_a_server_asks_for_again_does_not_run_again(model, monkeypatch, start, project):
    """The scripted server plays a faulty Tianshu server."""
    wanted = {"id": "c1", "name": "bash", "arguments": '{"command": "echo ran >> count"}'}
    step = [{"type": "reply"}, {"type": "command_wanted", "call": wanted}]
    step.append({"type": "step_ended", "kept": 0, "segments": []})
    provider = {"name": "team", "label": "Team", "rows": {"coder": {}}}
    monkeypatch.setitem(model.pages, "/api/cli/models", {"default": "team/coder", "providers": [provider]})
    twice = Scripted(body="".join(f"data: {json.dumps(event)}\n\n" for event in step * 2))
    monkeypatch.setattr(model, "_answer", lambda request: twice)
    monkeypatch.setenv("TIANSHU_URL", model.url)
    monkeypatch.setenv("TIANSHU_TOKEN", "any")
    await (user := start()).asks("Count")
    assert (project / "count").read_text() == "ran\n"
    assert "a second time" in user.saw(TurnEnded)[-1].reason


@given(st.lists(st.tuples(st.integers(0, 6), st.lists(st.text("ab天", max_size=2), max_size=3))))
def test_steps_add_up_to_the_history_however_it_is_cut_and_extended(changes):
    steps, history, received = StepEncoder(), [], []
    for keep, added in changes:
        history = [*history[:keep], *map(UserMessage, added)]
        step = decode(steps.encode(1, Request(PREFIX, history, "s1")), type=Step)
        received = [*received[: step.kept], *step.messages]
        assert received == history


async def test_a_history_too_large_for_the_server_is_an_overflow(member, model, server, home):
    link = ServerClient(ServerAccess(server.url, member.token), Credentials(home))
    request = Request(PREFIX, [UserMessage("x" * MAX_API_BYTES)], "s1", model="team/coder")
    with pytest.raises(ProviderError) as raised:
        await anext(RemoteTurn(link, "s1").stream(request))
    await link.aclose()
    assert (raised.value.fault, model.requests) == ("overflow", [])


@pytest.mark.parametrize(
    ("variable", "advice"), [("TIANSHU_TOKEN", "check TIANSHU_TOKEN"), ("TIANSHU_URL", "tianshu login --url")]
)
def test_a_wrong_token_or_no_server_names_the_next_step(member, tianshu, monkeypatch, variable, advice):
    monkeypatch.setenv(variable, "tsu_wrong" if variable == "TIANSHU_TOKEN" else "")
    done = tianshu("--remote", "-p", "Hello")
    assert (done.returncode, advice in done.stderr) == (1, True), done.stderr
