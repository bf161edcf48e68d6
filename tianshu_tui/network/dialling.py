"""Opens raw connections, through a proxy and with TLS, for the sandbox's proxy and for WebSockets."""

import asyncio
import re
from contextlib import suppress
from typing import cast

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.errors import (
    INVALID_HOST,
    ConnectFailed,
    InvalidRequest,
    NetworkError,
    connect_error,
    tunnel_error,
)
from tianshu_tui.network.socks import open_socks_tunnel
from tianshu_tui.network.tls import handshake_error, system_trust

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECT_SECONDS = 15
_NEXT_ADDRESS_SECONDS = 0.25  # A host's IPv6 address often leads nowhere.


class DialledConnection:
    """Keep it for as long as the connection is in use: a writer that is collected closes its transport."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.socket = self.transport  # This stays the TCP transport after TLS has started.
        self.forwarder: Address | None = None  # Set if the connection ends at an HTTP proxy, and not at the host.

    @property
    def transport(self) -> asyncio.Transport:
        return cast(asyncio.Transport, self.stream[1].transport)

    def close(self) -> None:
        # Older versions of asyncio fail to abort a transport that has flushed and closed.
        if not self.socket.is_closing() or self.socket.get_write_buffer_size():
            self.socket.abort()


async def dial(
    address: Address, proxy: Address | None, seconds: float | None, *, tunnel: bool, server_name: str = ""
) -> DialledConnection:
    """Without `tunnel`, the connection ends at an HTTP proxy. A `server_name` starts TLS. Raises `NetworkError`."""
    try:
        async with asyncio.timeout(seconds):
            connection = DialledConnection(await _open(proxy or address))
            try:
                if proxy:
                    await _pass_proxy(connection, proxy, address, tunnel)
                if server_name:
                    await _start_tls(connection, server_name, to_proxy=False)
            except BaseException:
                connection.close()
                raise
            return connection
    except NetworkError:
        raise
    except OSError as error:
        raise connect_error(error, to_proxy=bool(proxy)) from None
    except ValueError:  # For example, the name has an empty label.
        raise InvalidRequest(INVALID_HOST) from None


async def _open(address: Address) -> Stream:
    """The race between a host's addresses is shielded: if it is cancelled, asyncio leaks the winner's socket."""

    def close_winner(race: asyncio.Future[Stream]) -> None:
        if not (race.cancelled() or race.exception()):
            race.result()[1].close()

    opening = asyncio.open_connection(address.host, address.port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    race = asyncio.create_task(opening)
    try:
        return await asyncio.shield(race)
    except asyncio.CancelledError:
        race.add_done_callback(close_winner)
        raise


async def _pass_proxy(connection: DialledConnection, proxy: Address, address: Address, tunnel: bool) -> None:
    if proxy.scheme == "https":
        await _start_tls(connection, proxy.host, to_proxy=True)
        # In 3.11.7 and 3.12.1, this method raises TypeError, and so would any failure of TLS within TLS.
        connection.transport._force_close = lambda _error: connection.close()  # type: ignore[attr-defined]
    if proxy.scheme == "socks":
        await open_socks_tunnel(*connection.stream, proxy, address)
    elif tunnel:
        await _open_http_tunnel(connection.stream, proxy, address)
    else:
        connection.forwarder = proxy


async def _open_http_tunnel(stream: Stream, proxy: Address, address: Address) -> None:
    headers = [("Host", address.host_and_port), *proxy.credentials("Proxy-Authorization")]
    stream[1].write(http_head(f"CONNECT {address.host_and_port} HTTP/1.1", headers))
    head = b""
    with suppress(ValueError):  # `readline` raises it for a line that is too long.
        head = await stream[0].readline()
        while head.startswith(b"HTTP/") and (await stream[0].readline()).strip():
            pass
    if not (answer := re.match(rb"HTTP/1\.[01] (\d{3})", head)):
        raise ConnectFailed("the proxy does not speak HTTP")
    if (status := int(answer[1])) // 100 != 2:
        raise tunnel_error(status, has_login=bool(proxy.login))


def http_head(start: str, headers: list[tuple[str, str]]) -> bytes:
    return "\r\n".join([start, *(f"{name.title()}: {value}" for name, value in headers), "", ""]).encode("latin-1")


async def _start_tls(connection: DialledConnection, server_name: str, *, to_proxy: bool) -> None:
    try:
        await connection.stream[1].start_tls(await asyncio.to_thread(system_trust), server_hostname=server_name)
    except OSError as error:
        raise handshake_error(error, to_proxy=to_proxy) from None
