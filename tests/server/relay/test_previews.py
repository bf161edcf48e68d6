"""A task's previews, on a real worker."""

import asyncio
import hashlib
import os
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.async_api import expect
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.server.relay.conftest import RUNS_SHOP, SHOP, Visitor
from tests.server.relay.test_terminal import is_connected, run, shows
from tests.support.model import call
from tests.support.nginx import tls_proxy
from tests.support.programs import require
from tests.support.server import free_port
from tests.support.waiting import until
from tianshu_tui.config.server import ServerSettings
from tianshu_tui.server.relay import headers
from tianshu_tui.server.relay.forwarding import MAX_CONNECTIONS
from tianshu_tui.server.relay.hosts import preview_domain


def entrance(visitor, port):
    address = f"{visitor.server.url}/tasks/{visitor.task_id}/previews/{port}"
    return httpx.get(address, headers={"Cookie": f"tianshu={visitor.cookie}"}, trust_env=False)


def enter(visitor, port):
    """A client on the preview's host, with its cookie."""
    url = urlsplit(entrance(visitor, port).headers["location"])
    client = visitor.server.client()
    client.headers["Host"] = url.netloc
    client.ticket_path = f"{url.path}?{url.query}"
    client.headers["Cookie"] = client.get(client.ticket_path).headers["set-cookie"].partition(";")[0]
    return client


async def test_a_preview_works_in_the_frame_and_in_a_tab_and_is_kept_from_the_server(open_task, page):
    ada = open_task(replicas=2, run=RUNS_SHOP)
    await ada.opens(page, "preview")
    await expect(page.frame_locator("iframe").locator("#echo")).to_have_text("chat: 你好")
    async with page.context.expect_page() as opening:
        await page.get_by_role("link", name="Open in a new tab").click()
    tab = await opening.value
    await expect(tab.locator("#echo")).to_have_text("chat: 你好")

    [preview] = ada.listening()
    for app in (page.frames[1], tab):
        assert app.url == f"http://{preview.port}-{ada.task_id}.localhost:{urlsplit(ada.server.url).port}/cart"
        seen = (await app.evaluate("fetch('/seen', {method: 'POST'}).then((answer) => answer.json())"))["headers"]
        assert (seen["cookie"], seen["origin"]) == ("cart=3", f"http://localhost:{preview.port}")
        assert await app.evaluate("document.cookie + document.referrer") == "cart=3"
        closing = f"{ada.server.url}/api/tasks/{ada.task_id}/close"
        await app.evaluate("(url) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})", closing)
        assert await app.evaluate("fetch('/api/tasks').then((answer) => answer.status)") == 404
    assert ada.task(ada.task_id).is_open

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_role("heading")).to_have_text("Signed out")
    await tab.reload()
    await expect(tab.locator("body")).to_contain_text("open only to its owner")


async def test_both_work_behind_a_tls_proxy_with_a_wildcard_domain(open_task, page, tmp_path, monkeypatch):
    port, outer = free_port(), free_port()
    with tls_proxy(tmp_path / "nginx", outer, port) as certificate:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        url = f"https://tianshu.test:{outer}"
        how = {"port": port, "worker_url": f"https://127.0.0.1:{outer}", "run": RUNS_SHOP}
        ada = await asyncio.to_thread(open_task, "--no-loopback", **how, publicUrl=url, previewDomain="previews.test")
        await page.context.add_cookies([{"name": "__Host-tianshu", "value": ada.cookie, "url": url}])
        await page.goto(f"{url}/tasks/{ada.task_id}#terminal")
        await is_connected(page, "the relay")
        await page.get_by_role("tab", name="Preview").click()
        await expect(page.frame_locator("iframe").locator("#echo")).to_have_text("chat: 你好")
        assert page.frames[1].url.endswith(f"-{ada.task_id}.previews.test:{outer}/cart")

        preview = page.frames[1].url
        await page.context.clear_cookies()
        await page.goto(preview)
        await page.get_by_role("link", name="Open the task").click()
        await expect(page).to_have_url(f"{url}/sign-in?then=%2Ftasks%2F{ada.task_id}#preview")


