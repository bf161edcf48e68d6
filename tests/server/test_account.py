"""The terminal's side of an account."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.network.client import httpx
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers.tokens import Tokens
from tianshu_tui.remote.account import fetch_balance, parse_server_url, server_access, sign_in_config
from tianshu_tui.remote.login import log_out
from tianshu_tui.server import accounts, tokens


def test_an_address_is_taken_as_typed_but_never_in_plain_http_off_loopback():
    assert parse_server_url(" Team.Example:443/credits ") == "https://team.example"
    assert parse_server_url("http://[::1]:8455/") == "http://[::1]:8455"
    assert parse_server_url("localhost:8455") == "http://localhost:8455"
    for address in ("http://team.example", "http://127.0.0.1.team.example", "http://10.0.0.1", "http://0.0.0.0"):
        with pytest.raises(TianshuError, match="Plain HTTP is refused"):
            parse_server_url(address)
    for address in ("ftp://team.example", "https://", "https://me:secret@team.example", "https://team.example:port"):
        with pytest.raises(TianshuError, match="not a server's address"):
            parse_server_url(address)


def test_a_sign_in_renews_itself_once_and_stays_with_its_server(serve, home, monkeypatch):
    server, credentials = serve(), Credentials(home / ".tianshu")
    ada = server.database.transact(accounts.add, "ada")
    refresh = server.database.transact(tokens.issue, "refresh", ada.id, tokens.DAY)
    Tokens("tianshu-cli", "expired", refresh, 0).save(server.url, credentials)
    monkeypatch.setenv("TIANSHU_URL", server.url)

    with ThreadPoolExecutor(4) as pool:
        (access,) = set(pool.map(server_access, [credentials] * 4))
    assert server.client(access.token).get("/api/cli/account").json()["handle"] == "ada"
    server.database.transact(tokens.revoke_all, ada.id, "access")
    assert asyncio.run(fetch_balance(credentials)).label == "ada $0.00"

    with monkeypatch.context() as elsewhere, pytest.raises(TianshuError, match="not signed in"):
        elsewhere.setenv("TIANSHU_URL", server.url.replace("127.0.0.1", "localhost"))
        server_access(credentials)

    server.database.transact(accounts.revoke, ada)
    with pytest.raises(TianshuError, match=r"has ended\. Run `tianshu login`"):
        asyncio.run(fetch_balance(credentials))

    server.kill()
    with pytest.raises(TianshuError, match="deleted here, but the server was not told"):
        asyncio.run(log_out(server.url, credentials))
    assert not credentials.has(server.url)


async def test_ci_needs_only_two_variables_and_no_output_shows_the_token(serve, tianshu, home, monkeypatch):
    server = serve(server={"publicUrl": "https://team.example"})
    assert "tianshu login --url" in tianshu("status").stdout
    token = server.add_user("ci", 1234.5)
    monkeypatch.setenv("TIANSHU_URL", server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", f"{token}\r\n")

    status = tianshu("status").stdout
    assert "in TIANSHU_TOKEN" in status and "Handle:  ci\nBalance: $1,234.50" in status and token not in status
    assert tianshu("credits").stdout == f"ci has $1,234.50. Your usage is at {server.url}/credits\n"
    assert not (home / ".tianshu/credentials.json").exists()
    with pytest.raises(TianshuError, match=r"Run `tianshu login --url https://team\.example`"):
        await sign_in_config(server.url)


def test_a_renewal_whose_answer_is_lost_is_tried_again(serve, home, monkeypatch):
    server, credentials = serve(), Credentials(home / ".tianshu")
    ada = server.database.transact(accounts.add, "ada")
    refresh = server.database.transact(tokens.issue, "refresh", ada.id, tokens.DAY)
    monkeypatch.setenv("TIANSHU_URL", server.url)
    Tokens("tianshu-cli", "expired", refresh, 0).save(server.url, credentials)
    send, renewals, lost = httpx.AsyncClient.send, [], {1, 2, 3}

    async def losing_answers(client, request, **how):
        response = await send(client, request, **how)
        if request.method == "POST":
            renewals.append(response.status_code)
            if len(renewals) in lost:
                raise httpx.ReadError("The connection was reset")
        return response

    monkeypatch.setattr(httpx.AsyncClient, "send", losing_answers)
    with pytest.raises(TianshuError, match="Cannot reach"):
        server_access(credentials)
    assert asyncio.run(fetch_balance(credentials)).handle == "ada" and renewals == [200] * 4
