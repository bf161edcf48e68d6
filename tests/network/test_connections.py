"""Requests to servers and proxies that the tests play by hand, byte for byte."""

import asyncio
import ipaddress
import random
import re
import sys
from contextlib import AsyncExitStack, closing, suppress

import pytest
from cryptography import x509

from tests.support.certificates import self_signed
from tianshu_tui.network import wire
from tianshu_tui.network.addresses import DIRECT, parse_address
from tianshu_tui.network.dialling import system_trust
from tianshu_tui.network.errors import Lost, Silent, Unreachable, Unsendable
from tianshu_tui.network.pool import Pool, Request
from tianshu_tui.workspace.sandbox.relay import join

HELLO = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere trust is the keychain's.")


class Peer:
    """Follows its script with each connection, and keeps the heads of the requests."""

    def __init__(self, script):
        self.script, self.heads, self.connections = script, [], 0
        self.finished = asyncio.Event()

    async def attend(self, reader, writer):
        self.connections += 1
        with closing(writer), suppress(OSError, EOFError):
            await self.script(self, reader, writer)
        self.finished.set()

    async def hear(self, reader):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        return head


def answers(*replies, then_waits=True):
    async def script(peer, reader, writer):
        for reply in replies:
            await peer.hear(reader)
            writer.write(reply)
        if then_waits:
            await reader.read()

    return script


async def tunnels(peer, reader, writer):
    port = re.match(r"CONNECT 127.0.0.1:(\d+) ", await peer.hear(reader))[1]
    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
    await join((reader, writer), await asyncio.open_connection("127.0.0.1", port))


@pytest.fixture
async def serve(tmp_path, monkeypatch):
    tls, certificate = self_signed(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    system_trust.cache_clear()

    async def start(script, scheme="http"):
        peer = Peer(script)
        server = await asyncio.start_server(peer.attend, "127.0.0.1", 0, ssl=tls if scheme == "https" else None)
        stack.callback(server.close)
        peer.url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return peer

    async with AsyncExitStack() as stack:
        yield start
    system_trust.cache_clear()


@pytest.fixture
async def pool():
    with closing(Pool(DIRECT)) as pool:
        yield pool


def request(url, body=b"", idle_seconds=60, headers=(), **options):
    address = parse_address(url)
    headers = [("Host", address.place), ("Content-Length", str(len(body))), *headers]
    return Request("POST", address, headers, body, idle_seconds, **options)


async def ask(pool, url, **options):
    with closing(await pool.send(request(url, **options))) as response:
        return response.status, b"".join([chunk async for chunk in response.chunks()])


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
async def test_one_connection_carries_request_after_request(serve, pool, scheme):
    peer = await serve(answers(HELLO, HELLO, HELLO), scheme)

    assert [await ask(pool, peer.url) for _ in range(3)] == [(200, b"hello")] * 3
    assert peer.connections == 1


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
@pytest.mark.parametrize("farewell", [b"", b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"])
async def test_a_connection_that_the_server_gave_up_meanwhile_is_not_used(serve, pool, scheme, farewell):
    is_bored = asyncio.Event()

    async def script(peer, reader, writer):
        await answers(HELLO, then_waits=False)(peer, reader, writer)
        await is_bored.wait()
        writer.write(farewell)
        writer.close()
        await writer.wait_closed()

    peer = await serve(script, scheme)
    await ask(pool, peer.url)
    is_bored.set()
    await peer.finished.wait()

    assert await ask(pool, peer.url) == (200, b"hello") and peer.connections == 2


async def test_a_connection_that_has_rested_too_long_is_not_used(serve, pool, monkeypatch):
    monkeypatch.setattr(wire, "KEEP_ALIVE_SECONDS", -1)
    peer = await serve(answers(HELLO, HELLO))

    assert await ask(pool, peer.url) == await ask(pool, peer.url) and peer.connections == 2


async def test_what_follows_an_answer_is_never_taken_for_the_next(serve, pool):
    peer = await serve(answers(HELLO + HELLO.replace(b"hello", b"wrong")))

    assert [await ask(pool, peer.url) for _ in range(2)] == [(200, b"hello")] * 2


async def test_an_answer_that_is_left_unread_closes_its_connection(serve, pool):
    peer = await serve(answers(CHUNKED + b"1\r\nx\r\n"))

    (await pool.send(request(peer.url))).close()

    await peer.finished.wait()
    assert (await pool.send(request(peer.url))).status == 200 and peer.connections == 2


@pytest.mark.parametrize("seed", range(10))
async def test_a_body_is_the_same_however_it_is_cut(serve, pool, seed):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.choice([1, 9, 300, 400_000])) for _ in range(8)]
    sent = b"HTTP/1.1 103 Early\r\n\r\n" + CHUNKED + b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in [*pieces, b""])
    cuts = sorted([0, *chance.sample(range(100), 10), *chance.sample(range(len(sent)), 10), len(sent) - 2])

    async def script(peer, reader, writer):
        await peer.hear(reader)
        for start, end in zip(cuts, [*cuts[1:], None], strict=True):
            writer.write(sent[start:end])
            await asyncio.sleep(0.001)

    assert await ask(pool, (await serve(script)).url) == (200, b"".join(pieces))


