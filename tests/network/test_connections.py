"""Requests to servers that answer, refuse, dawdle and hang up."""

import asyncio
import gc
import random
import socket

import pytest

from tests.network.peers import CHUNKED, HELLO, answers, ask, fails_with, on_linux, reset
from tianshu_tui.network.addresses import parse_address
from tianshu_tui.network.errors import (
    ConnectFailed,
    IdleTimeout,
    InvalidRequest,
    NetworkError,
    UntrustedCertificate,
)


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
async def test_one_connection_carries_request_after_request(serve, client, scheme):
    peer = await serve(answers(HELLO, HELLO, HELLO), scheme)

    assert [await ask(client, peer.url) for _ in range(3)] == [(200, b"hello")] * 3
    assert peer.connections == 1


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
@pytest.mark.parametrize("farewell", [b"", b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"])
async def test_a_connection_that_the_server_gave_up_meanwhile_is_not_used(serve, client, scheme, farewell):
    is_bored = asyncio.Event()

    async def script(peer, reader, writer):
        await answers(HELLO, then_waits=False)(peer, reader, writer)
        await is_bored.wait()
        writer.write(farewell)
        writer.close()

    peer = await serve(script, scheme)
    await ask(client, peer.url)
    is_bored.set()
    await peer.finished.wait()

    assert await ask(client, peer.url) == (200, b"hello") and peer.connections == 2


async def test_a_connection_that_has_rested_too_long_is_not_used(serve, client, monkeypatch):
    monkeypatch.setattr("tianshu_tui.network.client.KEEP_ALIVE_SECONDS", -1)
    peer = await serve(answers(HELLO, HELLO))

    assert await ask(client, peer.url) == await ask(client, peer.url) and peer.connections == 2


async def test_an_answer_that_is_left_unread_closes_its_connection(serve, client):
    peer = await serve(answers(CHUNKED + b"1\r\nx\r\n"))

    for count in (1, 2):
        async with client.stream("GET", peer.url) as response:
            assert response.status_code == 200 and peer.connections == count
        await peer.finished.wait()


@pytest.mark.parametrize("seed", range(10))
async def test_a_body_is_the_same_however_it_is_cut(serve, client, seed):
    chance = random.Random(seed)
    pieces = [chance.randbytes(chance.choice([1, 9, 300, 400_000])) for _ in range(8)]
    sent = b"HTTP/1.1 103 Early\r\n\r\n" + CHUNKED + b"".join(b"%x\r\n%s\r\n" % (len(p), p) for p in [*pieces, b""])
    cuts = sorted([0, *chance.sample(range(100), 10), *chance.sample(range(len(sent)), 10), len(sent) - 2])

    async def script(peer, reader, writer):
        await peer.hear(reader)
        for start, end in zip(cuts, [*cuts[1:], None], strict=True):
            writer.write(sent[start:end])
            await asyncio.sleep(0.001)

    assert await ask(client, (await serve(script)).url) == (200, b"".join(pieces))


async def test_a_body_may_end_with_its_connection(serve, client):
    peer = await serve(answers(b"HTTP/1.0 200 OK\r\n\r\nall of it", then_waits=False))

    assert await ask(client, peer.url) == (200, b"all of it")


@pytest.mark.parametrize("sent", [b"", HELLO[:9], HELLO[:-1], CHUNKED + b"1\r\nx\r\n"])
async def test_an_answer_that_is_cut_short_is_lost(serve, client, sent):
    peer = await serve(answers(sent, then_waits=False))

    with fails_with(NetworkError, "was lost"):
        await ask(client, peer.url)


@pytest.mark.parametrize("sent", [b"", HELLO[:-1]])
async def test_a_silent_server_is_given_up(serve, client, sent):
    peer = await serve(answers(sent))

    with fails_with(IdleTimeout):
        await ask(client, peer.url, idle_seconds=0.05)
    await peer.finished.wait()


async def test_a_refusal_that_comes_before_the_end_of_a_large_body_is_heard(serve, client):
    peer = await serve(answers(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"))

    assert await ask(client, peer.url, body=bytes(30 << 20)) == (413, b"no")


async def test_a_header_cannot_smuggle_another_and_is_not_quoted(serve, client):
    peer = await serve(answers(HELLO))

    with fails_with(InvalidRequest) as refused:
        await ask(client, peer.url, headers=[("X-Key", "hunter2\r\nX-Admin: yes")])

    assert not peer.heads and "hunter2" not in str(refused.value)


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
async def test_a_request_that_is_cancelled_at_any_moment_ends_and_leaves_no_socket(serve, client, recwarn, scheme):
    gc.collect()
    recwarn.clear()
    peer = await serve(answers(b""), scheme)
    with fails_with(IdleTimeout):  # This loads the certificates, in a thread.
        await ask(client, peer.url, idle_seconds=0.05)
    for moment in range(80):
        asking = asyncio.create_task(ask(client, peer.url))
        for _ in range(moment):
            await asyncio.sleep(0)
        asking.cancel()
        await asyncio.wait([asking], timeout=5)
        assert asking.cancelled()
    gc.collect()
    assert len(peer.heads) > 1 and not [str(it.message) for it in recwarn if it.category is ResourceWarning]


@on_linux
async def test_a_certificate_for_another_name_is_refused(serve, client):
    peer = await serve(answers(HELLO), "https")

    with fails_with(UntrustedCertificate, "certificate"):
        await ask(client, peer.url, server_name="docs.test")
    assert not peer.heads


async def test_a_handshake_that_never_ends_is_given_up(serve, client):
    peer = await serve(answers())

    with fails_with(ConnectFailed, "timed out"):
        await ask(client, peer.url.replace("http", "https"), connect_seconds=0.2)


@on_linux
async def test_a_port_without_tls_is_named_as_such(serve, client):
    async def script(peer, reader, writer):
        await reader.read(1)
        writer.write(HELLO)
        await reader.read()

    with fails_with(ConnectFailed, "does not speak TLS, so try http://"):
        await ask(client, (await serve(script)).url.replace("http", "https"))


@pytest.mark.parametrize("scheme", ["http", pytest.param("https", marks=on_linux)])
async def test_an_upload_that_is_slow_but_moving_is_not_silence(serve, client, scheme):
    size, idle_seconds, sips = 48 << 20, 1, 96

    async def script(peer, reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        await peer.hear(reader)
        for _ in range(sips):
            await reader.readexactly(size // sips)
            await asyncio.sleep(1.2 * idle_seconds / sips)
        writer.write(HELLO)

    peer = await serve(script, scheme)
    assert await ask(client, peer.url, body=bytes(size), idle_seconds=idle_seconds) == (200, b"hello")


@pytest.mark.parametrize("ending", ["reset", "closed client"])
async def test_a_body_that_ends_with_a_broken_connection_is_not_taken_for_whole(serve, client, ending):
    async def script(peer, reader, writer):
        await answers(b"HTTP/1.0 200 OK\r\n\r\nhalf", then_waits=False)(peer, reader, writer)
        await is_over.wait()
        reset(writer)

    is_over = asyncio.Event()
    request = client.build_request("GET", (await serve(script)).url)
    chunks = (await client.send(request, stream=True)).aiter_bytes()
    assert await anext(chunks) == b"half"
    is_over.set() if ending == "reset" else await client.aclose()

    with fails_with(NetworkError, "was lost"):
        await anext(chunks)
    is_over.set()


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
async def test_an_answer_that_has_no_body_is_not_waited_for(serve, client, method, status):
    peer = await serve(answers(b"HTTP/1.1 %d -\r\nContent-Length: 5\r\n\r\n" % status, HELLO))

    assert await ask(client, peer.url, method=method) == (status, b"")
    assert await ask(client, peer.url) == (200, b"hello") and peer.connections == 1


@pytest.mark.parametrize("zone", ["%25eth0", "%eth0"])
def test_an_ipv6_zone_is_for_this_machine_alone(zone):
    address = parse_address(f"http://[fe80::1{zone}]:8080/v1")

    assert (address.host, address.place) == ("fe80::1%eth0", "[fe80::1]:8080")
