"""The browser's part of OAuth with PKCE: opens the browser, and receives its redirect on loopback."""

import asyncio
import base64
import hashlib
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.interfaces import Asker

DEFAULT_PORT = 1455


def open_browser(address: str) -> None:
    # Without a desktop, `webbrowser` would start a text browser on top of the app.
    desktop = sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if desktop and not os.environ.get("SSH_CONNECTION"):
        # It gets a process of its own, because `webbrowser` runs what it finds on PATH.
        command, quiet = [sys.executable, "-I", "-m", "webbrowser", "--", address], subprocess.DEVNULL
        opener = subprocess.Popen(command, env=trusted_environment(), stdin=quiet, stdout=quiet, stderr=quiet)
        threading.Thread(target=opener.wait, daemon=True).start()


class OAuthCallback:
    """Receives the browser's redirect. Over SSH the browser cannot reach it, so the user pastes the address.

    It serves from a thread, because an asker on a plain terminal blocks the event loop while it waits.
    """

    def __init__(self) -> None:
        self.state = secrets.token_urlsafe(24)
        self._verifier = secrets.token_urlsafe(48)
        self._answer: Future[dict[str, str]] = Future()
        handler = partial(_RedirectHandler, self._accept)
        try:
            self._server = _RedirectServer(("127.0.0.1", DEFAULT_PORT), handler)
        except OSError:
            self._server = _RedirectServer(("127.0.0.1", 0), handler)
        self.address = f"http://127.0.0.1:{self._server.server_address[1]}/auth/callback"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def query(self) -> dict[str, str]:
        """The parameters for the authorization URL."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest()).rstrip(b"=").decode()
        pkce = {"code_challenge": challenge, "code_challenge_method": "S256"}
        return {"response_type": "code", "redirect_uri": self.address, "state": self.state, **pkce}

    def token_form(self, code: str) -> dict[str, str]:
        """Returns the fields of the request that exchanges the code for tokens."""
        return {"code": code, "code_verifier": self._verifier, "redirect_uri": self.address}

    def redirect_query(self) -> asyncio.Future[dict[str, str]]:
        return asyncio.wrap_future(self._answer)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    async def wait(self, asker: Asker, notify: Callable[[str], None]) -> dict[str, str]:
        question = "Press Enter when you have signed in. If the browser's last page does not load, paste its address."
        redirect = self.redirect_query()
        while not self._answer.done():
            asking = asyncio.ensure_future(asker.ask(question, typed="shown"))
            waits: list[asyncio.Future[Any]] = [asking, redirect]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                asking.cancel()
            if self._answer.done():
                await asyncio.wait([asking])
            elif (pasted := asking.result()) is None:
                raise TianshuError("The sign-in was cancelled.")
            elif not self._accept(pasted):
                notify(f"That is not this sign-in's address. Copy all of it: it starts with {self.address}?")
        return self._answer.result()

    def _accept(self, address: str) -> bool:
        query = dict(parse_qsl("".join(address.split()).strip("'\"<>").partition("?")[2].partition("#")[0]))
        accepted = query.get("state") == self.state and ("code" in query or "error" in query)
        if accepted:
            with suppress(InvalidStateError):  # The page was loaded twice.
                self._answer.set_result(query)
        return accepted


class _RedirectServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There it would share a port that another program listens on.


class _RedirectHandler(BaseHTTPRequestHandler):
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
        """Logs nothing, because the address holds the authorization code, and the terminal belongs to the app."""
