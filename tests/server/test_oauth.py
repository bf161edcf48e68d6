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
from tianshu_tui.server.tasks import workers
from tianshu_tui.server.tokens import DAY, HOUR, find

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
def ada(configure, request):
    configure(server={"publicUrl": f"{SITE}/"})
    on_postgres = getattr(request, "param", "") == "postgresql"
    browser = Browser(
        create_app(open_replica(request.getfixturevalue("postgres").new_database() if on_postgres else None))
    )
    browser.account = browser.database.transact(accounts.add, "ada")
    cookie = browser.joins(browser.account).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "Secure" in cookie and "HttpOnly" in cookie
    yield browser
    browser.database.engine.dispose()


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


@pytest.mark.parametrize("ada", ["sqlite", "postgresql"], indirect=True)
def test_a_renewal_whose_answer_is_lost_can_be_repeated_and_only_the_last_answer_works(ada):
    first = ada.redeems(ada.code())
    lost, second = ada.renews(first), ada.renews(first)
    assert ada.handle_for(lost["access_token"]) is None
    third = ada.renews(second)
    assert ada.handle_for(third["access_token"]) == "ada"

    assert ada.renews(lost)["error"] == "invalid_grant"  # Somebody did receive it, so the first token was copied.
    assert ada.handle_for(third["access_token"]) is None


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
    lost = poll(allowed)
    assert ada.handle_for(poll(allowed)["access_token"]) == "ada"
    assert ada.handle_for(lost["access_token"]) is None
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


def test_a_used_link_signs_in_only_who_knows_the_password_that_it_set(ada):
    link = f"/welcome?invitation={ada.database.transact(accounts.invite, ada.account)}"
    first, repeat, stranger = (Browser(ada.app) for _ in range(3))
    assert [it.submits(link, password="the chosen one").status_code for it in (first, repeat)] == [303, 303]
    assert [it.get(link).status_code for it in (first, repeat, stranger)] == [303, 303, 404]
    guesses = [stranger.submits(link, password=f"a stranger's {n}").status_code for n in range(10)]
    assert guesses == [404] * 9 + [429]


def test_only_a_password_that_replaces_another_ends_unused_worker_tokens(ada):
    bob = ada.database.transact(accounts.add, "bob")

    def survives_joining():
        token = ada.database.transact(workers.invite, bob.id)
        Browser(ada.app).joins(bob)
        return bool(ada.database.transact(find, "enrolment", token))

    assert [survives_joining(), survives_joining()] == [True, False]
    ada.database.transact(accounts.revoke, bob)
    assert survives_joining()


@pytest.mark.parametrize(
    ("added", "typed"),
    [("İpek", "ipek"), ("o'brien@example.com", "O\u2019Brien@example.com"), ("Jose\u0301", "JOSÉ"), ("हिंदी", "हिंदी")],
)
def test_a_name_is_accepted_as_people_write_it(ada, added, typed):
    ada.joins(ada.database.transact(accounts.add, added))
    assert ada.submits("/sign-in", name=typed, password=PASSWORD).status_code == 303


def test_an_address_that_only_looks_like_an_accounts_name_cannot_claim_it(ada):
    kim = ada.database.transact(accounts.add, "kim@example.com")
    for address in ("\N{KELVIN SIGN}im@example.com", "kİm@example.com"):
        assert ada.database.transact(accounts.find_or_claim, "stranger", address) is None
    assert ada.database.transact(accounts.find_or_claim, "kim", "Kim@example.com") == kim


def test_a_crash_is_a_page_for_a_person_and_json_for_a_program(ada):
    token, client = ada.redeems(ada.code())["access_token"], TestClient(ada.app, SITE, raise_server_exceptions=False)
    client.cookies = ada.cookies
    ada.database.transact(lambda db: db.exec_driver_sql("UPDATE accounts SET balance = 'damaged'"))
    assert '<a class="button primary" href="/credits"' in client.get("/credits").text
    answer = client.get("/api/cli/account", headers={"Authorization": f"Bearer {token}"})
    assert (answer.status_code, "Try again" in answer.json()["detail"]) == (500, True)


def test_guessing_passwords_and_flooding_are_cut_short(ada):
    tries = [ada.submits("/sign-in", name="ada", password=f"guess {n}").status_code for n in range(11)]
    assert tries == [400] * 10 + [429]
    token = ada.redeems(ada.code())["access_token"]
    assert any(ada.get("/api/cli/account").status_code == 429 for _ in range(ANONYMOUS_PER_MINUTE))
    assert ada.handle_for(token) == "ada"
