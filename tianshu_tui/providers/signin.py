"""Sign in with ChatGPT: an authorization code with PKCE, brought back by the browser or pasted by the user."""

import asyncio
import base64
import hashlib
import os
import secrets
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import aclosing, closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import editing_json
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.seams import Asker
from tianshu_tui.protocol.text import inert
from tianshu_tui.providers.catalog import Endpoint
from tianshu_tui.providers.faults import Failure, key_advice
from tianshu_tui.providers.link import Link
from tianshu_tui.providers.tokens import Tokens, issuer_link, request_tokens

USUAL_PORT = 1455
NEW_CLIENT = "dynamic_agent_client"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
CLOCK_SKEW_SECONDS = 300


async def sign_in(endpoint: Endpoint, credentials: Credentials, asker: Asker, tell: Callable[[str], None]) -> str:
    """Stores the tokens and returns the access token, for `probe`. Raises `TianshuError`, also if the user gives up.

    The question that it asks is cancelled when the browser comes back by itself.
    """
    host_id, client_id = await asyncio.to_thread(_registration, endpoint, credentials)
    verifier, nonce = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
    with closing(_Callback()) as callback:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        query = {
            "response_type": "code",
            "client_id": client_id or NEW_CLIENT,
            "redirect_uri": callback.address,
            "scope": SCOPES,
            "state": callback.state,
            "nonce": nonce,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "resource": endpoint.oauth["resource"],
            "ext_agent_host_id": host_id,
            **({} if client_id else {"agent_name_hint": "Tianshu"}),
        }
        address = f"{endpoint.oauth['issuer']}{endpoint.oauth['authorize']}?{urlencode(query)}"
        tell(f"Sign in with ChatGPT in your browser, at this address:\n{address}")
        open_browser(address)
        answer = await callback.wait(asker, tell)
    client_id = answer.get("client_id") or client_id
    if "code" not in answer or not client_id:
        # The saved client may belong to another account, or have been disconnected.
        await asyncio.to_thread(_registration, endpoint, credentials, "")
        why = inert(answer.get("error_description") or answer.get("error") or "no client was registered")[:300]
        raise TianshuError(f"The sign-in was refused: {why}. {key_advice(endpoint)}")
    await asyncio.to_thread(_registration, endpoint, credentials, client_id)
    form = {"code": answer["code"], "code_verifier": verifier, "redirect_uri": callback.address}
    tokens = await _exchange(endpoint, client_id, nonce, form)
    await asyncio.to_thread(tokens.save, endpoint.name, credentials)
    return tokens.access


def _registration(endpoint: Endpoint, credentials: Credentials, new_client_id: str | None = None) -> tuple[str, str]:
    """This installation's id, and the client id that the provider issued to it, if any."""
    with editing_json(credentials.file.with_name("sign-in.json")) as saved:
        saved.setdefault("version", 1)
        saved.setdefault("host_id", uuid.uuid4().urn)
        clients = saved.setdefault("clients", {})
        if new_client_id is not None:
            clients[endpoint.name] = new_client_id
    return saved["host_id"], clients.get(endpoint.name, "")


def open_browser(address: str) -> None:
    # Without a desktop, `webbrowser` would start a text browser on top of the app.
    desktop = sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if desktop and not os.environ.get("SSH_CONNECTION"):
        # In a process of its own, since `webbrowser` runs what it finds on PATH.
        command, quiet = [sys.executable, "-I", "-m", "webbrowser", "--", address], subprocess.DEVNULL
        opener = subprocess.Popen(command, env=trusted_environment(), stdin=quiet, stdout=quiet, stderr=quiet)
        threading.Thread(target=opener.wait, daemon=True).start()


