"""Signing in as people do: the real command, and real Chromium."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.async_api import expect
from sqlalchemy import select

from tests.conftest import TIANSHU
from tests.support.nginx import tls_proxy
from tests.support.programs import IN_CI
from tests.support.server import free_port
from tests.support.waiting import until
from tests.support.workers import Owner
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Usage
from tianshu_tui.providers.tokens import Tokens
from tianshu_tui.server import accounts, ledger, schema, tokens

TOOLS = Path(__file__).parents[2] / ".ci/tools"
NODE = shutil.which("node")
PASSWORD = "correct horse 天枢"


@pytest.fixture
def spawn(project):
    """Starts a program, and waits for the output that matches."""
    processes = []

    def start(*command, until):
        process = subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        processes.append(process)
        output = ""
        while not (match := re.search(until, output)):
            output += (line := process.stdout.readline())
            assert line, output
        return process, match

    yield start
    for process in processes:
        process.kill()
        process.wait()


async def press(page, button):
    await page.get_by_role("button", name=button, exact=True).click()


async def test_a_new_user_sets_a_password_signs_terminals_in_and_reads_their_usage(serve, page, spawn, tianshu, home):
    server = serve()
    added = tianshu("admin", "--database", server.database_url, "add-user", "ada").stdout
    link = server.url + re.search(r"/welcome\S+", added)[0]
    ada = server.database.transact(accounts.named, "ada")
    server.database.transact(ledger.credit, ada.id, ledger.to_nanodollars(25))
    server.database.transact(ledger.charge, ada.id, "r1", "<b>coder</b>", Usage(12_000, 9_000, 0, 300, 0.25))

    await page.goto(link)
    await page.get_by_label("Password").fill(PASSWORD)
    await press(page, "Save")
    await expect(page.locator("aside")).to_contain_text(f"tianshu login --url {server.url}")
    await page.get_by_role("link", name="Credits").click()
    await expect(page.locator(".balance")).to_have_text("$24.75")
    await expect(page.get_by_role("row").nth(1)).to_have_text("<b>coder</b> 1 12,000 9,000 0 300 $0.25")
    await press(page, "Sign out")
    await expect(page.get_by_role("heading")).to_have_text("Signed out")
    await page.goto(link)
    await expect(page.locator("main")).to_contain_text("has been used")

    login, address = spawn(TIANSHU, "login", "--url", f"{server.url}/", until=r"http\S+")
    await page.goto(address[0])
    await page.get_by_label("Name").fill(" Ada")
    await page.get_by_label("Password").fill(PASSWORD)
    await press(page, "Sign in")
    await press(page, "Allow")
    await expect(page.locator("body")).to_have_text("You can go back to Tianshu.")
    assert f"Signed in to {server.url} as ada, with $24.75." in login.communicate()[0]

    file = home / ".tianshu/credentials.json"
    stored = json.loads(json.loads(file.read_text())["secrets"][server.url])
    assert file.stat().st_mode & 0o777 == 0o600
    status = f"Server:  {server.url}\nTokens:  in {file}\nRenews:  yes\nHandle:  ada\nBalance: $24.75\n"
    assert tianshu("status").stdout == status
    kept = b"".join(path.read_bytes() for path in server.home.iterdir())
    assert b"$argon2id$" in kept
    assert not [s for s in (PASSWORD, stored["access"], stored["refresh"], link.split("=")[1]) if s.encode() in kept]

    assert tianshu("logout").returncode == 0
    assert stored["access"] not in file.read_text()
    assert server.client(stored["access"]).get("/api/cli/account").status_code == 401

    login, shown = spawn(TIANSHU, "login", "--device", "--url", server.url, until=r"(http\S+)\s.* code (\S+)")
    await page.goto(shown[1])
    await page.get_by_label("Code").fill(shown[2].lower().replace("-", " "))
    await press(page, "Allow")
    assert "as ada" in login.communicate()[0]


async def test_a_team_signs_in_with_its_own_identity_provider(serve, page, spawn, monkeypatch):
    if not (NODE and (TOOLS / "node_modules/oidc-provider").exists()):
        (pytest.fail if IN_CI else pytest.skip)("oidc-provider is not installed; run .ci/install-tools")
    port, secret = free_port(), "the-client-secret"
    monkeypatch.setenv("OIDC_SECRET", secret)
    oidc = {"issuer": f"http://127.0.0.1:{port}/", "clientId": "tianshu", "clientSecretEnv": "OIDC_SECRET"}
    server = serve(server={"oidc": oidc})
    server.add_user("ada@example.com", 40)
    assert "identity provider failed" in server.client().get("/sign-in").text
    script = Path(__file__).with_name("oidc-provider.mjs")
    spawn(NODE, script, TOOLS, str(port), f"{server.url}/oidc/callback", secret, until="listening")

    async def arrives(address, name):
        await page.context.clear_cookies()
        await page.goto(address)
        await identifies(page, name)

    async def identifies(page, name):
        await page.locator("[name=login]").fill(name)
        await page.locator("[name=password]").fill("anything")
        await press(page, "Sign-in")
        await press(page, "Continue")

    await arrives(f"{server.url}/credits", "unverified:ada@example.com")
    await expect(page.locator("main")).to_contain_text("has no account here")
    await page.get_by_role("link", name="Sign in as someone else").click()
    await page.get_by_role("link", name="Cancel").click()
    await expect(page.locator("main")).to_contain_text("refused it (access_denied). Try again")

    login, address = spawn(TIANSHU, "login", "--url", server.url, until=r"http\S+")
    await arrives(address[0], "ada@example.com")
    await press(page, "Allow")
    assert "as ada@example.com, with $40.00." in login.communicate()[0]

    invitation = server.database.transact(accounts.invite, server.database.transact(accounts.add, "bob"))
    await page.goto(link := f"{server.url}/welcome?invitation={invitation}")
    await expect(page.locator("main")).to_contain_text("It is for bob, and you are ada@example.com")
    await arrives(link, "unverified:robert")
    await expect(page.locator("header")).to_contain_text("bob")

    # A known user follows her own link. It is then used, for a stranger who has it open already and for a later one.
    owner = Owner(server, server.database.transact(tokens.issue, "access", 1, None))
    owner.enrols()
    invitation = server.database.transact(accounts.invite, server.database.transact(accounts.named, "ada@example.com"))
    stranger = await page.context.browser.new_page()
    await stranger.goto(link := f"{server.url}/welcome?invitation={invitation}")
    await arrives(link, "ada@example.com")
    await expect(page.locator("header")).to_contain_text("ada@example.com")
    await identifies(stranger, "unverified:mallory")
    await expect(stranger.get_by_role("heading")).to_contain_text("has been used")
    await stranger.goto(link)
    await expect(stranger.get_by_role("heading")).to_contain_text("has been used")
    await page.goto(link)
    await expect(page.locator("header")).to_contain_text("ada@example.com")
    assert len(owner.http.get("/api/workers").json()) == 1

    server.database.transact(accounts.revoke, server.database.transact(accounts.named, "ada@example.com"))
    await arrives(f"{server.url}/credits", "ada@example.com")
    await expect(page.locator("main")).to_contain_text("has no account here")

    stranger = server.client()
    assert stranger.get("/oidc/callback?code=stolen&state=theirs").status_code == 400
    assert stranger.post("/sign-in", data={"name": "bob"}, headers={"Origin": server.url}).status_code == 403
    assert secret not in server.log.read_text()


async def joins(page, server, name, url=None):
    invitation = server.database.transact(accounts.invite, server.database.transact(accounts.add, name))
    await page.goto(f"{url or server.url}/welcome?invitation={invitation}")
    await page.get_by_label("Password").fill(PASSWORD)
    await press_twice(page, "Save")
    await expect(page.get_by_role("heading", name="Tasks")).to_be_visible()


async def press_twice(page, button):
    """A double click on a slow line: the server acts on both requests, and the browser sees only the second answer."""
    await page.get_by_role("button", name=button, exact=True).evaluate(
        """async (button) => {
            const { form } = button, frame = Object.assign(document.createElement("iframe"), { name: "unseen" });
            document.body.append(frame);
            const loaded = new Promise((resume) => frame.addEventListener("load", resume));
            form.target = "unseen";
            button.click();
            await loaded;
            form.target = "";
            setTimeout(() => button.click());
        }"""
    )


async def test_a_consent_is_for_the_user_whom_its_page_names_and_a_repeat_shows_the_success(serve, page, spawn):
    server, other_tab = serve(), await page.context.new_page()
    await joins(page, server, "ada")
    login, address = spawn(TIANSHU, "login", "--url", server.url, until=r"http\S+")
    await page.goto(address[0])
    await joins(other_tab, server, "bob")
    await press(page, "Allow")
    await expect(page.get_by_role("heading")).to_have_text("Nothing was allowed")
    assert login.poll() is None
    await page.get_by_role("link", name="Decide as bob").click()
    await other_tab.goto(address[0])
    await press(other_tab, "Allow")
    assert "as bob" in login.communicate()[0]
    await press(page, "Allow")
    await expect(page.get_by_role("heading")).to_have_text("The terminal is signed in")
    await other_tab.go_back()
    await expect(other_tab.get_by_role("heading")).to_have_text("The terminal is signed in")

    login, shown = spawn(TIANSHU, "login", "--device", "--url", server.url, until=r"(http\S+)\s.* code (\S+)")
    await page.goto(shown[1])
    await joins(other_tab, server, "eve")
    await page.get_by_label("Code").fill(shown[2])
    await press(page, "Allow")
    await page.get_by_role("link", name="Decide as eve").click()
    await page.get_by_label("Code").fill(shown[2])
    await press_twice(page, "Allow")
    await expect(page.get_by_role("heading")).to_have_text("The terminal is signed in")
    assert "as eve" in login.communicate()[0]


async def test_behind_a_tls_proxy_a_sign_in_outlasts_a_restart_and_replaces_the_last(
    serve, page, spawn, tianshu, tmp_path, home, monkeypatch
):
    port, outer = free_port(), free_port()
    url, credentials = f"https://127.0.0.1:{outer}", Credentials(home / ".tianshu")
    server = serve(port=port, server={"publicUrl": url})
    with tls_proxy(tmp_path / "nginx", outer, port) as certificate:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert server.url
        await joins(page, server, "ada", url)
        login, address = spawn(TIANSHU, "login", "--url", url, until=r"http\S+")
        await page.goto(address[0])
        await press(page, "Allow")
        assert "as ada" in login.communicate()[0]
        first = Tokens.stored(url, credentials)

        login, shown = spawn(TIANSHU, "login", "--device", until=r"(http\S+)\s.* code (\S+)")
        server.kill()
        until(lambda: "POST /oauth/token" in (tmp_path / "nginx/error.log").read_text(), "a poll that fails")
        server = serve(port=port, server={"publicUrl": url})
        assert server.client(first.access).get("/api/cli/account").status_code == 200
        await page.goto(shown[1])
        await page.get_by_label("Code").fill(shown[2])
        await press(page, "Allow")
        assert "as ada" in login.communicate()[0]

        assert tianshu("logout").returncode == 0
        kinds = server.database.transact(lambda db: set(db.scalars(select(schema.tokens.c.kind))))
        assert kinds == {"browser", "invitation"}


async def test_on_a_phone_each_error_has_a_way_on_and_the_credits_add_up(model, serve, page, tianshu):
    price = {"input": 3, "cached": 0.3, "written": 3.75, "output": 15}
    endpoint = {"baseUrl": model.url, "models": [{"id": "coder", "price": price}]}
    server = serve(provider={"default": "team", "providers": {"team": endpoint}})
    await page.set_viewport_size({"width": 390, "height": 800})
    await joins(page, server, "ada")
    ada = server.database.transact(accounts.named, "ada")
    Owner(server, server.database.transact(tokens.issue, "access", ada.id, None)).enrols()
    await expect(page.get_by_label("Workers")).to_contain_text("never connected")

    for number, usage in enumerate([Usage(1001, 1, 1000, 0, 0.0037503), Usage(1, 1, 0, 0, 0.0000003, True)]):
        server.database.transact(ledger.charge, ada.id, str(number), "team/coder", usage)
    await page.goto(f"{server.url}/credits")
    await expect(page.locator("#usage tbody")).to_have_text("team/coder 1 estimated 2 1,002 2 1,000 0 $0.0037506")
    await expect(page.locator("#prices tbody")).to_have_text("team/coder $3 $0.3 $3.75 $15")
    await expect(page.locator("#entries [data-label=Amount]")).to_have_text(["-$0.0000003", "-$0.0037503"])
    assert await page.evaluate("document.documentElement.scrollWidth") == 390

    for path in (
        "/credit",
        "/sign-out",
        "/static/none.css",
        "/api/cli/account",
        "/oauth/authorize?x",
        "/tasks/a/previews/b",
    ):
        assert (await page.goto(server.url + path)).status >= 400
        await page.get_by_role("link", name="Go to your tasks").click()
        await expect(page.get_by_role("heading", name="Tasks")).to_be_visible()

    invited = tianshu("admin", "--database", server.database_url, "invite", "ada").stdout
    assert "removes their workers (box)" in invited
    await page.goto(server.url + re.search(r"/welcome\S+", invited)[0])
    await expect(page.locator("main")).to_contain_text("removes your workers (box)")

    await page.goto(server.url)
    await press(page, "Sign out")
    await page.get_by_role("link", name="Sign in").click()
    await page.get_by_label("Name").fill("nobody")
    for _ in range(11):
        await page.get_by_label("Password").fill("a guess")
        async with page.expect_navigation():
            await press(page, "Sign in")
    await expect(page.get_by_role("alert")).to_have_text(re.compile(r"Too many tries\. Try again in \d+ s\."))
    await expect(page.get_by_label("Name")).to_have_value("nobody")
