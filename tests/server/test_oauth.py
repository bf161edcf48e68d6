"""The rules of a sign-in, on the real app and database behind a TLS proxy's address."""

import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from fastapi.testclient import TestClient

from tianshu_tui.cli.serve import open_replica
from tianshu_tui.remote.login import DEVICE_GRANT
from tianshu_tui.server import accounts, ledger
from tianshu_tui.server.app import create_app
from tianshu_tui.server.guard import ANONYMOUS_PER_MINUTE
from tianshu_tui.server.tokens import DAY, HOUR

SITE = "https://team.example"
PASSWORD = "crème brûlée for two"
VERIFIER = "v" * 43
CALLBACK = "http://127.0.0.1:1455/auth/callback"


class Browser(TestClient):
    """It calls the app in this process, and follows no redirect."""

    def __init__(self, app):
        super().__init__(app, SITE, follow_redirects=False)
        self.database = app.state.replica.database

    def submits(self, path, **form):
        return self.post(path, data=form, headers={"Origin": SITE})

    def joins(self, account, password=PASSWORD):
        link = f"/welcome?invitation={self.database.transact(accounts.invite, account)}"
        return self.submits(link, password=password)

    def allows(self, allowed=True, **changes):
        pkce = {"code_challenge": create_s256_code_challenge(VERIFIER), "code_challenge_method": "S256"}
        query = {"response_type": "code", "client_id": "tianshu-cli", "redirect_uri": CALLBACK, "state": "s", **pkce}
        return self.submits(f"/oauth/authorize?{urlencode(query | changes)}", allowed=allowed)

    def code(self):
        return dict(parse_qsl(urlsplit(self.allows().headers["Location"]).query))["code"]

    def trades(self, grant_type, **form):
        return self.post("/oauth/token", data={"grant_type": grant_type, "client_id": "tianshu-cli", **form}).json()

    def redeems(self, code, verifier=VERIFIER):
        return self.trades("authorization_code", code=code, code_verifier=verifier, redirect_uri=CALLBACK)

    def renews(self, tokens):
        return self.trades("refresh_token", refresh_token=tokens["refresh_token"])

    def handle_for(self, token):
        return self.get("/api/cli/account", headers={"Authorization": f"Bearer {token}"}).json().get("handle")


@pytest.fixture
def ada(configure):
    configure(server={"publicUrl": f"{SITE}/"})
    browser = Browser(create_app(open_replica(None)))
    browser.account = browser.database.transact(accounts.add, "ada")
    cookie = browser.joins(browser.account).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie and "HttpOnly" in cookie
    return browser


def test_a_code_needs_its_verifier_and_a_second_use_ends_the_sign_in(ada):
    code = ada.code()
    assert ada.redeems(code, "w" * 43)["error"] == "invalid_grant"
    assert ada.handle_for(code) is None
    tokens = ada.redeems(code)
    assert ada.handle_for(tokens["access_token"]) == "ada"
    assert ada.handle_for(tokens["refresh_token"]) is None

    assert ada.redeems(code)["error"] == "invalid_grant"
    assert ada.handle_for(tokens["access_token"]) is None


def test_a_copied_refresh_token_ends_its_own_sign_in_and_no_other(ada):
    first, other = ada.redeems(ada.code()), ada.redeems(ada.code())
    second = ada.renews(first)
    assert ada.handle_for(second["access_token"]) == "ada"

    assert ada.renews(first)["error"] == ada.renews(second)["error"] == "invalid_grant"
    assert ada.handle_for(second["access_token"]) is None
    assert ada.handle_for(other["access_token"]) == "ada"


def test_a_token_lasts_an_hour_and_a_sign_in_thirty_days(ada, monkeypatch):
    tokens, now = ada.redeems(ada.code()), time.time()
    monkeypatch.setattr(time, "time", lambda: now + HOUR + 1)
    assert ada.handle_for(tokens["access_token"]) is None
    monkeypatch.setattr(time, "time", lambda: now + 29 * DAY)
    assert ada.handle_for((tokens := ada.renews(tokens))["access_token"]) == "ada"
    monkeypatch.setattr(time, "time", lambda: now + 31 * DAY)
    assert ada.renews(tokens)["error"] == "invalid_grant"


