"""What each system's sandbox provides."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from tianshu_tui.workspace.sandbox.layout import Layout


class Unavailable(Exception):
    """Why there is no sandbox, in a few words, and how to get one."""

    def __init__(self, why: str, remedy: str) -> None:
        super().__init__(f"{why}. {remedy}")
        self.why = why


class Backend(Protocol):
    name: str
    temp: str  # Where commands find the private temp folder.

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """One that belongs to the network that commands are on."""

    def cover(self, layout: "Layout") -> None:
        """Puts the system's shared folders out of sight, before anything else is laid out."""

    def wrapper(self, layout: "Layout", cwd: Path, *, alone: bool) -> list[str]:
        """The words to put before a command. It is `alone` if no other is running in the sandbox."""

    def close(self) -> None: ...