async def _exchange(endpoint: Endpoint, client_id: str, nonce: str, form: dict[str, str]) -> Tokens:
    async with aclosing(issuer_link(endpoint)) as link:
        try:
            answer = await request_tokens(link, endpoint, grant_type="authorization_code", client_id=client_id, **form)
            tokens = Tokens.granted(client_id, answer)
            await _check_identity(link, endpoint, answer, client_id, nonce)
        except Failure as failure:
            failure.advice = key_advice(endpoint)
            raise failure.error(endpoint, form.values()) from None
    if PLAN_SCOPE not in str(answer.get("scope", SCOPES)).split():
        raise TianshuError(
            "This account did not share its plan with Tianshu. Sign in with a Plus or Pro account and allow it, "
            "or use an API key with `tianshu config setup openai`."
        )
    return tokens


async def _check_identity(link: Link, endpoint: Endpoint, answer: Json, client_id: str, nonce: str) -> None:
    issuer = endpoint.oauth["issuer"]
    try:
        metadata = await link.fetch(f"{issuer}/.well-known/openid-configuration")
        keys: Any = await link.fetch(metadata["jwks_uri"])
        token = jwt.decode(answer["id_token"], KeySet.import_key_set(keys), algorithms=["RS256"])
        jwt.JWTClaimsRegistry(
            leeway=CLOCK_SKEW_SECONDS,
            iss={"essential": True, "values": [issuer, f"{issuer}/"]},
            aud={"essential": True, "value": client_id},
            nonce={"essential": True, "value": nonce},
            exp={"essential": True},
        ).validate(token.claims)
    except (JoseError, KeyError, ValueError, TypeError) as error:
        raise TianshuError(
            f"The sign-in's ID token did not pass its check ({inert(str(error))[:200]}), so nothing was saved. "
            f"Check this machine's clock. {key_advice(endpoint)}"
        ) from None


class _Callback:
    """Where the browser is sent afterwards. Over SSH it never gets here, and the user pastes its address instead.

    It serves from a thread, because an asker on a plain terminal blocks the event loop while it waits.
    """

    def __init__(self) -> None:
        self.state = secrets.token_urlsafe(24)
        self._answer: Future[dict[str, str]] = Future()
        handler = partial(_Landing, self._accept)
        try:
            self._server = ThreadingTCPServer(("127.0.0.1", USUAL_PORT), handler)
        except OSError:
            self._server = ThreadingTCPServer(("127.0.0.1", 0), handler)
        self._server.daemon_threads = True
        self.address = f"http://127.0.0.1:{self._server.server_address[1]}/auth/callback"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    async def wait(self, asker: Asker, tell: Callable[[str], None]) -> dict[str, str]:
        question = "Press Enter when you have signed in. If the browser's last page does not load, paste its address."
        arrival = asyncio.wrap_future(self._answer)
        while not self._answer.done():
            asking = asyncio.ensure_future(asker.ask(question, typed="shown"))
            waits: list[asyncio.Future[Any]] = [asking, arrival]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                asking.cancel()
            if self._answer.done():
                await asyncio.wait([asking])
            elif (pasted := asking.result()) is None:
                raise TianshuError("The sign-in was cancelled.")
            elif not self._accept(pasted):
                tell(f"That is not this sign-in's address. Copy all of it: it starts with {self.address}?")
        return self._answer.result()

    def _accept(self, address: str) -> bool:
        query = dict(parse_qsl("".join(address.split()).strip("'\"<>").partition("?")[2].partition("#")[0]))
        accepted = query.get("state") == self.state and ("code" in query or "error" in query)
        if accepted:
            with suppress(InvalidStateError):  # The page was loaded twice.
                self._answer.set_result(query)
        return accepted


class _Landing(BaseHTTPRequestHandler):
    def __init__(self, accept: Callable[[str], bool], *connection: Any) -> None:
        self._accept = accept
        with suppress(OSError):  # Browsers open spare connections and drop them.
            super().__init__(*connection)

    def do_GET(self) -> None:
        accepted = self._accept(self.path)
        self.send_response(200 if accepted else 404)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can go back to Tianshu." if accepted else b"Not found.")

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the address holds the authorization code, and the terminal belongs to the app."""
