"""The one place where a command becomes a process."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tianshu_tui.base.values import Value

if TYPE_CHECKING:
    import psutil


class Size(Value):
    columns: int
    rows: int


class Launch(Value):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    terminal: Size | None  # None asks for pipes.
    keyboard: bool  # Whether standard input is the terminal, rather than empty.
    # It starts with wrappers, which ignore the signals that end a command and then restore them.
    shielded: bool = False
    litter: str = ""  # A file to remove if we are killed.


class Wait(Value):
    """How a command is waiting for its terminal."""

    blocked: bool  # It can do nothing else, whereas one that only listens may be waiting for the network too.
    by_line: bool
    echo: bool


class Process(Protocol):
    """A command and all that it starts. One thread owns it."""

    status: int | None  # The shell's, set once all that it printed has been read.
    raw: bool  # It has turned off the return that its terminal adds to each line feed.

    def read(self, timeout: float) -> bytes:
        """Returns early when there is output or the shell exits."""

    def members(self, *, thorough: bool = False) -> "list[psutil.Process]":
        """What is still running. A `thorough` search also finds what has detached itself."""

    def waiting(self) -> Wait | None: ...

    def type(self, keys: bytes) -> int:
        """Returns how many bytes the terminal had room for."""

    def resize(self, size: Size) -> None: ...

    def end(self) -> None:
        """Kills whatever is left of its own."""

    def close(self) -> None:
        """Ends it, and frees what it held, which takes longer."""


def spawn(launch: Launch) -> Process:
    if sys.platform != "win32":
        from tianshu_tui.workspace.shell.posix import PosixProcess

        return PosixProcess(launch)
    from tianshu_tui.workspace.shell.windows import WindowsProcess

    return WindowsProcess(launch)
