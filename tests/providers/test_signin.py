"""The ChatGPT sign-in, against an OAuth server that each test starts on loopback."""

import asyncio
import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import urlopen

import pytest
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey
from msgspec.structs import replace

from tests.support.model import fail, say
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.providers import signin
from tianshu_tui.providers.keys import has_key

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in range(2))


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.authorizations, self.issued, self.refresh_token = [], 0, None
        self.key, self.claims, self.answer = KEY, {}, {}
        self.before_answering = lambda: None

    def authorize(self, address):
        """What the user does in the browser. Returns where it is sent next."""
        assert address.startswith(f"{self.url}/api/accounts/authorize?")
        self.authorizations.append(query := dict(parse_qsl(urlsplit(address).query)))
        new = {"client_id": "oaiapp_1"} if query["client_id"] == "dynamic_agent_client" else {}
        return f"{query['redirect_uri']}?{urlencode({'code': 'the-code', 'state': query['state'], **new})}"

    def grant(self, form):
        asked = self.authorizations[-1]
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] == self.refresh_token
        else:
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            expected = ("the-code", asked["code_challenge"], asked["redirect_uri"])
            valid = (form["code"], challenge.rstrip("="), form["redirect_uri"]) == expected
        if not (valid and form["client_id"] == "oaiapp_1" and form["resource"] == asked["resource"]):
            return 400, {"error": "invalid_grant"}
        self.issued += 1
        self.refresh_token = f"refresh-{self.issued}"
        self.before_answering()
        claims = {"iss": self.url, "aud": ["oaiapp_1"], "nonce": asked["nonce"], "exp": int(time.time()) + 600}
        tokens = {"access_token": f"access-{self.issued}", "refresh_token": self.refresh_token}
        identity = jwt.encode({"alg": "RS256", "kid": "one"}, claims | self.claims, self.key)
        return 200, {**tokens, "id_token": identity, "expires_in": 3600, "scope": asked["scope"], **self.answer}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        metadata = {"jwks_uri": f"{self.server.url}/keys"}
        self._send(200, KeySet([KEY]).as_dict(private=False) if self.path == "/keys" else metadata)

    def do_POST(self):
        assert self.headers["Content-Type"] == "application/x-www-form-urlencoded"
        self._send(*self.server.grant(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))))

    def _send(self, status, answer):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


class Person:
    """Answers each question with the next of `pastes`, a function of where the browser ended up."""

    def __init__(self, issuer, *pastes):
        self.issuer, self.pastes, self.told = issuer, list(pastes), []

    async def ask(self, question, choices=(), **how):
        if not self.pastes:
            await asyncio.Event().wait()
        return self.pastes.pop(0)(self.issuer.authorize(self.told[0].split()[-1]))


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr("tianshu_tui.providers.oauth_callback.DEFAULT_PORT", 0)
    monkeypatch.setenv("SSH_CONNECTION", "yes")
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def codex(resolve, issuer):
    endpoint = resolve("codex", apiKeyEnv=None).endpoint
    return replace(endpoint, oauth=endpoint.oauth | {"issuer": issuer.url}).models[0]


@pytest.fixture
def signs_in(codex, issuer, credentials):
    async def sign_in(*pastes):
        person = Person(issuer, *pastes)
        await signin.sign_in(codex.endpoint, credentials, person, person.told.append)
        return person

    return sign_in


def bearers(model):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in model.requests]


def _visit(address):
    threading.Thread(target=lambda: urlopen(address).close()).start()


async def test_the_browser_completes_the_sign_in_and_the_plan_answers(
    model, codex, issuer, signs_in, talk_to, monkeypatch
):
    monkeypatch.setattr(signin, "open_browser", lambda address: _visit(issuer.authorize(address)))
    model.will(say("Hello."))

    await signs_in()
    await talk_to(codex).asks()

    assert bearers(model) == ["access-1"] and issuer.authorizations[0]["redirect_uri"].startswith("http://127.0.0.1:")
    assert model.requests[0].messages[0]["type"] == "additional_tools"
    assert not {"tools", "max_output_tokens", "instructions"} & set(model.requests[0].body)


