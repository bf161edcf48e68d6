import json
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest
from sqlalchemy import update

from tests.conftest import TIANSHU
from tests.support.waiting import until
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.server.schema import tokens
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import WorkerRevoked, connection_file, saved_connection
from tianshu_tui.worker.connection_options import connection_from_json, resolve_connection, try_enrolling

URL = "https://tianshu.example"


@pytest.fixture
def own(home):
    return home / ".tianshu"


@contextmanager
def in_the_foreground(*flags, **variables):
    process = subprocess.Popen([TIANSHU, "worker", "run", *flags], env=os.environ | variables, cwd=os.environ["HOME"])
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def test_a_flag_beats_the_environment_which_beats_what_was_saved(own, monkeypatch):
    resolve_connection(own, {"url": URL, "name": "box", "max_workers": 2, "scripts": False}, "one").save()
    monkeypatch.setenv("TIANSHU_MAX_WORKERS", "5")
    again = resolve_connection(own, {"scripts": None, "direct": True}, None)
    assert (again.name, again.max_workers, again.scripts, again.direct, again.token) == ("box", 5, False, True, "one")
    assert resolve_connection(own, {"max_workers": 7}, None).max_workers == 7


def test_a_token_is_never_sent_to_another_server(own, monkeypatch):
    resolve_connection(own, {"url": URL}, "one").save()
    monkeypatch.setenv("TIANSHU_URL", "https://other.example")
    with pytest.raises(TianshuError, match=r"no token for https://other\.example"):
        resolve_connection(own, {}, None)
    assert resolve_connection(own, {"url": URL}, None).token == "one"


def test_tasks_do_not_inherit_the_token(own, monkeypatch):
    monkeypatch.setenv("TIANSHU_WORKER_TOKEN", "one\r\n")
    assert resolve_connection(own, {"url": URL}, None).token == "one"
    assert "TIANSHU_WORKER_TOKEN" not in os.environ


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_any_shell_writes_it(own, encoding):
    supplied = {"url": URL, "token": "one", "directTransport": True, "loopbackTransport": False}
    supplied |= {"autoUpdate": False, "projectScripts": False}
    got = connection_from_json(own, {"name": "box"}, json.dumps(supplied).encode(encoding))
    assert (got.direct, got.loopback, got.auto_update, got.scripts) == (True, False, False, False)


@pytest.mark.parametrize(
    ("supplied", "complaint"),
    [
        ("", "Cannot use the JSON"),
        ('{"url": "https://a.example"}', "token"),
        ('{"url": "https://a.example", "token": "two words"}', "not a worker token"),
        ('{"url": "https://a.example", "token": "t", "projectScript": false}', "projectScript"),
        ('{"url": "http://a.example", "token": "t"}', "Plain HTTP is refused"),
    ],
)
def test_a_bad_connection_is_refused_and_not_saved(own, worker, supplied, complaint):
    assert complaint in worker("configure", "--name", "box", stdin=supplied, code=1)
    assert not connection_file(own).exists()


def test_a_used_token_is_reported_at_once_and_replaces_nothing(own, worker, owner, url, new_token):
    used = new_token()
    enrolment = {"name": "other", "secret": os.urandom(32).hex()}
    owner.post("/api/worker/enrol", json=enrolment, headers={"Authorization": f"Bearer {used}"}).raise_for_status()
    worker("configure", "--name", "box", stdin=json.dumps({"url": url, "token": (good := new_token())}))
    for verb in ("connect", "run"):
        assert "used, revoked or mistyped" in worker(verb, "--token-stdin", "--name", "new", stdin=used, code=1)
        assert (saved_connection(own).token, saved_connection(own).name) == (good, "box")


async def test_a_worker_still_starts_after_its_token_would_have_expired(own, running_server, url, new_token):
    connection = resolve_connection(own, {"url": url}, new_token())
    unused = resolve_connection(own, {"url": url}, new_token())
    await try_enrolling(connection)
    expiring = update(tokens).where(tokens.c.kind == "enrolment", tokens.c.expires_at.is_not(None))
    running_server.database.transact(lambda db: db.execute(expiring.values(expires_at=1)))
    assert await try_enrolling(connection) == ""
    with pytest.raises(WorkerRevoked):
        await try_enrolling(unused)


def test_a_server_that_is_away_is_reported_and_tried_again(own, worker):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = worker("connect", "--url", f"127.0.0.1:{deaf.getsockname()[1]}", "--token-stdin", stdin="one", code=1)
        assert "not checked yet" in said
        assert "Cannot reach" in control.status(own).stall
        worker("stop")


def test_the_connection_is_kept_when_the_service_cannot_start(own, worker, managers, url, new_token):
    (managers / "systemctl").write_text("#!/bin/sh\necho Failed to connect to bus >&2; exit 1")
    said = worker("connect", "--url", url, "--token-stdin", stdin=(token := new_token()), code=1)
    assert "Failed to connect to bus" in said
    assert "tianshu worker run" in said
    assert saved_connection(own).token == token
    assert token not in connection_file(own).read_text() + said + worker("status")


@pytest.mark.parametrize("flags", [(), ("--no-save",)])
def test_a_container_restarts_with_the_same_token_and_is_the_same_worker(own, owner, url, new_token, flags):
    variables = {"TIANSHU_URL": url, "TIANSHU_WORKER_TOKEN": new_token()}
    for name in ("first", "second"):
        with in_the_foreground("--name", name, *flags, **variables):
            until(
                lambda name=name: [(w["name"], w["online"]) for w in owner.get("/api/workers").json()] == [(name, True)]
            )
    assert connection_file(own).exists() == Credentials(own).file.exists() == (not flags)


def test_a_worker_in_a_terminal_is_left_alone(own, worker, url, new_token):
    with in_the_foreground("--url", url, "--name", "box", TIANSHU_WORKER_TOKEN=new_token()) as process:
        until(lambda: control.status(own))
        assert "already running" in worker("run", "--name", "other", code=1)
        assert f"process {process.pid}" in worker("install", "--force", code=1)
        assert saved_connection(own).name == "box"
        assert process.poll() is None


def test_a_worker_without_a_limit_of_its_own_names_the_real_one(own, tianshu):
    resolve_connection(own, {"url": URL}, "one").save()
    for words in (["status"], ["run", "--help"]):
        assert "up to 100" in " ".join(tianshu("worker", *words).stdout.split())
