"""What the sidecar and the editor bridge take to start, and for a turn: python -m benchmarks.bridges

Each is the real command, against the scripted model, which answers at once.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import acp
import httpx
import psutil

from tests.support.model import ScriptedModel, say

TURNS = 100
TIANSHU = str(Path(sys.executable).with_name("tianshu"))


async def report(name: str, started: float, pid: int, turn: Callable[[], Awaitable[object]]) -> None:
    ready, process, costs = time.perf_counter() - started, psutil.Process(pid), []
    await turn()  # The first one imports the provider.
    for _ in range(2):
        before = sum(process.cpu_times()[:2])
        for _ in range(TURNS):
            await turn()
        costs.append(f"{(sum(process.cpu_times()[:2]) - before) / TURNS * 1000:.1f}")
    megabytes = process.memory_info().rss >> 20
    print(f"{name}: ready in {ready:.2f} s; ms of CPU a turn: {', then '.join(costs)}; {megabytes} MB")


async def sidecar(project: Path, env: dict[str, str]) -> None:
    async def until(kind: str) -> None:
        while f'"type":"{kind}"' not in await anext(lines):
            pass

    async def turn() -> None:
        await client.post(f"{path}/ops", json={"type": "prompt", "text": "Go on"})
        await until("became_idle")

    async with httpx.AsyncClient(trust_env=False) as client:
        started = time.perf_counter()
        with subprocess.Popen([TIANSHU, "sidecar"], cwd=project, env=env, stdout=subprocess.PIPE) as process:
            try:
                hello = json.loads(process.stdout.readline())
                client.headers["Authorization"] = f"Bearer {hello['token']}"
                opened = await client.post(f"{hello['url']}/sessions", json={"mode": "default"})
                path = f"{hello['url']}/sessions/{opened.json()['id']}"
                async with client.stream("GET", f"{path}/events") as events:
                    lines = events.aiter_lines()
                    await until("status_changed")
                    await report("sidecar", started, process.pid, turn)
            finally:
                process.terminate()


class Editor:
    async def session_update(self, **_: object) -> None:
        pass


async def editor(project: Path, env: dict[str, str]) -> None:
    started = time.perf_counter()
    async with acp.spawn_agent_process(Editor(), TIANSHU, "acp", env=env) as (agent, process):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=str(project), mcp_servers=[])
        prompt = [acp.schema.TextContentBlock(text="Go on")]
        await report("acp", started, process.pid, lambda: agent.prompt(session_id=session.session_id, prompt=prompt))


def main() -> None:
    model = ScriptedModel()
    model.otherwise = say("Done.")
    with tempfile.TemporaryDirectory() as scratch:
        (home := Path(scratch, "home/.tianshu")).mkdir(parents=True)
        (project := Path(scratch, "project")).mkdir()
        endpoint = {"baseUrl": model.url, "protocol": "openai", "models": [{"id": "coder"}]}
        (home / "config.json").write_text(json.dumps({"provider": {"default": "own", "providers": {"own": endpoint}}}))
        for bridge in (sidecar, editor):
            asyncio.run(bridge(project, {"HOME": str(home.parent), "PATH": os.defpath}))
    model.close()


if __name__ == "__main__":
    main()
