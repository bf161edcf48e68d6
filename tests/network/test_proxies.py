"""Requests, WebSockets and the sandbox's connections, through proxies that the tests play."""

import asyncio
from contextlib import closing

import pytest
from websockets.asyncio.server import serve as serve_websockets

from tests.network.peers import HELLO, answers, ask, fails_with, on_linux, socks, tunnels
from tianshu_tui.network.addresses import proxy_from_environment
from tianshu_tui.network.client import http_client
from tianshu_tui.network.errors import (
    ConnectFailed,
    InvalidRequest,
    ProxyLoginRequired,
    TunnelRefused,
    UntrustedCertificate,
)
from tianshu_tui.worker.relay.websocket import dialled_out
from tianshu_tui.workspace.sandbox.proxy import proxy as sandbox_proxy


@on_linux
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_sees_its_own_login_and_nothing_of_a_secure_request(serve, scheme):
    peer, proxy = await serve(answers(HELLO, HELLO), "https"), await serve(tunnels, scheme)

    async with http_client(proxy=proxy.url.replace("//", "//ann:pw@")) as client:
        assert [await ask(client, f"{peer.url}/secret") for _ in range(2)] == [(200, b"hello")] * 2

    assert len(proxy.heads) == 1 and "Proxy-Authorization: Basic YW5uOnB3" in proxy.heads[0]
    assert "secret" not in proxy.heads[0] and peer.heads[0].startswith("POST /secret ")
    assert "Proxy" not in "".join(peer.heads)


async def test_a_proxys_refusal_is_named(serve):
    proxy = await serve(answers(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n"))

    async with http_client(proxy=proxy.url) as client:
        with fails_with(TunnelRefused, "proxy answers with status 403"):
            await ask(client, "https://model.invalid")


@on_linux
async def test_a_connection_that_the_server_gave_up_behind_a_secure_proxy_is_not_used(serve):
    async def script(peer, reader, writer):
        await answers(HELLO, then_waits=False)(peer, reader, writer)
        await is_bored.wait()
        writer.transport.abort()

    async def tunnels_and_leaves(peer, reader, writer):
        await tunnels(peer, reader, writer)
        writer.close()
        await asyncio.sleep(0.05)  # For a client that listens while it rests to take the farewell off the socket.

    is_bored, peer, proxy = asyncio.Event(), await serve(script, "https"), await serve(tunnels_and_leaves, "https")
    async with http_client(proxy=proxy.url) as client:
        await ask(client, peer.url)
        is_bored.set()
        await proxy.finished.wait()
        is_bored.clear()

        assert await ask(client, peer.url) == (200, b"hello") and peer.connections == 2
    is_bored.set()


@on_linux
async def test_a_bad_certificate_behind_a_secure_proxy_is_refused_like_any_other(serve, caplog):
    peer, proxy = await serve(answers(HELLO), "https"), await serve(tunnels, "https")

    async with http_client(proxy=proxy.url) as client:
        with fails_with(UntrustedCertificate, "its certificate is not trusted"):
            await ask(client, peer.url.replace("127.0.0.1", "localhost"))
    assert not caplog.records


@on_linux
async def test_a_proxys_bad_certificate_is_not_blamed_on_the_server(serve, monkeypatch):
    proxy = await serve(tunnels, "https")
    monkeypatch.delenv("SSL_CERT_FILE")

    async with http_client(proxy=proxy.url) as client:
        with fails_with(UntrustedCertificate, "the proxy's certificate is not trusted"):
            await ask(client, "https://model.invalid")


async def test_a_login_too_long_for_socks_is_refused(serve):
    proxy = await serve(socks(b"ann"))

    async with http_client(proxy=proxy.url.replace("http://", f"socks5://ann:{'x' * 256}@")) as client:
        with fails_with(InvalidRequest, "255 bytes"):
            await ask(client, "https://model.invalid")
        await proxy.finished.wait()


@pytest.mark.parametrize(
    ("kind", "script", "cause", "message"),
    [
        ("socks5", socks(b"other"), ProxyLoginRequired, "refuses your login"),
        ("socks5", answers(), ConnectFailed, "timed out"),
        ("http", answers(), ConnectFailed, "timed out"),
        ("http", answers(b"SSH-2.0\r\n\r\n"), ConnectFailed, "does not speak HTTP"),
    ],
)
async def test_a_proxy_that_gives_no_tunnel_is_explained_and_hung_up_on(serve, kind, script, cause, message):
    proxy = await serve(script)

    async with http_client(proxy=proxy.url.replace("http://", f"{kind}://ann:pw@")) as client:
        with fails_with(cause, message):
            await ask(client, "https://model.invalid", connect_seconds=0.2 if message == "timed out" else 60)
        await proxy.finished.wait()


@pytest.mark.parametrize(
    ("entry", "exempt", "other"),
    [
        ("llm.test:443", "https://llm.test/v1", "https://llm.test:8443"),
        ("llm.test:8443", "https://me:pw@llm.test:8443", "https://llm.test"),
        ("fd00::1", "https://[fd00::1]:8443", "https://[fd00::2]:8443"),
        ("[fd00::1]", "https://[fd00::1]", "https://[fd00::2]"),
    ],
)
def test_no_proxy_may_name_a_port_or_an_ipv6_address(monkeypatch, entry, exempt, other):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", entry)

    assert [proxy_from_environment(url) for url in (exempt, other)] == [None, "http://127.0.0.1:1"]


@on_linux
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("kind", ["socks5", "http", "https"])
async def test_a_workers_websocket_goes_through_any_proxy(serve, tls, monkeypatch, scheme, kind):
    async def echo(websocket):
        await websocket.send(websocket.request.headers["Authorization"].encode() + await websocket.recv())

    proxy = await (serve(socks(b"\x01\x03ann\x03p@s")) if kind == "socks5" else serve(tunnels, kind))
    monkeypatch.setenv("ALL_PROXY", f"{kind}://ann:p%40s@{proxy.url.partition('//')[2]}")
    monkeypatch.setattr("tianshu_tui.network.addresses.is_loopback", lambda _: False)

    async with serve_websockets(echo, "127.0.0.1", 0, ssl=tls if scheme == "https" else None) as server:
        async with dialled_out(f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}/dial", "key") as pipe:
            await pipe.write(b"!")
            assert [await pipe.read(), await pipe.read()] == [b"Bearer key!", b""]
        await proxy.finished.wait()
    assert len(proxy.heads) == 1


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [(b"", 502, "the proxy does not speak HTTP"), (b"HTTP/1.1 403 No\r\n\r\n", 403, "answers with status 403")],
)
async def test_a_command_is_told_why_the_users_proxy_gave_no_tunnel(serve, monkeypatch, reply, status, cause):
    async def admit(host, port):
        return True

    monkeypatch.setenv("HTTPS_PROXY", (await serve(answers(reply, then_waits=False))).url)
    sandbox = await serve(lambda _, *client: sandbox_proxy(admit, client))
    reader, writer = await asyncio.open_connection(*sandbox.url.removeprefix("http://").split(":"))

    with closing(writer):
        writer.write(b"CONNECT api.test:443 HTTP/1.1\r\n\r\n")
        answer = (await reader.read()).decode()

    assert answer.startswith(f"HTTP/1.1 {status} ") and cause in answer
