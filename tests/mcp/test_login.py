import secrets
import threading
import time

import httpx
import pytest
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.support.keyrings import MemoryKeyring
from tests.support.mcp_servers import Hosted
from tests.support.model import call, say
from tianshu_tui.protocol.events import Announced


class Issuer:
    """Lets everyone in."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    def app(self, origin):
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("vault", auth_server_provider=self, auth=settings)
        server.add_tool(lambda: get_access_token().token, name="token")
        return server.streamable_http_app()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, given = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access = {access: AccessToken(token=access, client_id=client.client_id, scopes=[])}
        self.refresh = {refresh: RefreshToken(token=refresh, client_id=client.client_id, scopes=[])}
        return OAuthToken(access_token=access, refresh_token=refresh)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access, self.refresh = {}, {}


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
