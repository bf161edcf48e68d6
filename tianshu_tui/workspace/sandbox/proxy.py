"""The HTTP proxy that is the sandbox's only way out. It resolves a host's name only after the host is allowed."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable

from tianshu_tui.network.addresses import Address, proxy_for
from tianshu_tui.network.dialling import Stream, dial, http_head
from tianshu_tui.network.errors import InvalidRequest, TunnelRefused
from tianshu_tui.workspace.sandbox.grants import destination
from tianshu_tui.workspace.sandbox.registries import address_of
from tianshu_tui.workspace.sandbox.relay import dial_loopback, pipe

Admit = Callable[[str, int], Awaitable[bool]]

_REQUEST = re.compile(r"CONNECT ([^\s/@]+) HTTP/1\.[01]|([A-Z]+) http://([^\s/@]+)(/\S*|) (HTTP/1\.[01])")
_HEADER = re.compile(r"([\w-]+):[ \t]*([^\r\n]*)")
_REPLACED_HEADERS = ("connection", "proxy-connection", "proxy-authorization", "keep-alive", "host")
_CONNECT_SECONDS = 30


async def proxy(admit: Admit, client: Stream) -> None:
    try:
        await _forward(admit, client)
    except (ValueError, InvalidRequest, asyncio.LimitOverrunError) as error:
        _refuse(client, "400 Bad Request", f"The sandbox's proxy cannot pass this request on: {error}.")


async def _forward(admit: Admit, client: Stream) -> None:
    first, *lines = (await client[0].readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
    headers = [(header[1].lower(), header[2]) for line in lines if (header := _HEADER.fullmatch(line))]
    if not (request := _REQUEST.fullmatch(first)):
        raise ValueError("it is neither CONNECT nor for an http:// address")
    tunnel, method, authority, path, version = request.groups()
    host, port = address_of(f"https://{tunnel}" if tunnel else f"http://{authority}")
    if not await admit(host, port):
        return _refuse(client, "403 Forbidden", f"The sandbox does not let commands reach {destination(host, port)}.")
    address = Address("https" if tunnel else "http", host, port)
    own_proxy = proxy_for(address)
    length = None
    if own_proxy and own_proxy.scheme != "socks" and not tunnel:
        if "transfer-encoding" in dict(headers):
            raise ValueError("a body of unknown length cannot go through your own proxy")
        # Only one request is forwarded, since the user's proxy would serve a second one for any host.
        length = abs(int(dict(headers).get("content-length", 0)))
    try:
        server, upstream = await _connect(address, own_proxy)
    except OSError as error:
        status = f"{error.status} Refused" if isinstance(error, TunnelRefused) else "502 Bad Gateway"
        return _refuse(client, status, f"Cannot connect to {destination(host, port)}: {str(error) or 'timed out'}.")
    if tunnel:
        client[1].write(http_head("HTTP/1.1 200 Connected", []))
    else:
        kept = [(name, value) for name, value in headers if name not in _REPLACED_HEADERS and name != "content-length"]
        kept += [("content-length", value) for value in [dict(headers).get("content-length")] if value]
        login = upstream.credentials("proxy-authorization") if upstream else []
        start = f"{method} {f'http://{authority}' if upstream else ''}{path or '/'} {version}"
        server[1].write(http_head(start, [("host", authority), *kept, ("connection", "close"), *login]))
    return await pipe(client, server, length)


async def _connect(address: Address, own_proxy: Address | None) -> tuple[Stream, Address | None]:
    """The stream, and the HTTP proxy at which it ends, if any."""
    if address.host == "localhost":
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await dial_loopback(socket.socket, address.port), None
    line = await dial(address, own_proxy, _CONNECT_SECONDS, tunnel=address.scheme == "https")
    return line.stream, line.forwarder


def _refuse(client: Stream, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [("content-length", str(len(body))), ("connection", "close")]
    client[1].write(http_head(f"HTTP/1.1 {status}", headers) + body)
