"""The HTTP client for one provider: its URL, its headers, and network errors as failures."""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from urllib.parse import urlencode

from tianshu_tui.network.addresses import Address, is_loopback, parse_address
from tianshu_tui.network.client import USER_AGENT, RoutingTransport, httpx, timeouts, url_of
from tianshu_tui.network.errors import (
    ConnectFailed,
    IdleTimeout,
    InvalidRequest,
    MalformedResponse,
    ProxyLoginRequired,
    UntrustedCertificate,
)
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.providers.catalog import Endpoint
from tianshu_tui.providers.failures import (
    CERTIFICATE_ADVICE,
    MAX_ERROR_BYTES,
    AttemptFailed,
    failure_from_response,
    key_advice,
)

_PATHS = {"openai": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}
_VARIABLE = re.compile(r"\$\{([^}]+)\}|(?<!\S)\$([A-Z_][A-Z\d_]*)(?!\S)")  # Another $ may be part of a password.
_DEFAULT_HEADERS = (("Accept", "*/*"), ("Accept-Encoding", "identity"), ("User-Agent", USER_AGENT))

Headers = list[tuple[str, str]]


class ProviderHttp:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # An `httpx.AsyncClient` would keep cookies, and hold each request's body until the garbage collector runs.
        self._transport = RoutingTransport(endpoint.proxy)
        self._headers = {name: os.path.expandvars(value).strip() for name, value in endpoint.headers.items()}
        self._has_answered = False
        if not endpoint.base_url:
            raise ProviderError("auth", f"{endpoint.label} has no address yet. {key_advice(endpoint)}")
        base_url, _, self._query = endpoint.base_url.partition("?")
        # People paste the whole address of a request as often as its base.
        self.base_url = base_url.rstrip("/").removesuffix(_PATHS[endpoint.protocol])
        if "/" not in self.base_url.partition("://")[2]:
            self.base_url += endpoint.base_path
        if endpoint.protocol == "anthropic":
            self.base_url = self.base_url.removesuffix("/v1") + "/v1"
        self.stream_url = self.url(_PATHS[endpoint.protocol])

    def url(self, path: str) -> str:
        """A query in the base URL, such as Azure's `api-version`, stays at the end."""
        return self.base_url + path + (self._query and f"?{self._query}")

    def secrets(self, key: str | None) -> list[str]:
        return [key or "", *(word for value in self._headers.values() for word in value.split())]

    @asynccontextmanager
    async def request(
        self, url: str, key: str | None, body: bytes | None = None, session_id: str = "", *, form: bool = False
    ) -> AsyncIterator[httpx.Response]:
        """Sends a POST if there is a body, else a GET. Raises for any status but 200, and if the network fails."""
        headers = self._headers_for(key, session_id)
        if form:
            headers.append(("Content-Type", "application/x-www-form-urlencoded"))
        try:
            address = parse_address(url)
            request = self._build_request(address, headers, body)
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                self._has_answered = True
                if response.status_code != 200:
                    report = await _error_body(response)
                    raise failure_from_response(self._endpoint, response.status_code, report, response.headers)
                yield response
        except InvalidRequest as error:
            raise _invalid_request(error) from None
        except httpx.DecodingError as error:  # Some gateways compress without being asked to.
            raise self._network_failure(MalformedResponse(f"the answer cannot be unpacked: {error}"), address) from None
        except httpx.TransportError as error:
            raise self._network_failure(error.__cause__, address) from None

    async def fetch(self, url: str, key: str | None = None, form: dict[str, str] | None = None) -> Json:
        """Returns the JSON body. A bare list is returned under `data`."""
        async with self.request(url, key, urlencode(form).encode() if form else None, form=bool(form)) as response:
            body = await response.aread()
        with suppress(ValueError):
            answer = json.loads(body)
            if isinstance(answer, list):
                return {"data": answer}
            if isinstance(answer, dict) and not answer.get("error"):
                return answer
        raise failure_from_response(self._endpoint, 200, body, response.headers)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _build_request(self, address: Address, headers: Headers, body: bytes | None) -> httpx.Request:
        """Of two headers with one name, the later counts."""
        headers = [("Host", address.place), *_DEFAULT_HEADERS, *headers, *address.credentials("Authorization")]
        encoded = {name.lower(): (name.encode(), value.encode()) for name, value in headers}
        method = "GET" if body is None else "POST"
        extensions = {"timeout": timeouts(self._endpoint.idle_seconds).as_dict()}
        return httpx.Request(method, url_of(address), headers=[*encoded.values()], content=body, extensions=extensions)

    def _headers_for(self, key: str | None, session_id: str) -> Headers:
        endpoint = self._endpoint
        _require_variables(endpoint)
        if key and not (key.isascii() and key.isprintable()):
            advice = f"Copy it again. {key_advice(endpoint)}"
            raise AttemptFailed("auth", "the key holds a line break or a character that no key has", advice=advice)
        headers = {"Content-Type": "application/json"}
        if endpoint.protocol == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
        if key:
            headers |= {name: f"Bearer {key}" if name == "Authorization" else key for name in _key_headers(endpoint)}
        if endpoint.session_header and session_id:
            headers[endpoint.session_header] = session_id
        return [*headers.items(), *self._headers.items()]

    def _network_failure(self, error: BaseException | None, address: Address) -> AttemptFailed:
        place = address.place
        if isinstance(error, InvalidRequest):
            return _invalid_request(error)
        if isinstance(error, IdleTimeout):
            advice = "If the model needs longer to begin, raise the provider's idleSeconds in the config."
            return AttemptFailed("unavailable", f"it sent nothing for {self._endpoint.idle_seconds:g} s", advice=advice)
        if isinstance(error, MalformedResponse):
            advice = "Check the provider's baseUrl and proxy."
            return AttemptFailed("unavailable", f"cannot read from {place} ({error})", advice=advice)
        if not isinstance(error, ConnectFailed):
            return AttemptFailed("unavailable", f"the connection to {place} was lost")
        detail = f"cannot connect to {place} ({error})"
        if isinstance(error, UntrustedCertificate):
            return AttemptFailed("unavailable", detail, retry=False, advice=CERTIFICATE_ADVICE)
        if isinstance(error, ProxyLoginRequired):
            advice = "Give it in the proxy's address, as NAME:PASSWORD@HOST:PORT."
            return AttemptFailed("unavailable", detail, retry=False, advice=advice)
        if is_loopback(address.host) and not self._endpoint.proxy:
            # A local server that has answered before may be restarting.
            advice = "Start the server, or correct the provider's baseUrl."
            return AttemptFailed("unavailable", detail, retry=self._has_answered, advice=advice)
        return AttemptFailed("unavailable", detail, advice="Check the network, the proxy and the provider's baseUrl.")


def _key_headers(endpoint: Endpoint) -> list[str]:
    if endpoint.key_header or endpoint.protocol != "anthropic":
        return [endpoint.key_header or "Authorization"]
    # A command may print a key for the vendor or a token for a gateway, and the two look in different headers.
    return ["x-api-key", "Authorization"] if endpoint.key_command else ["x-api-key"]


def _require_variables(endpoint: Endpoint) -> None:
    for header, value in endpoint.headers.items():
        for braced, bare in _VARIABLE.findall(value):
            if (name := braced or bare) not in os.environ:
                cause = f"The header {header} of {endpoint.label} needs the variable {name}, which is not set."
                raise ProviderError("auth", f"{cause} Export it, and start again.")


def _invalid_request(error: InvalidRequest) -> AttemptFailed:
    return AttemptFailed("rejected", str(error), advice="Check the provider's baseUrl, headers and proxy.")


async def _error_body(response: httpx.Response) -> bytes:
    body = b""
    with suppress(httpx.RequestError):  # A server that refuses a request unread often resets the connection.
        async for chunk in response.aiter_bytes():
            if len(body := body + chunk) > MAX_ERROR_BYTES:
                break
    return body[:MAX_ERROR_BYTES]
