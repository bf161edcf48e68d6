import asyncio

import httpx
import psutil
from hypothesis import given
from hypothesis import strategies as st

from tests.bridges.front import Front, parsed
from tests.support.model import call, say
from tianshu_tui.bridges.sidecar.event_buffer import SseEventBuffer
from tianshu_tui.protocol.entries import UserMessage
from tianshu_tui.protocol.events import ApprovalRequested, EngineClosed, SessionOpened, TextStreamed


def test_a_client_that_drops_gets_each_missed_event_once_and_answers_the_approval_once(sidecar, model, project):
    model.will(call("bash", command="echo ran >> log.txt"), say("Logged."))
    front = Front(sidecar, mode="default")
    front.send("prompt", text="Log it")
    front.until("user_message")
    request_id = front.until("approval_requested")["request_id"]

    assert [one["request_id"] for one in sidecar.get(f"{front.path}/pending").json()] == [request_id]
    assert front.send("answer", request_id=request_id, text="yes") == 409
    assert [front.send("approve", request_id=request_id, verdict="allow") for _ in range(2)] == [202, 409]
    front.until("became_idle")

    assert [event["id"] for event in front.seen] == list(range(1, len(front.seen) + 1))
    assert (project / "log.txt").read_text() == "ran\n"
    assert sidecar.get(f"{front.path}/pending").json() == []


def test_strangers_and_bad_input_are_refused_before_anything_runs(sidecar, model, project):
    front = Front(sidecar, mode="bypass")
    ops, touch = f"{front.path}/ops", {"type": "prompt", "text": "!touch ran"}

    assert httpx.post(sidecar.base_url.join(ops), json=touch).status_code == 401
    for status, headers in [
        (401, {"Authorization": "Bearer guessed"}),
        (403, {"Origin": "https://page.example"}),
        (403, {"Origin": "null"}),
        (403, {"Host": f"page.example:{sidecar.base_url.port}"}),
    ]:
        assert sidecar.post(ops, json=touch, headers=headers).status_code == status
    assert sidecar.post(ops, json={**touch, "padding": "x" * 4_000_000}).status_code == 413
    assert sidecar.post(ops, content=b"\xff{").status_code == front.send("dance") == 400
    assert sidecar.get(f"{front.path}/events", headers={"Last-Event-ID": "999"}).status_code == 400
    assert "no folder" in sidecar.post("/sessions", json={"folder": "gone"}).json()["error"]
    assert "no session" in sidecar.post("/sessions", json={"resume": "gone"}).json()["error"]
    own = {"Origin": "tauri://localhost", "Access-Control-Request-Method": "POST"}
    assert (
        httpx.options(sidecar.base_url.join(ops), headers=own).headers["access-control-allow-origin"] == own["Origin"]
    )

    model.will(say("That is only text."))
    front.send("prompt", text="!touch ran", verbatim_from=0)
    front.until("became_idle")
    assert len(model.requests) == 1
    assert not (project / "ran").exists()
    listening = [
        one.laddr.ip for one in psutil.Process(sidecar.process.pid).net_connections() if one.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}


def test_a_front_end_answers_a_question_reopens_the_session_and_goes_back(sidecar, model, project):
    model.will(call("write_file", path="a.txt", content="new\n"), say("Written."))
    front = Front(sidecar)
    question = front.until("question_asked")
    front.send("answer", request_id=question["request_id"], text=question["default"])
    front.send("prompt", text="Write it")
    front.until("became_idle")
    assert (project / "a.txt").exists()
    assert sidecar.delete(front.path).status_code == 204
    assert front.send("prompt", text="Hello?") == 404

    listed = sidecar.get("/sessions").json()
    assert (listed["open"], [one["title"] for one in listed["stored"]]) == ([], ["Write it"])
    front = Front(sidecar, resume=listed["stored"][0]["id"])
    front.send("browse_rewind")
    front.send("prompt", text=f"/rewind {front.until('rewind_offered')['choices'][0]['name']}")
    front.until("became_idle")
    assert not (project / "a.txt").exists()


def test_ending_the_sidecar_ends_the_command_that_it_runs(sidecar, model):
    model.will(call("bash", command="echo started; sleep 600"))
    front = Front(sidecar, mode="bypass")
    front.send("prompt", text="Wait")
    front.until("terminal_printed")
    children = psutil.Process(sidecar.process.pid).children(recursive=True)

    with front.events():
        sidecar.process.terminate()
        sidecar.process.wait(60)

    assert children
    assert not [child for child in children if child.is_running() and child.status() != "zombie"]


@given(st.integers(0, 4000), st.integers(0, 30), st.integers(0, 30))
def test_a_client_far_behind_the_buffer_still_gets_the_history_and_the_waiting_approval(room, pieces, seen):
    async def read():
        return b"".join([frames async for frames in feed.after(seen)])

    feed = SseEventBuffer(room)
    early = [SessionOpened("s", "/", ()), UserMessage("Go"), ApprovalRequested("call", "bash", "make", "Asks.")]
    for event in [*early, *[TextStreamed("x" * 100)] * pieces, EngineClosed()]:
        feed.add(event)
    seen = min(seen, feed.last_id - 1)
    data = asyncio.run(read())
    events = list(parsed(data.decode().split("\n")))

    assert len(data) <= max(room, 500)
    assert events[-1]["id"] == feed.last_id
    if events[0]["id"] is None:
        assert [entry["text"] for entry in events[0]["history"]] == ["Go"]
        assert [event["request_id"] for event in events if "request_id" in event] == ["call"]
    else:
        assert [event["id"] for event in events] == list(range(seen + 1, feed.last_id + 1))