async def test_over_ssh_the_address_is_pasted_and_a_wrong_one_is_asked_for_again(codex, signs_in, credentials):
    person = await signs_in(lambda address: address.replace("state=", "state=x"), lambda a: f" {a[:40]}\n{a[40:]} ")

    assert "not this sign-in's address" in person.told[-1] and has_key(codex.endpoint, credentials)


async def test_the_browser_is_served_while_a_plain_terminal_waits_for_enter(codex, signs_in, credentials):
    await signs_in(lambda address: urlopen(address, timeout=60).close())

    assert has_key(codex.endpoint, credentials)


async def test_a_later_sign_in_uses_the_client_that_was_issued(issuer, signs_in):
    await signs_in(str)
    await signs_in(str)

    first, second = issuer.authorizations
    assert (first["agent_name_hint"], second["client_id"]) == (
        "Tianshu",
        "oaiapp_1",
    ) and "agent_name_hint" not in second
    assert first["ext_agent_host_id"] == second["ext_agent_host_id"]


@pytest.mark.parametrize(
    ("flaw", "paste", "message"),
    [
        ({"key": OTHER_KEY}, str, "ID token"),
        ({"claims": {"nonce": "stale"}}, str, "ID token"),
        ({"claims": {"aud": "another"}}, str, "ID token"),
        ({"claims": {"iss": "http://127.0.0.1:1"}}, str, "ID token"),
        ({"claims": {"exp": 1}}, str, "ID token"),
        ({"answer": {"scope": "openid"}}, str, "Plus or Pro"),
        ({}, lambda address: address.replace("the-code", "old"), "invalid_grant"),
        ({}, lambda address: address.replace("code=the-code", "error=access_denied"), "access_denied"),
        ({}, lambda address: None, "cancelled"),
    ],
)
async def test_a_sign_in_that_fails_says_why_and_saves_nothing(issuer, signs_in, credentials, flaw, paste, message):
    vars(issuer).update(flaw)

    with pytest.raises(TianshuError, match=message):
        await signs_in(paste)

    assert not credentials.has("codex")


async def test_instances_that_find_the_token_expired_renew_it_once(model, codex, issuer, signs_in, talk_to):
    issuer.answer = {"expires_in": 1}
    await signs_in(str)
    issuer.answer = {}
    model.otherwise = say("Hello.")

    await asyncio.gather(*(talk_to(codex).asks() for _ in range(4)))

    assert bearers(model) == ["access-2"] * 4


async def test_an_interrupt_during_a_renewal_does_not_lose_the_new_token(model, codex, issuer, signs_in, talk_to):
    issuer.answer = {"expires_in": 1}
    await signs_in(str)
    rotated, interrupted = threading.Event(), threading.Event()
    issuer.answer, issuer.before_answering = {}, lambda: (rotated.set(), interrupted.wait(60))
    model.otherwise = say("Hello.")

    asking = asyncio.create_task(talk_to(codex).asks())
    await asyncio.to_thread(rotated.wait, 60)
    asking.cancel()
    await asyncio.wait([asking])
    interrupted.set()
    await talk_to(codex).asks()

    assert bearers(model) == ["access-2"]


async def test_a_refused_token_is_renewed_and_a_revoked_sign_in_is_reported(model, codex, issuer, signs_in, talk_to):
    await signs_in(str)
    model.will(fail(401, "Token expired"), say("Hello."), fail(401, "Token revoked"))
    talk = talk_to(codex)

    await talk.asks()
    issuer.refresh_token = None
    failure = await talk.fails()

    assert bearers(model) == ["access-1", "access-2", "access-2"]
    assert failure.fault == "auth" and "tianshu config setup codex" in str(failure)
