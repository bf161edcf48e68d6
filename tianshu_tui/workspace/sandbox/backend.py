"""The interface that each operating system's sandbox implements."""

import socket
from pathlib import Path
from typing import NamedTuple, Protocol

from tianshu_tui.workspace.sandbox.layout import PathLayout
from tianshu_tui.workspace.sandbox.remedies import Remedy, SetupStep


class NoSandbox(Exception):
    """Says in a few words why there is no sandbox, and how to get one."""

    def __init__(self, why: str, remedy: str, steps: tuple[SetupStep, ...] = ()) -> None:
        super().__init__(f"{why}. {remedy}")
        self.why, self.steps = why, steps


class Overlay(NamedTuple):
    folder: str
    layer: str  # It takes the writes.
    target: str  # Where both together are mounted.


class SandboxBackend(Protocol):
    name: str
    temp: str  # Where commands find the private temp folder.
    overlaid: set[str]  # The folders whose overlay could be mounted.
    trials: dict[str, str]  # More shell commands for the self-test, each under what its failure means.

    def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """Creates a socket on the network that sandboxed commands use."""

    def hide_shared(self, layout: PathLayout) -> None:
        """Hides the system's shared folders. It is called before any other entry is added to the layout."""

    def variables(self) -> dict[str, str]:
        """What commands need in their environment on this system."""

    def remedy(self) -> Remedy:
        """What to do when the sandbox cannot start a command."""

    def argv_prefix(self, layout: PathLayout, cwd: Path, *, alone: bool, offline: bool = False) -> list[str]:
        """Builds the argv prefix that confines a command. `alone` means that no other sandboxed command is running."""

    def close(self) -> None: ...
