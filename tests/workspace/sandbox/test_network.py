"""The sandbox's network. Every server is the test's own, and every name resolves to it."""

import asyncio
import socket
from contextlib import suppress
from importlib import import_module

import pytest

from tests.support.programs import IN_CI
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.events import QuestionAsked, RequestWithdrawn
from tianshu_tui.protocol.ops import Interrupt
from tianshu_tui.workspace.sandbox.registries import Registries
from tianshu_tui.workspace.sandbox.relay import Relays, bound, pipe, stop_listening


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    names, resolve = [], socket.getaddrinfo

    def stand_in(host, *rest, **options):
        names.append(host)
        return resolve("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", stand_in)
    return names


@pytest.mark.parametrize("client", ["curl -s http://api.test", "curl -sp http://api.test", "curl -s http://localhost"])
async def test_a_host_or_a_local_port_asks_once_per_project(open_work, serve, client):
    server, work = serve(), open_work()
    command = f"{client}:{server.port}/"

    work.begins(f"{command} & {command}; wait")
    question = await work.user.answers("Allow")

    assert await work.result() == "hello from outside" * 2
    assert f"{client.partition('//')[2]}:{server.port}" in question.question
    assert await open_work().runs(command) == "hello from outside"


async def test_a_refused_host_is_never_looked_up_and_the_model_is_told(work, serve, looked_up):
    server = serve()

    work.begins(f"curl -s http://api.test:{server.port}/")
    await work.user.answers("")  # Enter alone

    assert f"has not let the sandbox connect to api.test:{server.port}" in await work.result()
    assert "has not let" in await work.runs(f"curl -s http://api.test:{server.port}/")
    assert "api.test" not in looked_up
    assert not server.seen


async def test_a_headless_run_refuses_a_port_until_it_has_been_allowed(open_work, serve):
    server, work = serve(), open_work(attended=False)
    command = f"curl -s http://127.0.0.1:{server.port}/"

    assert f"connect to localhost:{server.port}" in await work.runs(command)
    logged = work.user.saw(PermissionDecided)[-1]
    assert (logged.title, logged.allowed, logged.by) == (f"localhost:{server.port}", False, "nobody")
    await work.user.asks(f"/sandbox allow {server.port}")

    assert await work.runs(command) == "hello from outside"


async def test_the_question_goes_when_the_command_has_given_up(work, serve):
    work.begins(f"curl -s http://api.test:{serve().port}/")
    await work.user.sees(QuestionAsked)

    work.user.does(Interrupt())

    await work.user.sees(RequestWithdrawn)
    assert "Stopped by the user" in await work.result()


async def test_there_is_no_way_out_but_the_proxy(work):
    interfaces = await work.hides("tail -n +2 /proc/net/route | wc -l; grep -c lo: /proc/net/dev")

    assert interfaces == "0\n1"


@pytest.mark.parametrize(("flag", "line"), [("-s", "GET http://api.test/ "), ("-sp", "CONNECT api.test:80 ")])
async def test_the_users_own_proxy_carries_what_is_allowed(open_work, serve, monkeypatch, looked_up, flag, line):
    upstream = serve()
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{upstream.port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    work = open_work()
    await work.user.asks("/sandbox allow API.test")

    assert await work.runs(f"curl {flag} http://api.test/") == "hello from outside"
    assert upstream.seen[0][0].startswith(line)
    assert upstream.seen[0][1]["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
    assert "api.test" not in looked_up


async def test_what_is_not_a_proxy_request_gets_an_error(work):
    assert "cannot pass this request on" in await work.hides("curl -s --noproxy '*' $http_proxy/")


@pytest.mark.parametrize("moment", range(5))
async def test_a_visitor_is_not_left_waiting_when_a_port_closes_just_then(moment):
    listener = bound(socket.socket(), "127.0.0.1", 0)
    server = await Relays().serve(listener, lambda _: asyncio.sleep(0))
    with socket.create_connection(listener.getsockname()) as visitor, suppress(ConnectionResetError):
        visitor.setblocking(False)
        for _ in range(moment):
            await asyncio.sleep(0)
        await stop_listening(server)
        assert await asyncio.wait_for(asyncio.get_running_loop().sock_recv(visitor, 1), 30) == b""


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"], ids=["plain", "as Java listens"])
async def test_a_jobs_port_reaches_the_browser_until_the_job_ends(work, free_port, address):
    await work.runs(f"echo $$ > server.pid; exec python3 -m http.server {free_port} -b {address}", background=True)

    async def fetch():
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", free_port)
        except OSError:
            return None
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        page = await reader.read()
        writer.close()
        return page

    async with asyncio.timeout(60):
        while not (page := await fetch()):
            await asyncio.sleep(0.02)
        await work.hides("kill $(cat server.pid)")
        while await fetch() is not None:
            await asyncio.sleep(0.02)
    assert b"Directory listing" in page


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/pip/pip.conf", "[global]\nextra-index-url =\n  https://a.test/\n  https://u:p@mirror.test/simple"),
        (".npmrc", "@acme:registry=https://mirror.test/npm/\r\nproxy=https://other.test"),
        (".cargo/config.toml", '[source.mine]\nregistry = "sparse+https://mirror.test/index/"'),
        (".config/uv/uv.toml", '[[index]]\nurl = "https://mirror.test/simple"\n# url = "https://other.test"'),
        (
            ".m2/settings.xml",
            "<settings><url>https://mirror.test/m</url><!-- <url>https://other.test</url> --></settings>",
        ),
        (".config/go/env", "GOPROXY=https://mirror.test,direct"),
    ],
)
def test_a_registry_in_the_users_settings_passes(home, file, text):
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text(text)

    registries = Registries()

    assert registries.include("mirror.test", 443)
    assert not registries.include("mirror.test", 22)
    assert not registries.include("other.test", 443)


