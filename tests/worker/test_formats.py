"""What a worker and its installation store, as first written. Add to these, and change none: machines have them."""

import json

import msgspec
import pytest

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.tasks import TaskBegan, TaskEnded
from tianshu_tui.release.installation import Installation
from tianshu_tui.release.manifest import verify_manifest
from tianshu_tui.server.tasks import logins
from tianshu_tui.worker import control
from tianshu_tui.worker.agents.cli_config import saved_session
from tianshu_tui.worker.connection import saved_connection
from tianshu_tui.worker.outbox import Outbox
from tianshu_tui.worker.service.background import last_run
from tianshu_tui.worker.task import saved_records

URL = "https://tianshu.example"
ENDING = """{"type":"task_ended","state":"done","answer":"Fixed.","error":"","base":"b1","commit":"c2","pushed":true,\
"diff":"+x","ops_seen":2}"""
FILES = {
    "connection.json": """{"version": 1, "url": "https://tianshu.example", "name": "box", "max_workers": 3,
        "direct": true, "loopback": false, "auto_update": false, "scripts": false}""",
    "secret.json": """{"version": 1, "key": "00ff"}""",
    "service.json": """{"version": 1, "environment": {"LANG": "C"}, "pid": 7, "failure": "It crashed."}""",
    "control.json": """{"version":1,"port":0,"key":"ab","crashes":[5.0]}""",
    "tasks/t/task.json": """{"version":1,"id":"0123456789ab","repo":"/a.git","branch":"tianshu/0123456789ab",
        "name":"t","port":20000,"base":"b1","scripts":{"setup":"make","run":"serve","cleanup":"stop"},"is_set_up":true,
        "has_session":true,"commit":"c1","safe":"c1","used_at":9.0,"lease":4,"title":"Fix it","is_contested":true,
        "ending":ENDING}""".replace("ENDING", ENDING),
    "tasks/t/outbox.jsonl": f'{{"version":1,"lease":4}}\n{{"type":"text_streamed","text":"Hm"}}\n{ENDING}\n',
    "tasks/t/cli-session.json": """{"version":1,"session":"s-1"}""",
    "installation.json": """{"command": "/bin/tianshu", "version": "1.0", "url": "https://tianshu.example",
        "key": "ab", "uv": null, "format": 1}""",
}
KEY = "1a3e50dffd03793386e5225d7c8ca4cfaa546f83e19ac996c095154985dacd09"
MANIFEST = {
    "format": 1,
    "version": "1.0",
    "sha256": "ba59926159d2aa256eb8739b8da7e2b574b960e1202c6d624cbe981cef996c91",
    "size": 5,
    "key": KEY,
    "signature": "1cd5a7d5370495e0c87dde630896fa75d7dc20c3cd34ce62c19708289186451d"
    "1aa4daa95c2076c95bd117811443d2a187751c8fda107e4efdaa3b8b7e72fe0e",
}
SEALED_URL = (
    "https://git.example/a.git\n"
    "gAAAAABrOL9Os7AyYFBOxlLKPtjfbsl1Ak4XIiECMMn63etsWdhJVRa6a1C7YFb6lkbhCu"
    "fq-bLkYnjFHAwqaxSonpCkDJg0kuE4m_lJfc_hXsg7do9HRrHe94YyDIQf7hIHOS_w1ipk"
)


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        (file := tmp_path / "worker" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    Credentials(tmp_path).set_in_file(f"worker {URL}", "tsu_once")
    return tmp_path / "worker"


def test_a_saved_connection_makes_the_secret_that_its_server_knows(folder):
    connection = saved_connection(folder.parent)
    assert {"version": 1, **connection.settings} == json.loads(FILES["connection.json"])
    assert connection.secret == "df053e87bb33079730faa70abb1f26d14d3ceda6758db84316afd6a5b00a5f54"


def test_the_last_run_is_remembered(folder):
    run = last_run(folder.parent)
    assert (run.pid, run.failure, control.crash_times(folder.parent)) == (7, "It crashed.", (5.0,))


async def test_an_open_task_keeps_its_session_and_delivers_its_result(folder):
    [record], heard = saved_records(folder.parent), []
    read, stored = json.loads(msgspec.json.encode(record)), json.loads(FILES["tasks/t/task.json"])
    assert read["ending"].items() >= stored.pop("ending").items() and read.items() >= stored.items()
    assert saved_session(folder / "tasks/t/cli-session.json") == "s-1"

    async def receive(report):
        heard.extend(bytes(event).decode() for event in report.events)

    outbox = Outbox(folder / "tasks/t/outbox.jsonl", record.lease)
    assert outbox.has_result
    await outbox.deliver(receive)
    assert heard == FILES["tasks/t/outbox.jsonl"].splitlines()[1:]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("connection.json", lambda file: saved_connection(file.parents[1])),
        ("secret.json", lambda file: saved_connection(file.parents[1])),
        ("service.json", lambda file: last_run(file.parents[1])),
        ("tasks/t/cli-session.json", saved_session),
    ],
)
def test_a_newer_version_s_file_is_not_guessed_at(folder, name, read):
    (file := folder / name).write_text(json.dumps({**json.loads(FILES[name]), "version": 2}))
    with pytest.raises(TianshuError, match="tianshu update"):
        read(file)


def test_an_installation_and_a_signed_manifest_are_read(folder):
    installed = Installation.at(folder)
    assert (installed.command.name, *installed[2:]) == ("tianshu", "1.0", URL, "ab", None)
    assert verify_manifest(MANIFEST, KEY).version == "1.0"


def test_the_server_reads_a_task_s_events_and_its_sealed_url(monkeypatch):
    began = '{"type":"task_began","worker":"box","attempt":2}'
    read = [msgspec.json.decode(event, type=TaskBegan | TaskEnded) for event in (began, ENDING)]
    assert read == [TaskBegan("box", 2), TaskEnded("done", "Fixed.", "", "b1", "c2", True, "+x", 2)]
    monkeypatch.setenv("TIANSHU_SERVER_SECRET", "s" * 32)
    assert logins.decrypt_url(SEALED_URL) == "https://ada:hunter2@git.example/a.git"