@pytest.mark.parametrize("replicas", [1, 2])
def test_streams_pass_whole_and_as_they_come_and_a_slow_reader_holds_the_app_back(open_task, replicas):
    ada = open_task(replicas=replicas, run=RUNS_SHOP)
    shop = enter(ada, until(ada.listening)[0].port)

    upload = os.urandom(3_000_000)
    for content in (upload, iter([upload])):
        seen = shop.post("/seen?a=%2F", content=content).json()
        assert (seen["body"], seen["query"]) == (hashlib.sha256(upload).hexdigest(), "a=%2F")

    for _ in range(MAX_CONNECTIONS + 1):  # Each that is abandoned gives its place up.
        with shop.stream("GET", "/drip"):
            pass
    with shop.stream("GET", "/drip") as answer:
        lines = answer.iter_lines()
        assert next(lines) == "first"
        assert shop.get("/release").headers["location"] == f"http://{shop.headers['host']}/cart"
        assert list(lines) == ["second"]

    with shop.stream("GET", "/pour?blocks=100000"):
        counts = []
        until(lambda: counts.append(shop.get("/seen").json()["sent"]) or counts[-20:] == counts[-1:] * 20)
        assert counts[-1] < 2000
    until(lambda: not shop.get("/seen").json()["is_running"])
    assert shop.get("/pour?blocks=100").content == b"".join(number.to_bytes(4) * 16384 for number in range(100))

    way = socket.create_connection(("127.0.0.1", urlsplit(ada.server.url).port))
    how = {"sock": way, "additional_headers": {"Cookie": shop.headers["cookie"]}, "max_size": None}
    with connect(f"ws://{shop.headers['host']}/echo", **how) as echo:
        echo.send(upload)
        assert echo.recv() == upload
        echo.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4321.*as asked"):
            echo.recv()