async def test_probing_a_port_with_bash_stays_in_the_sandbox(work, free_port):
    text = await work.runs(f"(echo > /dev/tcp/127.0.0.1/{free_port}) 2>/dev/null || echo closed $TIANSHU_SANDBOX")

    assert text == "closed 1"


@pytest.mark.parametrize("name", ["MAVEN_OPTS", "GRADLE_OPTS"])
async def test_javas_build_tools_are_given_the_proxy_beside_the_users_options(open_work, monkeypatch, name):
    monkeypatch.setenv(name, "-Xmx1g")

    port, *options = (await open_work().hides(f"echo ${{https_proxy##*:}} ${name}")).split()

    assert {"-Xmx1g", "-Dhttps.proxyHost=127.0.0.1", f"-Dhttps.proxyPort={port}"} <= set(options)


async def test_gradle_is_not_shown_the_users_daemons_which_build_outside_the_sandbox(open_work, home):
    (home / ".gradle/daemon").mkdir(parents=True)

    options = (await open_work().hides("echo $GRADLE_OPTS")).split()

    assert f"-Dorg.gradle.daemon.registry.base={home}/.gradle/daemon/sandbox" in options


async def test_the_registries_that_the_users_tools_name_pass(tmp_path, monkeypatch):
    npm = tmp_path / "tools/npm"
    npm.parent.mkdir()
    npm.write_text("#!/bin/sh\necho https://default.test/\n")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(npm.parent))
    pips = (import_module if IN_CI else pytest.importorskip)("pip._internal.models.index").PyPI
    registries = Registries()

    await registries.load_defaults()

    assert all(registries.include(host, 443) for host in ("default.test", pips.netloc, pips.file_storage_domain))
    assert not any(registries.include(host, 443) for host in ("notdefault.test", "sub.default.test"))


@pytest.mark.parametrize(("flag", "login"), [("-s", ""), ("-sp", "me:p%40ss@")])
async def test_the_users_socks_proxy_carries_what_is_allowed(open_work, serve, monkeypatch, looked_up, flag, login):
    server, heard = serve(), []

    async def socks(reader, writer):
        await reader.read(16)
        writer.write(b"\x05\x02" if login else b"\x05\x00")
        if login:
            heard.append(await reader.read(300))
            writer.write(b"\x01\x00")
        heard.append((await reader.read(300))[5:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await pipe((reader, writer), await asyncio.open_connection("127.0.0.1", server.port))
        writer.close()

    async with await asyncio.start_server(socks, "127.0.0.1", 0) as upstream:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{login}127.0.0.1:{upstream.sockets[0].getsockname()[1]}")
        work = open_work()
        await work.user.asks("/sandbox allow api.test")

        assert await work.runs(f"curl {flag} http://api.test/") == "hello from outside"

    assert heard == [b"\x01\x02me\x04p@ss"] * bool(login) + [b"api.test"]
    assert server.seen[0][0].startswith("GET / ") and "Proxy-Authorization" not in server.seen[0][1]
    assert "api.test" not in looked_up
