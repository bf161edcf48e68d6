"""Going through the user's own SOCKS 5 proxy. It is given the host's name, as it may be the only one to know it."""

from urllib.parse import unquote_to_bytes, urlsplit

from socksio import SOCKSError, socks5

from tianshu_tui.workspace.sandbox.relay import Stream

_ADDRESS_BYTES = {1: 4, 4: 16}  # By the kind of address. A name starts with its length.


async def open_tunnel(server: Stream, proxy_url: str, host: str, port: int) -> None:
    """Raises `OSError`."""
    try:
        await _log_in(server, proxy_url)
        await _connect(server, host, port)
    except (SOCKSError, EOFError):
        raise ConnectionError("it does not speak SOCKS 5") from None


async def _log_in(server: Stream, proxy_url: str) -> None:
    (reader, writer), url, methods = server, urlsplit(proxy_url), socks5.SOCKS5AuthMethod
    offered = [methods.NO_AUTH_REQUIRED, *([methods.USERNAME_PASSWORD] if url.username else [])]
    writer.write(socks5.SOCKS5AuthMethodsRequest(offered).dumps())
    chosen = socks5.SOCKS5AuthReply.loads(await reader.readexactly(2)).method
    if chosen not in offered:
        raise ConnectionError("it wants a login")
    if chosen is methods.USERNAME_PASSWORD:
        name, password = unquote_to_bytes(url.username or ""), unquote_to_bytes(url.password or "")
        writer.write(socks5.SOCKS5UsernamePasswordRequest(name, password).dumps())
        if not socks5.SOCKS5UsernamePasswordReply.loads(await reader.readexactly(2)).success:
            raise ConnectionError("it refuses your login")


async def _connect(server: Stream, host: str, port: int) -> None:
    reader, writer = server
    writer.write(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port)).dumps())
    _version, failure, _, kind = await reader.readexactly(4)
    if failure:
        raise ConnectionError(f"it cannot connect to {host}")
    # No more than the reply, since the host may speak first.
    await reader.readexactly((_ADDRESS_BYTES.get(kind) or (await reader.readexactly(1))[0]) + 2)
