"""Runs a command on Linux or macOS, in its own session, on a PTY or a pipe."""

import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress

from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.process import InputWait, Launch, TerminalSize

assert sys.platform != "win32"

from tianshu_tui.workspace.shell.waiting import detect_input_wait  # noqa: E402

# This script leads the session. It outlives the shell, because a leader's exit would send SIGHUP to `server &`. Its
# stdin is a socket, on which it reports its watchdog's pid and then the shell's status. If Tianshu is killed, the
# socket closes and the watchdog kills the group. Opening the PTY by name makes it the controlling terminal, so the
# script can start with vfork and no Python runs in the child. TSTP stays ignored: nobody could resume the command.
_SUPERVISOR = """
trap '' HUP INT QUIT TERM TSTP TTIN TTOU
terminal=$1 input=$2 restored=$3 scratch=$4; shift 4
true <>"$terminal"
exec 3<&0 4>&1 >/dev/null
{ exec 4>&-; read -r _ <&3; kill -s TERM 0; command -p sleep 1; command -p rm -f "$scratch"; kill -s KILL 0; } &
echo $! >&3
(trap - $restored; exec "$@" <>"$input" >&4 2>&4 3<&- 4>&-)
set -- $?
exec 4>&-
echo $1 >&3
wait
"""
# This is more than a PTY or a pipe holds, so one read after the shell exits gets all of its output.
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
        with ExitStack() as parent_files, ExitStack() as child_files:
            self._output, writer, self._terminal = _open_output(launch.terminal)
            parent_files.callback(os.close, self._output)
            child_files.callback(os.close, writer)
            self._socket, child_socket = socket.socketpair()
            parent_files.enter_context(self._socket)
            child_files.enter_context(child_socket)
            terminal = self._terminal or os.devnull
            standard_input = terminal if launch.keyboard else os.devnull
            restored = "TTIN TTOU" if launch.shielded else "HUP INT QUIT TERM TTIN TTOU"
            arguments = [terminal, standard_input, restored, launch.temp_file, *launch.argv]
            self._supervisor = subprocess.Popen(
                [*_supervisor_shell(launch), "-c", _SUPERVISOR, "sh", *arguments],
                stdin=child_socket.fileno(),
                stdout=writer,
                stderr=subprocess.DEVNULL,
                cwd=launch.cwd,
                env={**launch.env, "TERM": "xterm-256color" if self._terminal else "dumb", tree.MARK: self._mark},
                start_new_session=True,
            )
            self._descriptors = parent_files.pop_all()
        os.set_blocking(self._output, False)
        self._selector = _Selector()
        self._selector.register(self._output, selectors.EVENT_READ)
        self._selector.register(self._socket, selectors.EVENT_READ)

    def read(self, timeout: float) -> bytes:
        ready = self._selector.select(timeout)
        if any(key.fileobj is self._socket for key, _ in ready):
            self._read_report()
        elif not ready and self.status is None and self._supervisor.poll() is not None:
            self._set_status(_KILLED)
        batch = bytearray()
        while self._output_open and len(batch) < _BATCH_BYTES:
            try:
                piece = os.read(self._output, _BATCH_BYTES)
            except BlockingIOError:
                break
            except OSError:  # Linux reports the end of a PTY as an error.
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

    def members(self, *, thorough: bool = False) -> tree.Processes:
        pids = self._session_pids()
        held_by_detached = self._output_open and not pids and sys.platform == "linux"
        if thorough or held_by_detached:
            pids |= tree.related_pids(pids, self._mark) - self._supervisor_pids()
        return tree.live_processes(pids)

    def waiting(self) -> InputWait | None:
        if not (self._terminal and self._output_open):
            return None
        return detect_input_wait(self._output, self._terminal, self._session_pids())

    def type(self, keys: bytes) -> int:
        try:
            return os.write(self._output, keys)
        except BlockingIOError:
            return 0
        except OSError:  # The output is a pipe, or nobody has the terminal open.
            return len(keys)

    def resize(self, size: TerminalSize) -> None:
        if self._terminal:
            termios.tcsetwinsize(self._output, (size.rows, size.columns))

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._supervisor.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._descriptors.close()
        self._supervisor.wait()

    def _read_report(self) -> None:
        report = self._socket.recv(64)
        self._reports += report
        if self._reports.count(b"\n") == 2:
            self._set_status(int(self._reports.split()[1]))
        elif not report:
            self._set_status(_KILLED)

    def _set_status(self, status: int) -> None:
        self.status = status
        self._selector.unregister(self._socket)

    def _supervisor_pids(self) -> set[int]:
        return {self._supervisor.pid, *map(int, self._reports.split()[:1])}

    def _session_pids(self) -> set[int]:
        found = set()
        for pid in tree.all_pids():
            with suppress(OSError):
                if os.getsid(pid) == self._supervisor.pid:
                    found.add(pid)
        return found - self._supervisor_pids()


def _supervisor_shell(launch: Launch) -> list[str]:
    """Picks the supervisor's shell. dash is fastest, but drops variables with names like `spring.profiles.active`.

    The supervisor runs outside the sandbox, so it uses nothing from the user's PATH, which may lead into the project.
    """
    has_odd_names = not all(name.isascii() and name.isidentifier() for name in launch.env)
    if has_odd_names and (bash := shutil.which("bash", path=os.defpath)):
        return [bash, "--norc", "-p"]  # With -p, exported functions and options only affect the command.
    return ["/bin/sh"]


def _open_output(size: TerminalSize | None) -> tuple[int, int, str | None]:
    """Returns our descriptor, the command's, and the terminal's name, which is None for a pipe."""
    if size:
        with suppress(OSError):
            master, slave = os.openpty()
            modes = termios.tcgetattr(slave)
            # The kernel's newline translation makes long output six times slower.
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST
            # IGNBRK has no effect on a PTY. cfmakeraw clears it, which tells us that the program asked for raw mode.
            modes[_INPUT_FLAGS] |= termios.IGNBRK
            termios.tcsetattr(slave, termios.TCSANOW, modes)
            termios.tcsetwinsize(slave, (size.rows, size.columns))
            return master, slave, os.ttyname(slave)
    return *os.pipe(), None
