"""The SOCKS 5 handshake. The proxy is given the host's name, because only the proxy may be able to resolve it."""

from asyncio import StreamReader, StreamWriter

from socksio import SOCKSError, socks5

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.errors import SOCKS_LOGIN_TOO_LONG, ConnectFailed, InvalidRequest, ProxyLoginRequired

_ADDRESS_BYTES = {1: 4, 4: 16}  # The keys are address types. A host name starts with its length instead.


async def open_socks_tunnel(reader: StreamReader, writer: StreamWriter, proxy: Address, address: Address) -> None:
    try:
        await _log_in(reader, writer, proxy.login)
        await _connect(reader, writer, address.host, address.port)
    except (SOCKSError, EOFError):
        raise ConnectFailed("the proxy does not speak SOCKS 5") from None
    except OverflowError:
        raise InvalidRequest(SOCKS_LOGIN_TOO_LONG) from None


async def _log_in(reader: StreamReader, writer: StreamWriter, login: tuple[bytes, bytes] | None) -> None:
    methods = socks5.SOCKS5AuthMethod
    offered = [methods.NO_AUTH_REQUIRED, *([methods.USERNAME_PASSWORD] if login else [])]
    writer.write(socks5.SOCKS5AuthMethodsRequest(offered).dumps())
    chosen = socks5.SOCKS5AuthReply.loads(await reader.readexactly(2)).method
    if chosen not in offered:
        raise ProxyLoginRequired(is_given=bool(login))
    if login and chosen is methods.USERNAME_PASSWORD:
        writer.write(socks5.SOCKS5UsernamePasswordRequest(*login).dumps())
        if not socks5.SOCKS5UsernamePasswordReply.loads(await reader.readexactly(2)).success:
            raise ProxyLoginRequired(is_given=True)


async def _connect(reader: StreamReader, writer: StreamWriter, host: str, port: int) -> None:
    writer.write(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port)).dumps())
    _version, failure, _, kind = await reader.readexactly(4)
    if failure:
        raise ConnectFailed(f"the proxy cannot connect to {host}")
    # Read no more than the reply, because the host may already have sent data.
    await reader.readexactly((_ADDRESS_BYTES.get(kind) or (await reader.readexactly(1))[0]) + 2)
