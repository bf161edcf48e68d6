"""Finds the cause of a failed httpx request. httpx's own messages are often empty, and some quote a header's value."""

import ssl

import httpcore

from tianshu_tui.network.addresses import Address
from tianshu_tui.network.errors import (
    INVALID_HOST,
    SOCKS_LOGIN_TOO_LONG,
    ConnectFailed,
    IdleTimeout,
    InvalidRequest,
    MalformedResponse,
    NetworkError,
    ProxyLoginRequired,
    connect_error,
    tunnel_error,
)
from tianshu_tui.network.tls import handshake_error

_HANG_UPS = ("Server disconnected", "peer ")
_WRAPPERS = (httpcore.NetworkError, httpcore.TimeoutException)


def connect_failure(error: Exception, step: str, host: str, proxy: Address | None) -> NetworkError:
    """`step` is httpcore's name for what it was doing, such as `connection.start_tls`."""
    has_login = bool(proxy and proxy.login)
    if timeout := _find_cause(error, TimeoutError):
        return connect_error(timeout, to_proxy=bool(proxy))
    if step.endswith("connect_tcp"):
        return connect_error(_find_cause(error, OSError) or error, to_proxy=bool(proxy))
    if step.endswith("start_tls"):
        if isinstance(error, ValueError):  # The ssl module refuses a name with an empty label.
            return InvalidRequest(INVALID_HOST)
        to_proxy = bool(proxy) and step.startswith("connection.")
        return handshake_error(_find_cause(error, ssl.SSLError) or error, to_proxy=to_proxy)
    # httpcore has one type for all refusals of a proxy, so only the text tells them apart.
    refusal = str(_find_cause(error, httpcore.ProxyError) or "")
    if not step.startswith("socks."):
        if refusal:
            return tunnel_error(int(refusal.split()[0]), has_login=has_login)
        return ConnectFailed("the proxy does not speak HTTP")
    if isinstance(error, OverflowError):
        return InvalidRequest(SOCKS_LOGIN_TOO_LONG)
    if not refusal:
        return ConnectFailed("the proxy does not speak SOCKS 5")
    if "could not connect" in refusal:
        return ConnectFailed(f"the proxy cannot connect to {host}")
    return ProxyLoginRequired(is_given=has_login)


def transfer_failure(error: Exception) -> NetworkError:
    """For a request that had its connection."""
    if _find_cause(error, httpcore.LocalProtocolError):
        return InvalidRequest("a header is not one that HTTP allows")
    if _find_cause(error, httpcore.TimeoutException):
        return IdleTimeout("it does not answer")
    # A hang-up has the same type as a syntax error, and only the text tells them apart.
    if (text := str(_find_cause(error, httpcore.RemoteProtocolError) or "")) and not text.startswith(_HANG_UPS):
        return MalformedResponse("the answer is not HTTP")
    return NetworkError("the connection was lost")


def _find_cause(error: BaseException | None, kind: type[BaseException]) -> BaseException | None:
    """httpcore re-raises with `from None`, which leaves the original error only in `__context__`."""
    while error and not isinstance(error, kind):
        error = error.__cause__ or (error.__context__ if isinstance(error, _WRAPPERS) else None)
    return error
