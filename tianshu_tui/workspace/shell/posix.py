"""A command in a session of its own, on a PTY or a pipe."""

import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.spawn import Launch, Size, Wait

assert sys.platform != "win32"

from tianshu_tui.workspace.shell.waiting import waiting_for  # noqa: E402

if TYPE_CHECKING:
    import psutil

# The keeper leads the session, and outlasts the shell because a leader's exit hangs up on `server &`. Its standard
# input is a socket, on which it reports its watcher's id and then the shell's status. If we are killed, the socket
# closes and the watcher ends the group. Opening the PTY by name makes it the controlling terminal, which lets us
# start the keeper with vfork and run no Python in the child. TSTP stays ignored: nobody could resume the command.
_KEEPER = """
trap '' HUP INT QUIT TERM TSTP TTIN TTOU
terminal=$1 input=$2 heeded=$3 litter=$4; shift 4
true <>"$terminal"
exec 3<&0 4>&1 >/dev/null
{ exec 4>&-; read -r _ <&3; kill -s TERM 0; command -p sleep 1; command -p rm -f "$litter"; kill -s KILL 0; } &
echo $! >&3
(trap - $heeded; exec "$@" <>"$input" >&4 2>&4 3<&- 4>&-)
set -- $?
exec 4>&-
echo $1 >&3
wait
"""
# More than a PTY or a pipe holds, so one batch after the shell's exit has all that it printed.
_BATCH_BYTES = 128 * 1024
_INPUT_FLAGS, _OUTPUT_FLAGS, _LOCAL_FLAGS = 0, 1, 3
_KILLED = 128 + signal.SIGKILL
# macOS cannot poll a terminal.
_Selector = selectors.SelectSelector if sys.platform == "darwin" else selectors.PollSelector


class PosixProcess:
    def __init__(self, launch: Launch) -> None:
        self.status: int | None = None
        self.raw = False
        self._mark = tree.new_mark()
        self._reports = b""
        self._output_open = True
        with ExitStack() as ours, ExitStack() as theirs:
            self._output, writer, self._terminal = _open_output(launch.terminal)
            ours.callback(os.close, self._output)
            theirs.callback(os.close, writer)
            self._socket, far_end = socket.socketpair()
            ours.enter_context(self._socket)
            theirs.enter_context(far_end)
            terminal = self._terminal or os.devnull
            standard_input = terminal if launch.keyboard else os.devnull
            heeded = "TTIN TTOU" if launch.shielded else "HUP INT QUIT TERM TTIN TTOU"
            arguments = [terminal, standard_input, heeded, launch.litter, *launch.argv]
            self._keeper = subprocess.Popen(
                [*_keeper_shell(launch), "-c", _KEEPER, "sh", *arguments],
                stdin=far_end.fileno(),
                stdout=writer,
                stderr=subprocess.DEVNULL,
                cwd=launch.cwd,
                env={**launch.env, "TERM": "xterm-256color" if self._terminal else "dumb", tree.MARK: self._mark},
                start_new_session=True,
            )
            self._descriptors = ours.pop_all()
        os.set_blocking(self._output, False)
        self._selector = _Selector()
        self._selector.register(self._output, selectors.EVENT_READ)
        self._selector.register(self._socket, selectors.EVENT_READ)

    def read(self, timeout: float) -> bytes:
        ready = self._selector.select(timeout)
        if any(key.fileobj is self._socket for key, _ in ready):
            self._hear_keeper()
        elif not ready and self.status is None and self._keeper.poll() is not None:
            self._exited(_KILLED)
        batch = bytearray()
        while self._output_open and len(batch) < _BATCH_BYTES:
            try:
                piece = os.read(self._output, _BATCH_BYTES)
            except BlockingIOError:
                break
            except OSError:  # How Linux reports the end of a PTY.
                piece = b""
            if not piece:
                self._output_open = False
                self._selector.unregister(self._output)
            batch += piece
        if self._terminal and self._output_open and b"\x1b" in batch:
            modes = termios.tcgetattr(self._output)
            made_raw = not (modes[_INPUT_FLAGS] & termios.IGNBRK or modes[_LOCAL_FLAGS] & termios.ISIG)
            self.raw = made_raw or not modes[_OUTPUT_FLAGS] & termios.ONLCR
        return bytes(batch)

    def members(self, *, thorough: bool = False) -> "list[psutil.Process]":
        pids = self._session()
        held_from_outside = self._output_open and not pids and sys.platform == "linux"
        if thorough or held_from_outside:
            pids |= tree.related(pids, self._mark) - self._helpers()
        return tree.living(pids)

    def waiting(self) -> Wait | None:
        if not (self._terminal and self._output_open):
            return None
        return waiting_for(self._output, self._terminal, self._session())

    def type(self, keys: bytes) -> int:
        try:
            return os.write(self._output, keys)
        except BlockingIOError:
            return 0
        except OSError:  # A pipe, or a terminal that nobody has open.
            return len(keys)

    def resize(self, size: Size) -> None:
        if self._terminal:
            termios.tcsetwinsize(self._output, (size.rows, size.columns))

    def end(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._keeper.pid, signal.SIGKILL)

    def close(self) -> None:
        self.end()
        self._descriptors.close()
        self._keeper.wait()

    def _hear_keeper(self) -> None:
        report = self._socket.recv(64)
        self._reports += report
        if self._reports.count(b"\n") == 2:
            self._exited(int(self._reports.split()[1]))
        elif not report:
            self._exited(_KILLED)

    def _exited(self, status: int) -> None:
        self.status = status
        self._selector.unregister(self._socket)

    def _helpers(self) -> set[int]:
        return {self._keeper.pid, *map(int, self._reports.split()[:1])}

    def _session(self) -> set[int]:
        return _in_session(self._keeper.pid) - self._helpers()


def _in_session(leader: int) -> set[int]:
    found = set()
    for pid in tree.all_pids():
        try:
            if os.getsid(pid) == leader:
                found.add(pid)
        except OSError:
            continue
    return found


def _keeper_shell(launch: Launch) -> list[str]:
    """dash starts fastest, but drops variables with names like `spring.profiles.active`.

    The keeper is outside the sandbox, so it runs nothing from the user's PATH, which may lead into the project.
    """
    if not all(name.isascii() and name.isidentifier() for name in launch.env) and (
        bash := shutil.which("bash", path=os.defpath)
    ):
        return [bash, "--norc", "-p"]  # -p: exported functions and options are for the command, not the keeper.
    return ["/bin/sh"]


def _open_output(size: Size | None) -> tuple[int, int, str | None]:
    """Our end, the command's end and, unless it has to be a pipe, the terminal's name."""
    if size:
        with suppress(OSError):
            master, slave = os.openpty()
            modes = termios.tcgetattr(slave)
            # The kernel's newline translation makes long output six times slower.
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST
            # This means nothing to a PTY. cfmakeraw clears it with OPOST, which shows that the program wants that off.
            modes[_INPUT_FLAGS] |= termios.IGNBRK
            termios.tcsetattr(slave, termios.TCSANOW, modes)
            termios.tcsetwinsize(slave, (size.rows, size.columns))
            return master, slave, os.ttyname(slave)
    return *os.pipe(), None