def test_a_code_goes_only_to_loopback_with_pkce_and_consent(ada):
    elsewhere = ("https://page.example/auth/callback", "http://127.0.0.1:1@page.example/auth/callback", "")
    slips = [*({"redirect_uri": it} for it in elsewhere), {"code_challenge": ""}, {"code_challenge_method": "plain"}]
    for changes in (*slips, {"client_id": "other"}, {"response_type": "token"}):
        assert ada.allows(**changes).status_code == 400, changes
    assert ada.allows(False).headers["Location"].startswith(f"{CALLBACK}?error=access_denied")


def test_a_device_waits_until_its_code_is_allowed_or_refused(ada):
    allowed, refused = (ada.post("/oauth/device", data={"client_id": "tianshu-cli"}).json() for _ in range(2))

    def poll(device):
        return ada.trades(DEVICE_GRANT, device_code=device["device_code"])

    assert poll(allowed)["error"] == "authorization_pending"
    ada.submits("/device", code=refused["user_code"], allowed=False)
    assert ada.submits("/device", code=refused["user_code"], allowed=True).status_code == 400
    ada.submits("/device", code=allowed["user_code"], allowed=True)
    assert poll(refused)["error"] == "access_denied"
    assert ada.handle_for(poll(allowed)["access_token"]) == "ada"
    assert poll(allowed)["error"] == "invalid_grant"
    assert [ada.submits("/device", code="BBBB-BBBB", allowed=True).status_code for _ in range(8)][-2:] == [400, 429]


def test_pages_take_no_forged_form_show_no_markup_and_lead_nowhere_else(ada):
    for headers in ({}, {"Origin": "https://page.example"}, {"Origin": "null"}):
        for path in ("/oauth/authorize", "/device", "/sign-in", "/sign-out", "/welcome"):
            assert ada.post(path, data={"allowed": True}, headers=headers).status_code == 403
    wrong = ada.submits("/sign-in", name='"><script>', password="x")
    assert "is wrong" in wrong.text and "<script>" not in wrong.text
    assert "frame-ancestors 'none'" in wrong.headers["Content-Security-Policy"]
    for then in ("//page.example", "@page.example", "/\\page.example"):
        onward = ada.submits(f"/sign-in?{urlencode({'then': then})}", name="ada", password=PASSWORD)
        assert onward.headers["Location"].startswith(f"{SITE}/")


def test_each_user_sees_only_their_own_credits(ada):
    ada.database.transact(ledger.credit, ada.account.id, ledger.to_nanodollars(77))
    bob = Browser(ada.app)
    assert bob.get("/credits").headers["Location"] == "/sign-in?then=%2Fcredits"
    bob.joins(ada.database.transact(accounts.add, "bob"))
    assert "$77.00" in ada.get("/credits").text
    assert "$77" not in bob.get("/credits").text


def test_a_new_password_signs_out_whoever_had_the_old_one(ada):
    tokens, owner = ada.redeems(ada.code()), Browser(ada.app)
    assert "too short" in owner.joins(ada.account, "short").text
    owner.joins(ada.account, "un café tout neuf")

    assert ada.handle_for(tokens["access_token"]) is None
    assert ada.get("/credits").status_code == 303
    assert ada.submits("/sign-in", name="ada", password=PASSWORD).status_code == 400
    assert ada.submits("/sign-in", name="ada", password="un cafe\u0301 tout neuf").status_code == 303


def test_guessing_passwords_and_flooding_are_cut_short(ada):
    tries = [ada.submits("/sign-in", name="ada", password=f"guess {n}").status_code for n in range(11)]
    assert tries == [400] * 10 + [429]
    token = ada.redeems(ada.code())["access_token"]
    assert any(ada.get("/api/cli/account").status_code == 429 for _ in range(ANONYMOUS_PER_MINUTE))
    assert ada.handle_for(token) == "ada"
