"""The errors of an MCP server. Each message is shown after the server's name, as in "it exited"."""

from typing import Any

from tianshu_tui.protocol.errors import TianshuError


class ServerError(TianshuError):
    pass


class Disconnected(ServerError):
    """The connection cannot be used again. A request that was in flight may have taken effect."""


class SessionLost(Disconnected):
    """The server rejected the request without running it, so it can be sent again."""


class LoginNeeded(ServerError):
    def __init__(self, name: str, challenge: Any) -> None:
        super().__init__(f"it needs a login. Run `tianshu mcp login {name}`, or `/mcp login {name}` in the app.")
        self.challenge = challenge
