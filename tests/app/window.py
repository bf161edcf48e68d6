import os
import select
import subprocess
import time

import pyte
import pytest

from tests.conftest import TIANSHU
from tests.support.waiting import PATIENCE_SECONDS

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
        self.until(lambda: text in self.output)

    def sees(self, text):
        self.until(lambda: text in self.screen)

    @property
    def screen(self):
        screen = pyte.Screen(80, 24)
        pyte.ByteStream(screen).feed(self.output)
        return "\n".join("".join(screen.buffer[y][x].data for x in range(80)).rstrip() for y in range(24))

    def until(self, holds):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            assert time.monotonic() < deadline, self.screen
            if select.select([self.keyboard], [], [], 0.1)[0]:
                self.output += os.read(self.keyboard, 1 << 16)

    def types(self, keys):
        os.write(self.keyboard, keys)

    def is_restored(self):
        modes = (b"1049", b"1000", b"1003", b"1006", b"2004", b"1004")  # The other screen, the mouse, pasting, focus.
        ended = [self.output.rindex(b"\x1b[?%sl" % mode) > self.output.rindex(b"\x1b[?%sh" % mode) for mode in modes]
        return all(ended) and termios.tcgetattr(self.device) == self.settings

    def close(self):
        self.app.kill()
        self.app.wait()
        os.close(self.device)
        os.close(self.keyboard)
