"""The HTTP proxy that is the sandbox's only way out. No name is looked up before its host has been admitted."""

import asyncio
import re
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable
from urllib.parse import unquote, urlsplit

from tianshu_tui.workspace.sandbox.grants import destination
from tianshu_tui.workspace.sandbox.registries import address_of
from tianshu_tui.workspace.sandbox.relay import Stream, dial_loopback, join

Admit = Callable[[str, int], Awaitable[bool]]

_REQUEST = re.compile(r"CONNECT ([^\s/@]+) HTTP/1\.[01]|([A-Z]+) http://([^\s/@]+)(/\S*|) (HTTP/1\.[01])")
_HEADER = re.compile(r"([\w-]+):[ \t]*([^\r\n]*)")
_REPLACED = ("connection", "proxy-connection", "proxy-authorization", "keep-alive", "host")
_CONNECT_SECONDS = 30


async def proxy(admit: Admit, client: Stream) -> None:
    try:
        await _forward(admit, client)
    except (ValueError, asyncio.LimitOverrunError) as error:
        _answer(client, "400 Bad Request", f"The sandbox's proxy cannot pass this request on: {error}.")


async def _forward(admit: Admit, client: Stream) -> None:
    first, *lines = (await client[0].readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
    headers = [(header[1].lower(), header[2]) for line in lines if (header := _HEADER.fullmatch(line))]
    if not (request := _REQUEST.fullmatch(first)):
        raise ValueError("it is neither CONNECT nor for an http:// address")
    tunnel, method, authority, path, version = request.groups()
    host, port = address_of(f"https://{tunnel}" if tunnel else f"http://{authority}")
    if not await admit(host, port):
        return _answer(client, "403 Forbidden", f"The sandbox does not let commands reach {destination(host, port)}.")
    own_proxy = _own_proxy("https" if tunnel else "http", host, port)
    upstream = "" if own_proxy.startswith("socks") else own_proxy  # A SOCKS tunnel ends at the host itself.
    if upstream and not tunnel and "transfer-encoding" in dict(headers):
        raise ValueError("a body of unknown length cannot go through your own proxy")
    # What follows one request could be another, for any host, which the user's own proxy would serve.
    length = abs(int(dict(headers).get("content-length", 0))) if upstream and not tunnel else None
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            server = await _dial(own_proxy, host, port)
    except OSError as error:
        return _answer(client, "502 Bad Gateway", f"{'Your proxy' if own_proxy else host} fails: {error!r}")
    if not tunnel:
        kept = [(name, value) for name, value in headers if name not in _REPLACED and name != "content-length"]
        kept += [("content-length", value) for value in [dict(headers).get("content-length")] if value]
        start = f"{method} {f'http://{authority}' if upstream else ''}{path or '/'} {version}"
        server[1].write(_head(start, [("host", authority), *kept, ("connection", "close"), *_login(upstream)]))
    elif upstream:
        server[1].write(_head(f"CONNECT {tunnel} HTTP/1.1", [("host", tunnel), *_login(upstream)]))
        answer = await server[0].readuntil(b"\r\n\r\n")
        client[1].write(answer)
        length = None if re.match(rb"HTTP/1\.[01] 2", answer) else 0
    else:
        client[1].write(_head("HTTP/1.1 200 Connected", []))
    return await join(client, server, length)


def _own_proxy(scheme: str, host: str, port: int) -> str:
    """The user's own proxy for this host, if any."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    url = proxies.get(scheme) or proxies.get("all", "")
    if not url or host == "localhost" or proxy_bypass(f"{host}:{port}"):
        return ""
    if "://" in url and not url.startswith(("http://", "https://", "socks://", "socks5://", "socks5h://")):
        raise ValueError(f"your own proxy is neither HTTP nor SOCKS 5; set {scheme}_proxy to one")
    return url if "://" in url else f"http://{url}"


async def _dial(own_proxy: str, host: str, port: int) -> Stream:
    if not own_proxy:
        return await _open(host, port)
    url = urlsplit(own_proxy)
    if url.scheme == "https":
        return await asyncio.open_connection(url.hostname, url.port or 443, ssl=True)
    if url.scheme == "http":
        return await _open(*address_of(own_proxy))
    from tianshu_tui.workspace.sandbox.socks import open_tunnel

    server = await _open(address_of(own_proxy)[0], url.port or 1080)
    try:
        await open_tunnel(server, own_proxy, host, port)
    except BaseException:
        server[1].close()
        raise
    return server


async def _open(host: str, port: int) -> Stream:
    return await (dial_loopback(socket.socket, port) if host == "localhost" else asyncio.open_connection(host, port))


def _login(upstream: str) -> list[tuple[str, str]]:
    parts = urlsplit(upstream)
    login = unquote(f"{parts.username}:{parts.password or ''}").encode()
    return [("proxy-authorization", f"Basic {b64encode(login).decode()}")] if parts.username else []


def _head(start: str, headers: list[tuple[str, str]]) -> bytes:
    return "\r\n".join([start, *(f"{name.title()}: {value}" for name, value in headers), "", ""]).encode("latin-1")


def _answer(client: Stream, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    client[1].write(_head(f"HTTP/1.1 {status}", [("content-length", str(len(body))), ("connection", "close")]) + body)
