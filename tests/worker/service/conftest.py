import json
import os

import pytest

from tests.support.managers import stand_in_managers
from tests.support.server import Server


@pytest.fixture(scope="package")
def running_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("server")
        patch.setattr(os, "environ", {"HOME": str(folder), "PATH": os.defpath})
        server = Server(folder)
    assert server.url
    yield server
    server.kill()


@pytest.fixture
def owner(running_server):
    with running_server.client(running_server.add_user(f"ada{os.urandom(4).hex()}")) as client:
        yield client


@pytest.fixture
def url(running_server):
    return running_server.url


@pytest.fixture
def new_token(owner):
    return lambda: owner.post("/api/workers/tokens").json()["token"]


@pytest.fixture(autouse=True)
def managers(tmp_path, home, monkeypatch):
    """The folder of the stand-in service managers, which come first on PATH. No test reaches this machine's own."""
    with stand_in_managers(tmp_path / "managers") as folder:
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        yield folder


@pytest.fixture
def worker(tianshu):
    """Runs `tianshu worker …`, expects the exit code, and returns all that it printed."""

    def run(*arguments, stdin="", code=0):
        done = tianshu("worker", *arguments, stdin=stdin)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def status(worker):
    return lambda: json.loads(worker("status", "--json"))
