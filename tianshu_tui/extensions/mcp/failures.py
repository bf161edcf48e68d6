"""What goes wrong with a server. Each message goes behind the server's name."""

from typing import Any

from tianshu_tui.protocol.errors import TianshuError


class ServerError(TianshuError):
    pass


class Disconnected(ServerError):
    """The connection is of no more use. A request that was under way may have had its effect."""


class SessionLost(Disconnected):
    """The request was turned away unread, so it can be sent again."""


class LoginNeeded(ServerError):
    def __init__(self, name: str, challenge: Any) -> None:
        super().__init__(f"it needs a login. Run `tianshu mcp login {name}`, or `/mcp login {name}` in the app.")
        self.challenge = challenge
