"""The ways that a request fails. No message repeats an address or a header, which may hold a secret."""

import socket


class NetworkError(OSError):
    pass


class InvalidRequest(NetworkError):
    """An address or a header is malformed, so a retry cannot help."""


class ConnectFailed(NetworkError):
    """No connection was made, so nothing was sent."""


class UntrustedCertificate(ConnectFailed):
    """The certificate of the server, or of the proxy, was refused."""


class ProxyLoginRequired(ConnectFailed):
    def __init__(self, *, is_given: bool) -> None:
        super().__init__("the proxy refuses your login" if is_given else "the proxy wants a login")


class TunnelRefused(ConnectFailed):
    def __init__(self, status: int) -> None:
        super().__init__(f"the proxy answers with status {status}")
        self.status = status


class IdleTimeout(NetworkError):
    """The server neither sent nor accepted data for too long."""


class MalformedResponse(NetworkError):
    """What came over the connection cannot be parsed."""


INVALID_HOST = "the address has no valid host and port"
SOCKS_LOGIN_TOO_LONG = "SOCKS 5 takes no name or password of over 255 bytes"


def connect_error(error: BaseException, *, to_proxy: bool) -> NetworkError:
    """Describes a failure to open a TCP connection."""
    who = "the proxy" if to_proxy else "it"
    if isinstance(error, socket.gaierror):
        return ConnectFailed(f"{who} cannot be found: {error.strerror}")
    return ConnectFailed("timed out" if isinstance(error, TimeoutError) else f"{who} takes no connection")


def tunnel_error(status: int, *, has_login: bool) -> NetworkError:
    """Describes an HTTP proxy's refusal of CONNECT. Tinyproxy answers a wrong password with 401."""
    return ProxyLoginRequired(is_given=has_login) if status in (401, 407) else TunnelRefused(status)
