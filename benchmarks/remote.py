"""What remote mode costs, on loopback: python -m benchmarks.remote [--postgres]

The time that it adds to a step is the median gap between the model's requests in the real command, less that of a
local run. With --postgres there are two replicas, and results go to the one that does not hold the stream.
Then one replica carries 200 turns at once: three steps each, of 100 pieces in 5 s, after a 100 KB history.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import psutil

from tests.remote.team import Balancer, Member, replica
from tests.support.server import Postgres
from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Prefix, Reply, UserMessage
from tianshu_tui.protocol.events import TextStreamed
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.remote.account import ServerAccess
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.turn import RemoteTurn

STEPS = 150
TURNS, STEPS_A_TURN, PIECES, PIECE_SECONDS = 200, 3, 100, 0.05


class LeanModel:
    """The scripted model checks each request, which at this load would take more CPU than the server does."""

    def __init__(self) -> None:
        self.url = ""
        self.asked: list[float] = []
        self.answer = self.read_a_file
        self.streaming = self.most_streaming = 0

    async def serve(self, reader, writer) -> None:
        while (await reader.readline()).strip():
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            self.asked.append(time.perf_counter())
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            async for delta in self.answer():
                writer.write(chunk({"choices": [{"delta": delta}]}))
            usage = {"prompt_tokens": 1000, "completion_tokens": 100}
            writer.write(chunk({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}) + b"0\r\n\r\n")
        writer.close()

    async def read_a_file(self):
        n = len(self.asked)
        function = {"name": "read_file", "arguments": json.dumps({"path": f"{n}.txt"})}
        yield {"tool_calls": [{"index": 0, "id": f"c{n}", "function": function}]} if n < STEPS else {"content": "Done."}

    async def talk(self):
        self.streaming += 1
        self.most_streaming = max(self.most_streaming, self.streaming)
        for n in range(PIECES):
            yield {"content": f"{n} "}
            await asyncio.sleep(PIECE_SECONDS)
        self.streaming -= 1


def cpu_seconds(*servers) -> float:
    return sum(sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers)


def chunk(event: dict) -> bytes:
    data = f"data: {json.dumps(event)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


async def step_gaps(model: LeanModel, project: Path, flag: str, **variables: str) -> list[float]:
    """In milliseconds."""
    model.asked.clear()
    command = [sys.executable, "-m", "tianshu_tui", flag, "--bypass", "-p", "Read them"]
    how = {"cwd": project, "env": os.environ | variables, "stdin": subprocess.DEVNULL, "capture_output": True}
    before = sum(os.times()[2:4])
    await asyncio.to_thread(subprocess.run, command, check=True, timeout=120, **how)
    print(f"{flag}: {1000 * (sum(os.times()[2:4]) - before) / STEPS:.1f} ms of CPU a step, start-up included")
    assert len(model.asked) == STEPS
    return [1000 * (after - before) for before, after in pairwise(model.asked)]


async def is_whole(member: Member, url: str, home: Path, number: int) -> bool:
    server = ServerClient(ServerAccess(url, member.token), Credentials(home))
    turn, prefix, history = RemoteTurn(server, f"s{number}"), Prefix("Talk.", ()), [UserMessage("word " * 200)] * 100
    expected, whole = "".join(f"{n} " for n in range(PIECES)), True
    for _ in range(STEPS_A_TURN):
        *pieces, reply = [part async for part in turn.stream(Request(prefix, history, "", model="team/coder"))]
        text = "".join(piece.text for piece in pieces if isinstance(piece, TextStreamed))
        whole &= isinstance(reply, Reply) and reply.text == text == expected
        history = [*history, reply, UserMessage("Go on.")]
    await turn.end()
    await server.aclose()
    return whole


async def measure_steps(model: LeanModel, servers: list, scratch: Path) -> None:
    (project := scratch / "project").mkdir()
    for n in range(STEPS):
        (project / f"{n}.txt").write_text(f"line of file {n}\n" * 100)
    local = await step_gaps(model, project, "--local", TIANSHU_HOME=str(servers[0].home), TEAM_KEY="none")
    cpu = cpu_seconds(*servers)
    async with Balancer(*servers) as balancer:
        url = balancer.url if len(servers) > 1 else servers[0].url
        remote = await step_gaps(model, project, "--remote", TIANSHU_URL=url, TIANSHU_TOKEN=Member(servers[0]).token)
    for name, part in (("All steps", slice(None)), ("The first 30", slice(30)), ("The last 30", slice(-30, None))):
        here, there = statistics.median(local[part]), statistics.median(remote[part])
        print(f"{name}: local {here:.1f} ms, remote {there:.1f} ms, added {there - here:.1f} ms")
    print(f"The server: {1000 * (cpu_seconds(*servers) - cpu) / STEPS:.1f} ms of CPU a step")


async def measure_load(model: LeanModel, server, scratch: Path) -> None:
    model.answer, member, process = model.talk, Member(server), psutil.Process(server.process.pid)
    cpu, idle, began, url = cpu_seconds(server), process.memory_info().rss, time.monotonic(), server.url
    turns = asyncio.gather(*(is_whole(member, url, scratch, n) for n in range(TURNS)), return_exceptions=True)
    whole = (await with_timeout(turns, 180)).count(True)
    print(f"{whole} of {TURNS} turns whole, {model.most_streaming} streaming at once, {len(member.charges)} charges")
    seconds, cpu = time.monotonic() - began, cpu_seconds(server) - cpu
    print(f"{seconds:.1f} s, where the model takes {STEPS_A_TURN * PIECES * PIECE_SECONDS:.0f} s")
    print(f"The replica: {cpu:.1f} s of CPU, {idle >> 20} MB before and {process.memory_info().rss >> 20} MB after")


async def main() -> None:
    with ExitStack() as stack:
        scratch, model, database = Path(stack.enter_context(tempfile.TemporaryDirectory())), LeanModel(), None
        os.environ.clear()
        os.environ.update(HOME=str(scratch), PATH=os.defpath, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
        listener = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=TURNS)
        model.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        if "--postgres" in sys.argv:
            stack.callback((postgres := Postgres()).close)
            database = postgres.new_database()
        servers = [replica(scratch / f"server{n}", model, database) for n in range(2 if database else 1)]
        for server in servers:
            stack.callback(server.kill)
            server.client().get("/health").raise_for_status()
        await measure_steps(model, servers, scratch)
        await measure_load(model, servers[0], scratch)
    if connections := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(connections, timeout=5)


if __name__ == "__main__":
    asyncio.run(main())
