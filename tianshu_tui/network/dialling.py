"""Opening a connection, taking it through a proxy, and securing it."""

import asyncio
import re
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import cast

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.errors import LoginWanted, NetworkError, NoConnection, NoTunnel, Unsendable, Untrusted

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECT_SECONDS = 15
_NEXT_ADDRESS_SECONDS = 0.25  # A host's IPv6 address often leads nowhere.


class Line:
    """Keep it for as long as the connection is in use: a writer that is collected closes its transport."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.socket = self.transport  # It stays, below any TLS.
        self.forwarder: Address | None = None  # The HTTP proxy at which it ends, if it does not reach the host.

    @property
    def transport(self) -> asyncio.Transport:
        return cast(asyncio.Transport, self.stream[1].transport)

    def close(self) -> None:
        # Older versions of asyncio fail to abort a transport that has flushed and closed.
        if not self.socket.is_closing() or self.socket.get_write_buffer_size():
            self.socket.abort()


async def dial(
    address: Address, proxy: Address | None, seconds: float | None, *, tunnel: bool, server_name: str = ""
) -> Line:
    """Without `tunnel`, it ends at an HTTP proxy. With a `server_name`, it is secured. Raises `NetworkError`."""
    with _explained("the proxy" if proxy else "it"):
        async with asyncio.timeout(seconds):
            line = Line(await _open(proxy or address))
            try:
                if proxy:
                    await _pass_proxy(line, proxy, address, tunnel)
                if server_name:
                    await _secure(line, server_name, "it", "its")
            except BaseException:
                line.close()
                raise
            return line


@cache
def system_trust() -> ssl.SSLContext:
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would read the same file anew for each connection, and hold up the event loop for 17 ms.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _open(address: Address) -> Stream:
    """The race between a host's addresses is left to finish: if it is cancelled, asyncio loses the winner's socket."""

    def hang_up(race: asyncio.Future[Stream]) -> None:
        if not (race.cancelled() or race.exception()):
            race.result()[1].close()

    opening = asyncio.open_connection(address.host, address.port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    race = asyncio.create_task(opening)
    try:
        return await asyncio.shield(race)
    except asyncio.CancelledError:
        race.add_done_callback(hang_up)
        raise


async def _pass_proxy(line: Line, proxy: Address, address: Address, tunnel: bool) -> None:
    if proxy.scheme == "socks":
        from tianshu_tui.network.socks import open_tunnel

        return await open_tunnel(line.stream, proxy, address)
    if proxy.scheme == "https":
        await _secure(line, proxy.host, "the proxy", "the proxy's")
        # In 3.11.7 and 3.12.1, this method raises TypeError, and so would any failure of TLS within TLS.
        line.transport._force_close = lambda _error: line.close()  # type: ignore[attr-defined]
    if tunnel:
        await _ask_for_tunnel(line.stream, proxy, address)
    else:
        line.forwarder = proxy
    return None


async def _ask_for_tunnel(stream: Stream, proxy: Address, address: Address) -> None:
    headers = [("Host", address.host_and_port), *proxy.credentials("Proxy-Authorization")]
    stream[1].write(http_head(f"CONNECT {address.host_and_port} HTTP/1.1", headers))
    head = b""
    with suppress(ValueError):  # For a line without end.
        head = await stream[0].readline()
        while head.startswith(b"HTTP/") and (await stream[0].readline()).strip():
            pass
    if not (answer := re.match(rb"HTTP/1\.[01] (\d{3})", head)):
        raise NoConnection("the proxy does not speak HTTP")
    if (status := int(answer[1])) in (401, 407):  # Tinyproxy gives 401 for a wrong password.
        raise LoginWanted(is_given=bool(proxy.login))
    if status // 100 != 2:
        raise NoTunnel(status)


def http_head(start: str, headers: list[tuple[str, str]]) -> bytes:
    return "\r\n".join([start, *(f"{name.title()}: {value}" for name, value in headers), "", ""]).encode("latin-1")


async def _secure(line: Line, server_name: str, who: str, whose: str) -> None:
    try:
        await line.stream[1].start_tls(await asyncio.to_thread(system_trust), server_hostname=server_name)
    except ssl.SSLCertVerificationError as error:
        system_trust.cache_clear()  # The user may add the certificate, and try again.
        why = getattr(error, "verify_message", error)  # On Windows, it is in the user's language.
        raise Untrusted(f"{whose} certificate is not trusted: {str(why).rstrip('.')}") from None
    except OSError as error:
        reason = (getattr(error, "reason", None) or "hung up").lower().replace("_", " ")
        if reason in ("wrong version number", "record layer failure"):  # By the version of OpenSSL.
            raise NoConnection(f"{who} does not speak TLS, so try http://") from None
        raise NoConnection(f"{whose} TLS handshake fails: {reason}") from None


@contextmanager
def _explained(who: str) -> Iterator[None]:
    try:
        yield
    except NetworkError:
        raise
    except socket.gaierror as error:
        raise NoConnection(f"{who} cannot be found: {error.strerror}") from None
    except OSError as error:
        raise NoConnection("timed out" if isinstance(error, TimeoutError) else f"{who} takes no connection") from None
    except ValueError:  # Such as a name with an empty label.
        raise Unsendable("the address has no valid host and port") from None
