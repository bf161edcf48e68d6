"""Real Chromium, which can reach only this machine. Import the `page` fixture."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.programs import require
from tianshu_tui.server import tokens

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    # Not even the identity provider's web fonts are looked up.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, "
    "EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2, EXCLUDE *.localhost",
]

expect.set_options(timeout=60_000)


async def sign_in(page, owner):
    def issue(db):
        return tokens.issue(db, "browser", tokens.find(db, "access", owner.token).account_id, 600)

    cookie = {"name": "tianshu", "value": owner.server.database.transact(issue), "url": owner.server.url}
    await page.context.add_cookies([cookie])


@pytest.fixture
async def page(request):
    """Its scripts must raise no error."""
    is_full = request.node.get_closest_marker("full_browser")
    program = (not is_full and shutil.which("chromium-headless-shell")) or require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        context = await browser.new_context(permissions=["clipboard-read", "clipboard-write"], ignore_https_errors=True)
        page, errors = await context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
        assert not errors
