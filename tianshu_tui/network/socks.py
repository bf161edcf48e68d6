"""Going through a SOCKS 5 proxy. It is given the host's name, as it may be the only one to know it."""

from socksio import SOCKSError, socks5

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.dialling import Stream
from tianshu_tui.network.errors import LoginWanted, NoConnection, Unsendable

_ADDRESS_BYTES = {1: 4, 4: 16}  # By the kind of address. A name starts with its length.


async def open_tunnel(server: Stream, proxy: Address, address: Address) -> None:
    try:
        await _log_in(server, proxy.login)
        await _connect(server, address.host, address.port)
    except (SOCKSError, EOFError):
        raise NoConnection("the proxy does not speak SOCKS 5") from None
    except OverflowError:
        raise Unsendable("SOCKS 5 takes no name or password of over 255 bytes") from None


async def _log_in(server: Stream, login: tuple[bytes, bytes] | None) -> None:
    (reader, writer), methods = server, socks5.SOCKS5AuthMethod
    offered = [methods.NO_AUTH_REQUIRED, *([methods.USERNAME_PASSWORD] if login else [])]
    writer.write(socks5.SOCKS5AuthMethodsRequest(offered).dumps())
    chosen = socks5.SOCKS5AuthReply.loads(await reader.readexactly(2)).method
    if chosen not in offered:
        raise LoginWanted(is_given=bool(login))
    if login and chosen is methods.USERNAME_PASSWORD:
        writer.write(socks5.SOCKS5UsernamePasswordRequest(*login).dumps())
        if not socks5.SOCKS5UsernamePasswordReply.loads(await reader.readexactly(2)).success:
            raise LoginWanted(is_given=True)


async def _connect(server: Stream, host: str, port: int) -> None:
    reader, writer = server
    writer.write(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port)).dumps())
    _version, failure, _, kind = await reader.readexactly(4)
    if failure:
        raise NoConnection(f"the proxy cannot connect to {host}")
    # No more than the reply, since the host may speak first.
    await reader.readexactly((_ADDRESS_BYTES.get(kind) or (await reader.readexactly(1))[0]) + 2)
