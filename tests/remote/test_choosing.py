"""Where the code goes when the user has both a provider of their own and a server."""

import json

import pytest

from tests.bridges.editor import editing
from tests.bridges.front import Front, sidecar  # noqa: F401
from tests.support.model import say


@pytest.fixture(autouse=True)
def own_provider(model, configure):
    configure(provider={"default": "own/mine", "providers": {"own": {"baseUrl": model.url}}})
    model.will(say("Hi."))


async def test_the_start_and_the_status_name_the_server(member, server, start):
    await (user := start()).asks("/status")
    assert f"Model requests go through {server.url}." in user.announcements
    assert user.announcements.count(server.url) == 2


@pytest.mark.parametrize(("flags", "charges"), [((), 1), (["--local"], 0)])
async def test_an_editor_follows_the_sign_in_unless_told_not_to(member, server, project, flags, charges):
    async with editing(project, flags=flags) as editor:
        assert await editor.sends("Hello") == "end_turn"
    assert len(member.charges) == editor.text().count(server.url) == charges


def test_the_sidecar_follows_the_sign_in(member, sidecar):  # noqa: F811
    (front := Front(sidecar, mode="plan")).send("prompt", text="Hello")
    front.until("turn_ended")
    assert len(member.charges) == 1


def test_a_token_without_an_address_does_not_fall_back_to_the_users_provider(model, tianshu, monkeypatch):
    monkeypatch.setenv("TIANSHU_TOKEN", "abc")
    done = tianshu("-p", "Hello")
    assert (done.returncode, model.requests, "set TIANSHU_URL" in done.stderr) == (1, [], True)


def test_not_even_a_trusted_project_chooses_a_server(server, model, tianshu, project):
    (project / ".tianshu").mkdir(exist_ok=True)
    (project / ".tianshu/server.json").write_text(json.dumps({"version": 1, "url": server.url}))
    (project / ".tianshu/config.json").write_text(json.dumps({"server": {"publicUrl": server.url}}))
    (project / ".env").write_text(f"TIANSHU_URL={server.url}\n")
    assert tianshu("--trust", "-p", "Hello").returncode == 0
    assert model.requests[0].body["model"] == "mine"


def test_signing_out_forgets_a_server_whose_tokens_are_already_gone(server, model, tianshu, home):
    (home / ".tianshu/server.json").write_text(json.dumps({"version": 1, "url": server.url}))
    assert tianshu("logout").returncode == 0
    assert tianshu("-p", "Hello").stdout.strip() == "Hi."
