import threading

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.support.issuer import Issuer
from tests.support.keyrings import MemoryKeyring
from tests.support.mcp_servers import Hosted
from tests.support.model import call, say
from tianshu_tui.protocol.events import Announced


@pytest.fixture
def issuer(servers):
    hosted = Hosted((issuer := Issuer()).app)
    servers(vault={"url": hosted.url})
    yield issuer
    hosted.close()


@pytest.fixture
def keyring(monkeypatch):
    monkeypatch.setattr("keyring.core._keyring_backend", backend := MemoryKeyring())
    return backend.secrets


async def follows_the_link(user):
    told = await user.sees(Announced, lambda event: event.text.startswith("Log in with your browser"))
    threading.Thread(target=lambda: httpx.get(told.text.split()[-1], follow_redirects=True)).start()


async def test_a_login_is_kept_in_the_keyring_refreshed_masked_and_revoked(issuer, keyring, start, calls, home):
    user = start()
    await user.sees(Announced, lambda event: "Run `tianshu mcp login vault`" in event.text)
    user.types("/mcp login vault")
    await follows_the_link(user)
    await user.waits()
    await user.quits()
    assert next(iter(issuer.access)) in str(keyring) and not (home / ".tianshu/credentials.json").exists()

    issuer.access.clear()
    user = start(attended=False)
    assert (await calls(user, "mcp__vault__token")).output.startswith("[masked:")
    assert next(iter(issuer.access)) in str(keyring)

    await user.asks("/mcp logout vault")
    assert not keyring and not issuer.refresh
    assert "needs a login" in (await calls(user, "mcp__vault__token")).output


async def test_a_call_offers_the_login_and_goes_on_after_it(issuer, model, start, home, tianshu):
    model.will(call("mcp__vault__token"), say("Done."))
    (user := start()).types("Go")

    await user.answers("Log in")
    await follows_the_link(user)
    await user.waits()

    [token], file = issuer.access, home / ".tianshu/credentials.json"
    assert user.results[-1].status == "ok" and token in file.read_text()
    assert tianshu("mcp", "logout", "vault").stdout == "Logged out of vault.\n" and token not in file.read_text()


async def test_a_server_without_metadata_is_said_to_have_none(servers, host, weather_entry, model, start):
    guarded = Starlette(routes=[Route("/mcp", lambda _: Response(status_code=401), methods=["POST"])])
    servers(open=weather_entry, guarded={"url": host(guarded).url})
    user = start()

    for name in ("open", "guarded"):
        await user.asks(f"/mcp login {name}")
        assert f"MCP server {name}: it publishes no OAuth metadata" in user.announcements