async def test_a_body_may_end_with_its_connection(serve, pool):
    peer = await serve(answers(b"HTTP/1.0 200 OK\r\n\r\nall of it", then_waits=False))

    assert await ask(pool, peer.url) == (200, b"all of it")


@pytest.mark.parametrize("sent", [b"", HELLO[:9], HELLO[:-1], CHUNKED + b"1\r\nx\r\n", b"SSH-2.0-OpenSSH\r\n\r\n"])
async def test_an_answer_that_is_cut_short_or_is_not_http_is_lost(serve, pool, sent):
    peer = await serve(answers(sent, then_waits=False))

    with pytest.raises(Lost):
        await ask(pool, peer.url)


@pytest.mark.parametrize("sent", [b"", HELLO[:-1]])
async def test_a_silent_server_is_given_up(serve, pool, sent):
    peer = await serve(answers(sent))

    with pytest.raises(Silent):
        await ask(pool, peer.url, idle_seconds=0.05)
    await peer.finished.wait()


async def test_a_refusal_is_heard_before_a_large_body_has_been_sent(serve, pool):
    async def script(peer, reader, writer):
        await answers(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno", then_waits=False)(peer, reader, writer)
        await is_heard.wait()

    is_heard = asyncio.Event()
    assert await ask(pool, (await serve(script)).url, body=bytes(30 << 20)) == (413, b"no")
    is_heard.set()


async def test_a_header_cannot_smuggle_another_and_is_not_quoted(serve, pool):
    peer = await serve(answers(HELLO))

    with pytest.raises(Unsendable) as refused:
        await ask(pool, peer.url, headers=[("X-Key", "hunter2\r\nX-Admin: yes")])

    assert not peer.heads and "hunter2" not in str(refused.value)


async def test_a_request_that_is_cancelled_at_any_moment_ends(serve, pool):
    peer = await serve(answers(b""))
    for moment in range(25):
        asking = asyncio.create_task(ask(pool, peer.url))
        for _ in range(moment):
            await asyncio.sleep(0)
        asking.cancel()
        await asyncio.wait([asking], timeout=30)
        assert asking.cancelled()
    assert peer.heads


@on_linux
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_sees_its_own_login_and_nothing_of_a_secure_request(serve, scheme):
    peer, proxy = await serve(answers(HELLO, HELLO), "https"), await serve(tunnels, scheme)

    with closing(Pool(proxy.url.replace("//", "//ann:pw@"))) as pool:
        assert [await ask(pool, f"{peer.url}/secret") for _ in range(2)] == [(200, b"hello")] * 2

    assert len(proxy.heads) == 1 and "Proxy-Authorization: Basic YW5uOnB3" in proxy.heads[0]
    assert "secret" not in proxy.heads[0] and peer.heads[0].startswith("POST /secret ")
    assert "Proxy" not in "".join(peer.heads)


async def test_a_proxys_refusal_is_named(serve):
    proxy = await serve(answers(b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\n\r\n"))

    with closing(Pool(proxy.url)) as pool, pytest.raises(Unreachable, match="proxy answers with status 407"):
        await ask(pool, "https://model.invalid")


@on_linux
async def test_a_certificate_for_another_name_is_refused(serve, pool):
    peer = await serve(answers(HELLO), "https")

    with pytest.raises(Unreachable, match="certificate"):
        await ask(pool, peer.url, server_name="docs.test")
    assert not peer.heads


async def test_a_handshake_that_never_ends_is_given_up(serve, pool):
    peer = await serve(answers())

    with pytest.raises(Unreachable, match="timed out"):
        await ask(pool, peer.url.replace("http", "https"), connect_seconds=0.2)
