"""The ways that a request fails. No message repeats an address or a header, which may hold a secret."""


class NetworkError(OSError):
    pass


class Unsendable(NetworkError):
    """An address or a header is malformed, so trying again is of no use."""


class Unreachable(NetworkError):
    """No connection was made, so nothing was sent."""


class Silent(NetworkError):
    """The server sent nothing for too long."""


class Lost(NetworkError):
    """The connection broke, or what came over it was not HTTP."""
