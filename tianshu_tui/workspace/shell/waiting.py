"""Detects whether a command waits for terminal input. Outside Linux, only a password prompt can be detected."""

import os
import re
import select
import struct
import sys
import termios
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tianshu_tui.workspace.shell.process import InputWait
from tianshu_tui.workspace.shell.tree import stat_fields

assert sys.platform != "win32"

_GENERIC_SYSCALLS = {"read": (63, 65), "select": (72,), "poll": (73,), "epoll": (22, 441)}
_X86_SYSCALLS = {"read": (0, 19), "select": (23, 270), "poll": (7, 271), "epoll": (232, 281, 441)}
_BY_CPU = {"x86_64": _X86_SYSCALLS, "aarch64": _GENERIC_SYSCALLS, "riscv64": _GENERIC_SYSCALLS}
_SYSCALLS = {number: name for name, numbers in _BY_CPU.get(os.uname().machine, {}).items() for number in numbers}
_MAX_DESCRIPTORS = 256
_LOCAL_FLAGS = 3


def detect_input_wait(master: int, terminal: str, pids: Iterable[int]) -> InputWait | None:
    flags = termios.tcgetattr(master)[_LOCAL_FLAGS]
    line_mode, echo = bool(flags & termios.ICANON), bool(flags & termios.ECHO)
    states = set()
    for pid in pids:
        with suppress(OSError):
            states |= {_thread_state(thread, terminal) for thread in Path(f"/proc/{pid}/task").iterdir()}
    if "read" in states and (line_mode or "running" not in states):
        return InputWait(blocked="running" not in states, line_mode=line_mode, echo=echo)
    if "stopped" in states:
        return InputWait(blocked=True, line_mode=False, echo=echo)
    # The system calls of a setuid program such as sudo cannot be read.
    asks_password = line_mode and not echo
    if "running" not in states and (asks_password or states & {"select", "poll", "epoll"}):
        return InputWait(blocked=False, line_mode=line_mode, echo=echo)
    return None


def _thread_state(thread: Path, terminal: str) -> str | None:
    """Returns "running", "stopped", or the kind of system call in which the thread waits for the terminal."""
    with suppress(OSError, ValueError, IndexError, struct.error):
        state, _parent, group, _session, _terminal, foreground = stat_fields(str(thread))
        if state in (b"R", b"D"):
            return "running"
        if state == b"T" and group != foreground:  # It touched the terminal from the background, as under `timeout`.
            return "stopped"
        number, first, second, *_ = (int(word, 0) for word in (thread / "syscall").read_text().split())
        if call := _SYSCALLS.get(number):
            files = (os.readlink(thread / f"fd/{fd}") for fd in _awaited_fds(thread, call, first, second))
            return call if any(file in (terminal, "/dev/tty", "/dev/console") for file in files) else None
    return None


def _awaited_fds(thread: Path, call: str, first: int, second: int) -> list[int]:
    """The file descriptors that a system call with these arguments waits to read."""
    if call == "read":
        return [first]
    if call == "epoll":
        watched = re.findall(r"tfd:\s*(\d+) events:\s*(\w+)", (thread / f"fdinfo/{first}").read_text())
        return [int(fd) for fd, events in watched if int(events, 16) & select.POLLIN]
    if call == "poll":
        entries = struct.iter_unpack("ihh", _read_memory(thread, first, 8 * min(second, _MAX_DESCRIPTORS)))
        return [fd for fd, events, _ in entries if fd >= 0 and events & select.POLLIN]
    count = min(first, _MAX_DESCRIPTORS)
    bits = int.from_bytes(_read_memory(thread, second, (count + 7) // 8), "little")
    return [fd for fd in range(count) if bits >> fd & 1]


def _read_memory(thread: Path, address: int, size: int) -> bytes:
    with open(thread / "mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
