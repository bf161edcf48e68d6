"""Signing in as people do: the real command, and real Chromium."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.conftest import TIANSHU
from tests.support.programs import IN_CI
from tests.support.server import free_port
from tianshu_tui.protocol.entries import Usage
from tianshu_tui.server import accounts, ledger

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
    await expect(page.get_by_role("row").nth(1)).to_have_text(re.compile(r"<b>coder</b>\s+1\s+12,000\s+9,000\s+300"))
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
        await page.locator("[name=login]").fill(name)
        await page.locator("[name=password]").fill("anything")
        await press(page, "Sign-in")
        await press(page, "Continue")

    await arrives(f"{server.url}/credits", "unverified:ada@example.com")
    await expect(page.locator("main")).to_contain_text("has no account here")

    login, address = spawn(TIANSHU, "login", "--url", server.url, until=r"http\S+")
    await arrives(address[0], "ada@example.com")
    await press(page, "Allow")
    assert "as ada@example.com, with $40.00." in login.communicate()[0]

    invitation = server.database.transact(accounts.invite, server.database.transact(accounts.add, "bob"))
    await page.goto(link := f"{server.url}/welcome?invitation={invitation}")
    await expect(page.locator("header")).to_contain_text("ada@example.com")
    await arrives(link, "unverified:robert")
    await expect(page.locator("header")).to_contain_text("bob")

    server.database.transact(accounts.revoke, server.database.transact(accounts.named, "ada@example.com"))
    await arrives(f"{server.url}/credits", "ada@example.com")
    await expect(page.locator("main")).to_contain_text("has no account here")

    stranger = server.client()
    assert stranger.get("/oidc/callback?code=stolen&state=theirs").status_code == 400
    assert stranger.post("/sign-in", data={"name": "bob"}, headers={"Origin": server.url}).status_code == 403
    assert secret not in server.log.read_text()
