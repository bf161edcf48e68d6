"""The ways that a request fails. No message repeats an address or a header, which may hold a secret."""


class NetworkError(OSError):
    pass


class Unsendable(NetworkError):
    """An address or a header is malformed, so trying again is of no use."""


class NoConnection(NetworkError):
    """No connection was made, so nothing was sent."""


class Untrusted(NoConnection):
    """The certificate of the server, or of the proxy, was refused."""


class LoginWanted(NoConnection):
    def __init__(self, *, is_given: bool) -> None:
        super().__init__("the proxy refuses your login" if is_given else "the proxy wants a login")


class NoTunnel(NoConnection):
    def __init__(self, status: int) -> None:
        super().__init__(f"the proxy answers with status {status}")
        self.status = status


class Silent(NetworkError):
    """The server sent nothing for too long."""


class Lost(NetworkError):
    def __init__(self, cause: str = "the connection was lost") -> None:
        super().__init__(cause)


class Garbled(Lost):
    """What came over the connection cannot be read."""
