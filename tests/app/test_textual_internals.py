"""The private names of Textual that the app uses. If a release moves one, nothing raises: the patch just stops working.

pyproject.toml therefore holds Textual to one minor version. These tests check that it still uses each name. The input
parser and decoder are exercised in test_keyboard.py, and the mouse and a crash in test_real_terminal.py.
"""

import inspect
import io
import re
import sys
import threading

import pytest
import textual.screen
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers._writer_thread import WriterThread

from tianshu_tui.app import UPDATE_SECONDS, TianshuApp
from tianshu_tui.screens.tty import PlatformDriver, TerminalDriver

PRIVATE_NAMES = [
    (textual.screen.Screen, "UPDATE_PERIOD"),
    (App, "self._handle_exception"),
    (App, "self._fatal_error"),
    (PlatformDriver, "self._file"),
    (PlatformDriver, "self._mouse"),
    (PlatformDriver, "self._enable_mouse_support"),
    (PlatformDriver, "self._disable_mouse_support"),
    (XTermParser, "self._sequence_to_key_events"),
]
if sys.platform != "win32":
    PRIVATE_NAMES += [(PlatformDriver, "XTermParser"), (PlatformDriver, "getincrementaldecoder")]


@pytest.mark.parametrize(("owner", "name"), PRIVATE_NAMES)
def test_textual_still_uses_each_private_name(owner, name):
    assert re.search(rf"\b{re.escape(name)}\b", inspect.getsource(owner))


async def test_the_screen_updates_as_often_as_the_app_asks(sit):
    async with sit() as user:
        assert user.app.screen._update_timer._interval == UPDATE_SECONDS


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
async def test_the_driver_outlives_a_terminal_that_refuses_its_output(monkeypatch):
    with open("/dev/full", "wb", 0) as full:
        monkeypatch.setattr(sys, "__stderr__", io.TextIOWrapper(full, write_through=True))
        driver = TerminalDriver(TianshuApp(pytest.fail))
        refusals = []
        monkeypatch.setattr(threading, "excepthook", refusals.append)
        writer = WriterThread(driver._file)
        writer.start()
        writer.write("a frame")
        writer.stop()
    assert not refusals and "WriterThread(self._file)" in inspect.getsource(PlatformDriver)
