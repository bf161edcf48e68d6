from contextlib import ExitStack
from functools import cache

import pytest

from tests.remote.team import Member, replica
from tests.support.model import ScriptedModel
from tests.support.user import User
from tianshu_tui.engine.factory import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.modes import Mode


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with ExitStack() as stack:
        model = ScriptedModel()
        stack.callback(model.close)

        @cache
        def server():
            """Started from within a test, to get its bare environment."""
            stack.callback((started := replica(tmp_path_factory.mktemp("server"), model)).kill)
            return started

        yield model, server


@pytest.fixture
def model(shared):
    """Only the server knows of it."""
    shared[0].reset()
    return shared[0]


@pytest.fixture
def server(shared, model):
    return shared[1]()


@pytest.fixture
def sign_in(monkeypatch):
    def as_new_member(server, usd=100, url=None):
        url = url or server.url
        member = Member(server, usd)
        monkeypatch.setenv("TIANSHU_URL", url)
        monkeypatch.setenv("TIANSHU_TOKEN", member.token)
        return member

    return as_new_member


@pytest.fixture
def member(server, sign_in):
    return sign_in(server)


@pytest.fixture
async def start(project):
    users = []

    def start_engine(mode=Mode.BYPASS, **options):
        users.append(User(engine_for(Options(folder=project, remote=True, mode=mode, **options))))
        return users[-1]

    yield start_engine
    for user in users:
        await user.quits()
