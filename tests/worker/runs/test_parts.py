import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.disk import room_for
from tianshu_tui.protocol.entries import Reply, UserMessage
from tianshu_tui.protocol.events import ApprovalRequested, BecameIdle, TextStreamed, ToolStarted
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.protocol.workers import EventBatch
from tianshu_tui.worker.client import WorkerClient
from tianshu_tui.worker.connection_options import resolve_connection
from tianshu_tui.worker.event_filter import EventFilter
from tianshu_tui.worker.outbox import Outbox
from tianshu_tui.worker.ports import TaskPorts
from tianshu_tui.worker.tunables import read_tunables
from tianshu_tui.worker.turn import Turn


@given(st.lists(st.one_of(st.text(), st.sampled_from([["deliver"], ["restart"], ["tear"]]))), st.booleans())
def test_events_arrive_once_and_in_order_whatever_happens(steps, disk_fills):
    async def story(file):
        outbox, heard = Outbox(file, 7), []

        async def receive(report):
            assert report.first <= len(heard) + 1
            heard.extend(json.loads(bytes(event)) for event in report.events[len(heard) + 1 - report.first :])

        for step in steps:
            if isinstance(step, str):
                outbox.put(TextStreamed(step))
            elif step == ["deliver"]:
                delivering = asyncio.create_task(outbox.deliver(receive))
                await asyncio.sleep(0)
                delivering.cancel()
            else:
                file.write_bytes(file.read_bytes() + (b'{"type":"te' if step == ["tear"] else b""))
                outbox = Outbox(file, 7)
        with room_for(file.stat().st_size + 5 if disk_fills else 1 << 30):
            outbox.put(TaskEnded("done"))
        await outbox.deliver(receive)
        assert bool(outbox.failure) == disk_fills
        return heard

    with tempfile.TemporaryDirectory() as folder:
        *texts, last = asyncio.run(story(Path(folder, "outbox")))
    assert [it["text"] for it in texts] == [it for it in steps if isinstance(it, str)] and last["state"] == "done"


async def test_events_wait_while_a_proxy_has_no_route_to_the_server(tmp_path):
    answers = [404, 204]

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 %d -\r\n\r\n" % answers.pop(0))

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        client = WorkerClient(
            resolve_connection(tmp_path, {"url": f"http://127.0.0.1:{proxy.server_port}"}, "tsu_once")
        )
        await client.report("0123456789ab", EventBatch(1, 1))
        await client.aclose()
        proxy.shutdown()
    assert not answers and not client.stall


async def test_streamed_text_travels_in_one_piece():
    event_filter = EventFilter((stored := []).append)
    for event in (*map(TextStreamed, "abc"), Reply("abc", native=({"signature": "x"},))):
        event_filter.put(event)
    assert stored == [TextStreamed("abc"), Reply("abc")]


def test_ports_are_free_and_no_other_worker_s():
    first = TaskPorts()
    second = TaskPorts(preferred=first.first)
    assert abs(second.first - first.first) >= 10
    second.close()
    with socket.create_server(("127.0.0.1", second.first + 9)):
        third = TaskPorts(preferred=second.first)
    assert third.first not in (first.first, second.first)
    first.close(), third.close()


def test_the_ports_of_a_worker_that_restarts_are_not_the_next_to_be_given_out():
    firsts = set()
    for _ in range(20):
        (ports := TaskPorts()).close()
        firsts.add(ports.first)
    assert len(firsts) > 10


class Stalling:
    """An agent that says one thing, and then nothing for a while."""

    def __init__(self, event):
        self._event = event

    async def events(self):
        yield UserMessage("Go")
        yield self._event
        await asyncio.sleep(0.5)
        yield BecameIdle()


@pytest.mark.parametrize(
    ("event", "runtime", "is_offline", "error"),
    [
        (TextStreamed("Hm"), 60, False, "IDLE_TIMEOUT"),
        (TextStreamed("Hm"), 60, True, ""),
        (ToolStarted("1", "bash", "make"), 60, False, ""),
        (ToolStarted("1", "bash", "make"), 0.03, False, "MAX_RUNTIME"),
        (ApprovalRequested("1", "bash", "make", ""), 0.03, False, ""),
    ],
)
async def test_the_watchdog_stops_only_an_agent_that_is_at_fault(event, runtime, is_offline, error):
    tunables = replace(read_tunables({}), silence_seconds=0.03, runtime_seconds=runtime)
    await (turn := Turn(Stalling(event), lambda _: None, tunables, lambda: is_offline)).run()
    assert error in turn.error and bool(error) == bool(turn.error)


def test_the_daemon_loads_neither_the_engine_nor_the_app():
    code = "import sys, tianshu_tui.worker.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "tianshu_tui.worker.job" in loaded
    assert not loaded & {"textual", "tianshu_tui.engine.local", "tianshu_tui.agent", "tianshu_tui.tools"}
