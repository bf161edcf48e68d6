"""Proxies and certificates. Each proxy is the test's own, and leads only to the scripted model."""

import asyncio
import gzip
import ipaddress
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from tests.support.certificates import self_signed
from tests.support.model import ScriptedModel, call, say
from tianshu_tui.network.addresses import proxy_from_environment
from tianshu_tui.network.client import http_client
from tianshu_tui.network.tls import system_trust

ELSEWHERE = "http://model.invalid/v1"


@pytest.fixture
async def socks(model):
    """A SOCKS 5 proxy's address, and the hosts that it was asked for."""
    hosts = []

    async def pipe(reader, writer):
        with closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        await reader.read(16)
        writer.write(b"\x05\x00")
        hosts.append((await reader.read(300))[5:-2])
        writer.write(b"\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(model.url).port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", hosts


@asynccontextmanager
async def answering(reply):
    """The place of a server that says this, whatever it is asked."""

    async def serve(reader, writer):
        with closing(writer), suppress(OSError):
            await reader.read(1)
            writer.write(reply)
            writer.write_eof()
            await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.fixture
def secure_model(tmp_path):
    """A scripted model behind a certificate that it signed itself, and that certificate's file."""
    context, certificate = self_signed(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    with closing(ScriptedModel(context)) as server:
        yield server, certificate
    system_trust.cache_clear()


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
async def test_a_socks_proxy_in_the_environment_is_used(model, socks, talk_to, monkeypatch, scheme):
    address, hosts = socks
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}/")
    model.will(say("Through."))

    assert (await talk_to(baseUrl=ELSEWHERE).asks()).text == "Through." and hosts == [b"model.invalid"]


async def test_an_http_proxy_may_be_written_without_its_scheme(model, talk_to, monkeypatch):
    monkeypatch.setenv("http_proxy", urlsplit(model.url).netloc)
    model.will(say("Through."))

    await talk_to(baseUrl=ELSEWHERE).asks()

    assert model.requests[0].path == f"{ELSEWHERE}/chat/completions"


async def test_a_local_server_bypasses_the_proxy_unless_it_names_its_own(model, socks, talk_to, monkeypatch):
    address, hosts = socks
    monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
    model.otherwise = say("Hi")

    await talk_to().asks()
    assert not hosts
    await talk_to(proxy=f"socks5://{address}").asks()
    assert len(hosts) == 1


def test_no_proxy_exempts_a_domain(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "localhost, .office.invalid")

    assert proxy_from_environment("https://llm.office.invalid:8443") is None
    assert proxy_from_environment("https://model.invalid") == "http://127.0.0.1:1"


async def test_a_proxy_address_that_makes_no_sense_is_reported_without_its_password(talk_to, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:1")

    message = str(await talk_to(baseUrl=ELSEWHERE).fails())

    assert "proxy's address" in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("kind", "scheme", "reply"),
    [
        ("http", "https", b"HTTP/1.1 407 Log in\r\n\r\n"),
        ("http", "https", b"HTTP/1.0 401 Wrong\r\n\r\n"),
        ("http", "http", b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\n\r\n"),
        ("socks5", "https", b"\x05\xff"),
    ],
)
async def test_a_proxy_that_wants_a_login_is_not_asked_again(talk_to, kind, scheme, reply):
    async with answering(reply) as place:
        talk = talk_to(baseUrl=f"{scheme}://model.invalid/v1", proxy=f"{kind}://{place}")

        assert "NAME:PASSWORD@" in str(await talk.fails()) and not talk.retries


@pytest.mark.parametrize(
    ("reply", "told"),
    [(b"HTTP/1.1 413 Big\r\nContent-Length: 99\r\n\r\nToo", "Too (HTTP 413)"), (b"SSH-2.0\r\n\r\n", "is not HTTP")],
)
async def test_a_broken_answer_is_named_for_what_it_is(talk_to, reply, told):
    async with answering(reply) as place:
        assert told in str(await talk_to(baseUrl=f"http://{place}/v1").fails())


async def test_a_certificate_is_refused_until_it_is_trusted(secure_model, talk_to, monkeypatch):
    server, certificate = secure_model
    server.will(say("Secure."))
    talk = talk_to(baseUrl=server.url)

    assert "is not trusted" in str(await talk.fails()) and not talk.retries and not server.requests
    if sys.platform == "linux":  # Elsewhere trust is the keychain's, which a test must not change.
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await talk.asks()).text == "Secure."


@pytest.mark.parametrize(
    ("protocol", "ending", "path"),
    [
        ("openai", "/v1/", "/v1/chat/completions"),
        ("openai", "/v1/chat/completions", "/v1/chat/completions"),
        ("anthropic", "/anthropic", "/anthropic/v1/messages"),
        ("anthropic", "/v1", "/v1/messages"),
        ("responses", "/v1", "/v1/responses"),
    ],
)
async def test_a_base_url_works_as_people_paste_it(model, talk_to, protocol, ending, path):
    model.will(say("Hi"))

    await talk_to(protocol=protocol, baseUrl=model.url.removesuffix("/v1") + ending).asks()

    assert model.requests[0].path == path


async def test_a_providers_own_headers_are_sent_and_may_name_a_variable(model, talk_to, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    model.will(say("Hi"))

    await talk_to(protocol="anthropic", headers={"X-Team": "${TEAM}"}).asks()

    headers = {name.lower(): value for name, value in model.requests[0].headers.items()}
    assert (headers["x-team"], headers["anthropic-version"]) == ("blue", "2023-06-01")
    assert headers["x-api-key"].startswith("sk-scripted") and "authorization" not in headers


async def test_a_name_and_password_in_an_address_go_to_that_server_or_proxy(model, talk_to):
    model.will(say("Hi"))
    proxy = f"http://ann:p%40ss@{urlsplit(model.url).netloc}"

    await talk_to(baseUrl="http://bo:pw@模型.invalid:8080/版/v1", proxy=proxy).asks()

    headers = {name.lower(): value for name, value in model.requests[0].headers.items()}
    assert (headers["authorization"], headers["proxy-authorization"]) == ("Basic Ym86cHc=", "Basic YW5uOnBAc3M=")
    assert model.requests[0].path == f"http://{headers['host']}/%E7%89%88/v1/chat/completions"
    assert headers["host"] == "xn--xgs754b.invalid:8080"


@pytest.mark.parametrize("address", ["http://127.0.0.1:99999/v1", "http://127.0.0.1:port/v1", "http://[::1/v1"])
async def test_a_base_url_that_leads_nowhere_is_not_tried_again(talk_to, address):
    talk = talk_to(baseUrl=address)

    assert "Check the provider's baseUrl" in str(await talk.fails()) and not talk.retries


async def test_a_gateway_that_compresses_unasked_is_understood(talk_to):
    event = b'data: {"choices": [{"delta": {"content": "Packed."}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    async def serve(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            body = gzip.compress(event)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nConnection: close\r\n")
            writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            await reader.read()

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        reply = await talk_to(baseUrl=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1").asks()

    assert reply.text == "Packed."


@pytest.mark.parametrize("value", ["${TEAM}", "team-${TEAM}", "Bearer $TEAM"])
def test_a_header_whose_variable_is_unset_stops_the_run_before_any_request(tianshu, model, configure, value):
    configure(provider={"providers": {"scripted": {"headers": {"X-Password": "pa$$WORD", "X-Team": value}}}})

    done = tianshu("-p", "Hi")

    assert done.returncode == 1 and not model.requests
    assert "X-Team of scripted needs the variable TEAM, which is not set. Export it" in done.stderr


async def test_the_shared_client_reaches_any_address(model):
    async with aclosing(http_client()) as client:
        assert (await client.get(f"{model.url}/models")).json() == {"data": [{"id": "coder"}]}


def test_nothing_heavy_is_imported_before_it_is_needed():
    script = """
import sys
import tianshu_tui.providers.connect
assert "httpx" not in sys.modules
import tianshu_tui.providers.http
assert not {"rich", "pygments", "truststore", "PIL", "keyring"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_a_plain_turn_loads_no_slash_command_or_library_that_it_does_not_use(project, model):
    (project / ".gitignore").write_text("*.pyc\n/build/\n")
    model.will(call("bash", command="echo 1 > notes.txt"), say("Done."))
    command = [sys.executable, "-X", "importtime", "-m", "tianshu_tui", "--bypass", "-p", "Go"]
    run = subprocess.run(command, cwd=project, input="", capture_output=True, text=True)
    imports = [line.rpartition(" ")[2] for line in run.stderr.splitlines() if line.startswith("import time")]
    assert run.stdout == "Done.\n"
    assert not {"rich", "pygments", "truststore", "wcmatch", "tianshu_tui.engine.commands.router"} & set(imports)
