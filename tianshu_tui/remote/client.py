"""Sends authenticated requests to a Tianshu server, and turns its error statuses into exceptions."""

import asyncio
from typing import TypeVar

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.network.client import http_client, httpx
from tianshu_tui.protocol.errors import ProviderError, ProviderFault, TianshuError
from tianshu_tui.protocol.remote import PING_SECONDS
from tianshu_tui.providers.backoff import Unreachable
from tianshu_tui.remote.account import ServerAccess, ServerRefused, decode_response, server_access

T = TypeVar("T")

_FAULTS: dict[int, ProviderFault] = {402: "balance", 413: "overflow"}


class TurnExpired(TianshuError):
    """The turn has passed the server's time limit, so the next step needs a new one."""


class ServerClient:
    def __init__(self, access: ServerAccess, credentials: Credentials) -> None:
        self.url = access.url
        self._access = access
        self._credentials = credentials
        self._client = http_client(idle_seconds=4 * PING_SECONDS, headers={"Content-Type": "application/json"})

    async def fetch(self, kind: type[T], path: str, body: bytes | None = None) -> T:
        """Sends a POST if there is a body. That is a search, which is slow, so the caller sets the timeout."""
        response = await self.send("POST" if body else "GET", path, {}, body, no_read_timeout=bool(body))
        return decode_response(kind, response.content if response else b"", self.url)

    async def send(
        self, method: str, path: str, headers: dict[str, str], body: bytes | None = None, **how: bool
    ) -> httpx.Response | None:
        """A `request` about a turn. Returns None if the server has no such turn, or the turn is not at that point."""
        response = await self.request(method, f"cli/{path}", headers, body, **how)
        if response.is_success:
            return response
        if (status := response.status_code) in (404, 409):
            return None
        refusal = ServerRefused(self.url, response)
        if status == 410:
            raise TurnExpired(refusal.why)
        raise ProviderError(_FAULTS[status], refusal.why) if status in _FAULTS else refusal

    async def request(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        stream: bool = False,
        no_read_timeout: bool = False,
    ) -> httpx.Response:
        """Renews the token if needed. Returns an error response too, but raises `Unreachable` if a retry may help."""
        request = self._client.build_request(method, f"{self.url}/api/{path}", headers=headers, content=body)
        if no_read_timeout:
            request.extensions["timeout"]["read"] = None
        if (response := await self._send_once(request, stream)).status_code == 401:
            access = await self._access_after_refusal()
            if access.url == self.url:  # Otherwise the user has signed in to another server meanwhile.
                self._access = access
                response = await self._send_once(request, stream)
        if response.is_error and (refusal := ServerRefused(self.url, response)).is_passing:
            wait = response.headers.get("Retry-After", "")
            raise Unreachable(str(refusal).rstrip("."), min(int(wait), 60) if wait.isdecimal() else 0)
        return response

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _access_after_refusal(self) -> ServerAccess:
        return await asyncio.to_thread(server_access, self._credentials, self._access.token)

    async def _send_once(self, request: httpx.Request, stream: bool) -> httpx.Response:
        request.headers.update(self._access.headers)
        try:
            response = await self._client.send(request, stream=stream)
            if not response.is_success:
                await response.aread()
        except httpx.RequestError as error:
            raise Unreachable(f"Cannot reach {self.url} ({error})") from None
        return response
