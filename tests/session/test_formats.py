"""Files as the first release stored them. Add to these, and change none: users still have them."""

import hashlib
import json
import zlib

import pytest

from tests.support.model import say
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import read_project_state

PROJECT_STATE = """{
  "version": 1, "mode": "acceptEdits", "trust": {"config.json": {"digest": "9f86d081", "accepted": true}},
  "sandbox": ["example.invalid:443"], "languageServers": ["pylsp"], "folders": ["/library"],
  "allow": ["bash(make:*)"], "ask": ["bash(git push:*)"], "deny": ["read_file(private/**)"]
}"""
MEMORY = """\
{"id":"1a2b3c","text":"Invoices are rounded half to even.","files":{},"source":"user","version":1}
{"id":"4d5e6f","text":"Invoices are numbered by year.","files":{"PROJECT/a.txt":"2c8b08da5ce60398e1f19af0e5dccc74"},\
"source":"remember","version":1}
"""
ONE, TWO = "5626abf0f72e58d7a153368ba57db4c673c0e171", "f719efd430d52bcfc8566a43b2eb655688d38871"
OBJECTS = {ONE: b"blob 4\0one\n", TWO: b"blob 4\0two\n"}
LOG = f"""\
{{"format":"tianshu-session","version":1,"id":"ac33445b"}}
{{"id":1,"parent":0,"at":1,"entry":{{"type":"user_message","text":"Change it"}}}}
{{"id":2,"parent":1,"at":2,"entry":{{"type":"files_changed","by":"tool","changes":[\
{{"path":"PROJECT/100%25.sh","before":"100755 {ONE}","after":"100644 {TWO}"}},\
{{"path":"PROJECT/new.txt","before":"","after":"100644 {TWO}"}}]}}}}
{{"id":3,"parent":2,"at":3,"entry":{{"type":"turn_ended","outcome":"done"}}}}
"""


@pytest.fixture
def store(home, project):
    """Where a file is kept is part of its format, so the product is not asked."""

    def write(place, content):
        path = home / ".tianshu" / place.format(f"project-{hashlib.sha256(bytes(project)).hexdigest()[:12]}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.replace("PROJECT", str(project)).encode())

    return write


def test_the_first_project_state_keeps_every_decision(store, project):
    store("projects/{}.json", PROJECT_STATE)

    assert json.loads(PROJECT_STATE).items() <= read_project_state(Paths.around(project)).as_json().items()


async def test_the_first_memory_is_recalled(store, project, model, start):
    store("sessions/{}/knowledge/memory.jsonl", MEMORY)
    (project / "a.txt").write_text("one\n")
    model.will(say("So."))

    await start().asks("How are invoices rounded and numbered?")

    sent = "\n".join(model.requests[0].user_texts)
    assert "rounded half to even.</notice>" in sent and "numbered by year. (from a.txt)</notice>" in sent


def test_the_first_checkpoint_store_still_takes_files_back(store, project, model, tianshu):
    store("sessions/{}/ac33445b.jsonl", LOG)
    for name, data in OBJECTS.items():
        store(f"checkpoints/v1/{{}}/session-ac33445b/objects/{name[:2]}/{name[2:]}", zlib.compress(data))
    for name in ("100%.sh", "new.txt"):
        (project / name).write_text("two\n")

    done = tianshu("--resume", "ac33445b", "-p", "/rewind 1")

    assert done.returncode == 0, done.stderr
    assert (project / "100%.sh").read_text() == "one\n" and (project / "100%.sh").stat().st_mode & 0o100
    assert not (project / "new.txt").exists()
