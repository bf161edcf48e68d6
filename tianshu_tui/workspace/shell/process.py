"""The interface to a command's process, which `posix` and `windows` implement."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.shell import tree


class TerminalSize(Value):
    columns: int
    rows: int


class Launch(Value):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    terminal: TerminalSize | None  # None asks for pipes.
    keyboard: bool  # Whether standard input is the terminal, rather than empty.
    # The command starts with sandbox wrappers, which ignore the terminating signals and then restore them.
    shielded: bool = False
    temp_file: str = ""  # A file to remove if Tianshu is killed.


class InputWait(Value):
    """How a command is waiting for its terminal."""

    blocked: bool  # False if it only polls the terminal, and so may be waiting for the network too.
    line_mode: bool
    echo: bool


class Process(Protocol):
    """A command and all that it starts. One thread owns it."""

    status: int | None  # The shell's exit status, set once all of its output has been read.
    raw: bool  # The program has turned off the terminal's translation of LF to CRLF.

    def read(self, timeout: float) -> bytes:
        """Returns early when there is output or the shell exits."""

    def members(self, *, thorough: bool = False) -> tree.Processes:
        """The processes that still run. A `thorough` search also finds those that detached themselves."""

    def waiting(self) -> InputWait | None: ...

    def type(self, keys: bytes) -> int:
        """Returns how many bytes the terminal had room for."""

    def resize(self, size: TerminalSize) -> None: ...

    def kill(self) -> None:
        """Kills what is left of its process group."""

    def close(self) -> None:
        """Kills it and frees its resources, which takes longer than `kill`."""
