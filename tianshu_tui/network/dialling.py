"""Opening a connection, and securing it."""

import asyncio
import ssl
import sys
from functools import cache

from tianshu_tui.network.addresses import Address

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_NEXT_ADDRESS_SECONDS = 0.25  # A host's IPv6 address often leads nowhere.


async def dial(address: Address, proxy: Address | None) -> Stream:
    """Ends at the host, but for an HTTP proxy, which has yet to be asked. Raises `OSError`."""
    first = proxy or address
    stream = await asyncio.open_connection(first.host, first.port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
    try:
        if proxy and proxy.scheme == "https":
            await secure(stream, proxy.host)
        elif proxy and proxy.scheme == "socks":
            from tianshu_tui.network.socks import open_tunnel

            await open_tunnel(stream, proxy, address)
    except BaseException:
        stream[1].close()
        raise
    return stream


def http_only(proxy: Address | None) -> Address | None:
    """A SOCKS proxy is out of sight once it has been dialled."""
    return None if proxy and proxy.scheme == "socks" else proxy


async def secure(stream: Stream, server_name: str) -> None:
    try:
        await stream[1].start_tls(await asyncio.to_thread(system_trust), server_hostname=server_name)
    except ssl.SSLCertVerificationError:
        system_trust.cache_clear()  # The user may add the certificate, and try again.
        raise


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
