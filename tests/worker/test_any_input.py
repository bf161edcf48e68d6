"""Whatever a worker reads, from a CLI, its own disk or its server, gives a result or names the cause."""

import asyncio
import io
import json
import os
import zipfile
from contextlib import asynccontextmanager
from uuid import UUID

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given

from tests.support.agent_clis import Claude, Codex
from tests.support.garbling import damaged, drawn, garbled
from tests.support.model import say
from tests.support.waiting import PATIENCE_SECONDS
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import ApprovalRequested, BecameIdle, TextStreamed
from tianshu_tui.protocol.ops import Approve, Prompt
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.release.manifest import embedded_version, public_hex, sign_manifest, verify_manifest
from tianshu_tui.worker.agents import claude, discovery, engine
from tianshu_tui.worker.agents.cli_config import CliConfig
from tianshu_tui.worker.agents.pool import WarmPool
from tianshu_tui.worker.json_process import JsonProcess
from tianshu_tui.worker.outbox import Outbox
from tianshu_tui.worker.tunables import read_tunables


class Replay(JsonProcess):
    """A CLI that prints what it is given, and then ends."""

    def __init__(self, name, output):
        self._name, self._lines = name, io.BytesIO(output)

    def send(self, message):
        dumps(message)

    async def read_line(self):
        await asyncio.sleep(0)
        return self._lines.readline()

    async def exit_reason(self):
        return f"{self._name} stopped."


async def turn(config):
    """Its owner allows everything. Returns how it ended."""
    agent = engine.CliEngine(config, WarmPool(read_tunables()))
    agent.submit(Prompt("Go"))
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for event in agent.events():
            msgspec.json.decode(dumps(event), type=type(event))
            if isinstance(event, ApprovalRequested):
                agent.submit(Approve(event.request_id, "allow_session"))
            elif isinstance(event, TurnEnded):
                ending = event
            elif isinstance(event, BecameIdle):
                break
    await agent.aclose()
    config.session_file.unlink(missing_ok=True)
    return ending


@pytest.mark.parametrize("kind", [Claude, Codex])
async def test_a_garbled_cli_s_turn_ends_and_all_its_events_can_be_read(kind, home, model, project, monkeypatch):
    cli, said, line = kind(home, model), [], JsonProcess.read_line
    monkeypatch.setenv("PATH", cli.environment["PATH"])
    monkeypatch.setattr(claude, "uuid4", lambda: UUID(int=1))
    config = CliConfig(cli.name, "", project, {**os.environ, **cli.environment}, True, home / "task/session.json", ())
    found = await discovery.locate_cli(cli.name)

    async def overheard(child):
        said.append(await line(child))
        return said[-1]

    monkeypatch.setattr(engine, "locate_cli", lambda _: asyncio.sleep(0, found))
    monkeypatch.setattr(JsonProcess, "read_line", overheard)
    model.will(say("", thinking="Hm") + cli.writes(f"{project}/a", "b"), cli.asks_to_run("echo c"), say("Done"))
    assert await turn(config) == TurnEnded("done")

    async def replayed(output):
        @asynccontextmanager
        async def running(name, *_):
            yield Replay(name, output)

        monkeypatch.setattr(engine, "start_process", running)
        return await turn(config)

    monkeypatch.setattr(engine, "save_session", lambda *_: None)  # Each would wait for the disk.
    assert await replayed(b"".join(said)) == TurnEnded("done")
    for at, message in enumerate(said):
        changed = garbled(json.loads(message)).map(lambda it: json.dumps(it).encode() + b"\n")
        for wrong in [*drawn(changed, 1 / 3), *drawn(damaged(message), 1 / 12), b'{"a":' + b"[" * 20_000 + b"\n"]:
            ending = await replayed(b"".join([*said[:at], wrong, *said[at + 1 :]]))
            assert ending.outcome == "done" or ending.reason.startswith(cli.name), wrong


OUTBOX = b'{"version":1,"lease":7}\n' + (dumps(TextStreamed("Hm")) + b"\n") * 3


@given(damaged(OUTBOX))
def test_a_damaged_outbox_still_numbers_its_events_and_delivers_the_result(tmp_path, content):
    (file := tmp_path / "outbox").write_bytes(content)
    outbox, heard = Outbox(file, 7), []

    async def receive(report):
        assert report.first == len(heard) + 1
        heard.extend(map(bytes, report.events))

    outbox.put(TaskEnded("done"))
    asyncio.run(outbox.deliver(receive))
    assert heard[-1] == dumps(TaskEnded("done"))


KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
MANIFEST = sign_manifest(b"wheel", "1.2", KEY)


@given(garbled(MANIFEST).filter(lambda document: dumps(document) != dumps(MANIFEST)))
def test_a_manifest_that_is_changed_in_any_way_is_refused(document):
    with pytest.raises(TianshuError, match="signature does not match"):
        verify_manifest(document, public_hex(KEY))


def small_wheel():
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        files = {"tianshu_tui-1.2.dist-info/METADATA": "Version: 1.2", "tianshu_tui/__init__.py": '__version__ = "1.2"'}
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return wheel.getvalue()


def test_a_damaged_wheel_gives_its_true_version_or_is_refused():
    assert embedded_version(small_wheel()) == "1.2"
    for wheel in drawn(damaged(small_wheel()), 10):
        try:
            assert embedded_version(wheel) == "1.2"
        except TianshuError as error:
            assert "not a wheel of Tianshu" in str(error)
