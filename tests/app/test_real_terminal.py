import os
import select
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from tests.conftest import TIANSHU
from tests.support.model import call
from tests.support.user import PATIENCE_SECONDS

termios = pytest.importorskip("termios")


class Window:
    """The real command on a real PTY."""

    def __init__(self, folder, command=(TIANSHU, "--bypass")):
        self.keyboard, self.device = os.openpty()
        termios.tcsetwinsize(self.device, (24, 80))
        self.settings = termios.tcgetattr(self.device)
        self.output = b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        self.app = subprocess.Popen(command, cwd=folder, start_new_session=True, **streams)

    def shows(self, text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self.output:
            assert time.monotonic() < deadline, self.output[-2000:]
            if select.select([self.keyboard], [], [], 0.1)[0]:
                self.output += os.read(self.keyboard, 1 << 16)

    def close(self):
        self.app.kill()
        self.app.wait()
        os.close(self.device)
        os.close(self.keyboard)


@pytest.fixture
def busy(project, model):
    """The app while it runs a command, and that command's process."""
    model.will(call("bash", command="echo $$ > pid; echo $((4000 + 321)); exec sleep 600"))
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        os.write(window.keyboard, b"Go\r")
        window.shows(b"4321")
        yield window, int((project / "pid").read_text())


@pytest.mark.parametrize("how", ["ctrl+c", "SIGTERM"])
def test_leaving_stops_the_command_restores_the_terminal_and_says_how_to_resume(busy, how):
    window, command = busy
    if how == "ctrl+c":
        os.write(window.keyboard, b"\x03")
    else:
        window.app.terminate()
    window.shows(b"--resume")
    window.app.wait(PATIENCE_SECONDS)

    assert not psutil.pid_exists(command)
    assert termios.tcgetattr(window.device) == window.settings
    for mode in (b"1049", b"1000", b"1003", b"1006", b"2004"):  # The other screen, the mouse, pasting.
        assert window.output.rindex(b"\x1b[?%sl" % mode) > window.output.rindex(b"\x1b[?%sh" % mode)
    assert window.output.rindex(b"--resume") > window.output.rindex(b"\x1b[?25h")


def test_closing_the_terminal_stops_the_command_and_the_app(busy):
    window, command = busy
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), window.keyboard)
    window.app.send_signal(signal.SIGHUP)
    window.app.wait(PATIENCE_SECONDS)
    assert not psutil.pid_exists(command)


def test_a_fault_restores_the_terminal_and_is_reported_without_the_values_of_variables(project):
    script = """
from tianshu_tui.app import run_app
def connect():
    key = "-".join(["sk", "secret"])
    raise LookupError("Out of order")
print(run_app(connect).error)
"""
    with closing(Window(project, [sys.executable, "-c", script])) as window:
        window.shows(b"stopped unexpectedly")
        assert b"LookupError: Out of order" in window.output.rpartition(b"\x1b[?1049l")[2]
        assert b"sk-secret" not in window.output
        assert termios.tcgetattr(window.device) == window.settings


def test_the_first_frame_waits_for_no_heavy_library():
    listing = "import sys, tianshu_tui.cli.run, tianshu_tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "httpx", "markdown_it", "pygments", "pyte"} & set(loaded)