def test_a_preview_is_open_only_to_its_owner_on_its_own_host(open_task):
    ada = open_task(run=RUNS_SHOP)
    port = until(ada.listening)[0].port
    shop, eve = enter(ada, port), Visitor(ada.server, "eve")
    eve.task_id = ada.task_id

    assert entrance(eve, port).status_code == entrance(ada, port + 1).status_code == 404
    assert shop.get(shop.ticket_path).status_code == 403
    for change in (
        {"Cookie": f"tianshu={ada.cookie}"},
        {"Host": shop.headers["host"].replace(f"{port}-", f"{port + 1}-")},
        {"Origin": "http://other.localhost"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors"},
        {"Service-Worker": "script"},
    ):
        assert shop.get("/seen", headers=change).status_code == 403, change
    cookies = f"tianshu={ada.cookie}; {shop.headers['cookie']}; theme=dark"
    assert shop.get("/seen", headers={"Cookie": cookies}).json()["headers"]["cookie"] == "theme=dark"

    ada.http.post(f"/api/tasks/{ada.task_id}/close")
    until(lambda: "not open" in shop.get("/seen").text)


def test_signing_out_ends_the_websockets_of_a_preview_and_of_a_terminal(open_task):
    ada = open_task(run=RUNS_SHOP)
    shop, url = enter(ada, until(ada.listening)[0].port), urlsplit(ada.server.url)
    ticket = ada.browses(f"/api/tasks/{ada.task_id}/terminal").json()["ticket"]
    how = {
        "sock": socket.create_connection((url.hostname, url.port)),
        "additional_headers": {"Cookie": shop.headers["cookie"]},
    }
    with (
        connect(f"ws://{shop.headers['host']}/echo", **how) as echo,
        connect(f"ws://{url.netloc}/relay/terminal?ticket={ticket}", origin=ada.server.url, proxy=None) as terminal,
    ):
        until(lambda: ada.worker.status.terminals)

        ada.signs_out()

        for stream in (echo, terminal):
            with pytest.raises(ConnectionClosed):
                while True:
                    stream.recv(timeout=60)


async def test_a_preview_that_is_registered_in_the_terminal_shows_while_something_listens(open_task, page):
    ada, port = open_task(), free_port()
    await ada.opens(page, "terminal")
    await is_connected(page, "loopback")

    await run(page, f"tianshu preview {port} --name Old; tianshu preview {port} --name 商店; tianshu preview list")
    await shows(page, rf"^{port} +waiting +商店 +/$")
    await run(page, f"{SHOP} {port}")
    await page.get_by_role("tab", name="Preview").click()
    await expect(page.frame_locator("iframe").locator("h1")).to_have_text("Shop 商店")
    await expect(page.locator(".preview option")).to_have_text(["商店"])

    await page.get_by_role("tab", name="Terminal").click()
    await expect(page.get_by_role("textbox", name="Terminal")).to_be_focused()
    await page.keyboard.press("Control+c")
    await expect(page.locator(".preview .empty")).to_have_text(f"Nothing listens on port {port} at present.")
    await run(page, "tianshu preview remove 1; tianshu preview remove --all; tianshu preview list")
    await shows(page, "Port 1 has no preview")
    await shows(page, "^This task has no previews.$")


def test_a_preview_is_still_registered_after_the_worker_restarts(open_task):
    ada = open_task(run=f"test -e named || {{ tianshu preview --name Shop; touch named; }}; {SHOP} $TIANSHU_PORT")
    [before] = until(ada.listening)

    ada.worker.stop()
    ada.worker.start()

    until(lambda: ada.worker.status.previews)
    assert until(ada.listening) == [before]
    assert "Shop" in enter(ada, before.port).get("/").text


def test_the_agent_previews_its_own_server_from_the_sandbox_but_not_the_machines(open_task, model):
    require("bwrap")
    own = free_port()
    with socket.create_server(("127.0.0.1", 0)) as database:
        other = database.getsockname()[1]
        start = call("bash", command=f"{SHOP} {own}", background=True)
        register = call("bash", command=f"tianshu preview {own} && tianshu preview {other} && echo in $TIANSHU_SANDBOX")
        ada = open_task(replies=[start, register])
        assert "in 1" in model.requests[-1].last_tool_result

        assert [preview.port for preview in until(ada.listening)] == [own]
        assert "Shop" in enter(ada, own).get("/").text
        assert enter(ada, other).get("/").status_code == 502
        database.setblocking(False)
        with pytest.raises(BlockingIOError):
            database.accept()


@pytest.mark.parametrize("arguments", [(), ("3000",), ("list",), ("remove", "--all")])
def test_the_command_refuses_outside_a_task(tianshu, arguments):
    done = tianshu("preview", *arguments)
    assert done.returncode == 1
    assert "only inside a worker's task" in done.stderr


def test_an_app_cannot_set_our_cookies_or_reach_beyond_its_host():
    said = [
        ("set-cookie", "__Host-tianshu-preview=x; Secure; Path=/"),
        ("set-cookie", "id=1; Domain=example.com; SameSite=Lax; HttpOnly"),
        ("clear-site-data", '"cookies"'),
        ("content-security-policy", "frame-ancestors *; img-src 'self'"),
    ]
    assert headers.for_browser(said, "https://1-a.example.net", 1, "https://example.com")[:3] == [
        ("set-cookie", "id=1; HttpOnly; Secure; SameSite=None; Partitioned"),
        ("content-security-policy", "img-src 'self'"),
        ("content-security-policy", "frame-ancestors 'self' https://example.com"),
    ]


def test_a_public_server_has_previews_only_on_a_domain_that_its_operator_names():
    assert preview_domain(ServerSettings(public_url="https://example.com")) is None
    assert preview_domain(ServerSettings(public_url="https://example.com", preview_domain="p.example")) == "p.example"
