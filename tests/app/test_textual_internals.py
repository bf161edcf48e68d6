"""The app reaches into Textual in a few places. If a release moves one, nothing raises: the patch just stops working.

The keyboard's parser and decoder are tried in test_keyboard.py, and the mouse, the bell and a crash in
test_real_terminal.py.
"""

import inspect
import io
import sys
import threading

import pytest
from textual.app import App
from textual.drivers._writer_thread import WriterThread
from textual.widgets import TextArea

from tianshu_tui.app import UPDATE_SECONDS, TianshuApp
from tianshu_tui.screens.keyboard import _Parser
from tianshu_tui.widgets.prompt import PromptBox


@pytest.mark.parametrize(
    ("ours", "theirs", "method"),
    [
        (TianshuApp, App, "_build_driver"),
        (TianshuApp, App, "_fatal_error"),
        (PromptBox, TextArea, "_delete_via_keyboard"),
        (_Parser, _Parser.__base__, "_sequence_to_key_events"),
    ],
)
def test_textual_still_calls_each_private_method_that_is_overridden(ours, theirs, method):
    assert method in vars(ours) and method in vars(theirs)
    assert f"self.{method}" in inspect.getsource(theirs)


async def test_a_screen_holds_only_the_apps_own_widgets():
    app, mounted = TianshuApp(pytest.fail), []
    with app._context():
        app.get_default_screen()._extend_compose(mounted)
    assert not mounted


async def test_the_screen_still_has_the_flag_that_would_draw_the_first_frame_twice(sit):
    async with sit() as user:
        user.app.screen.refresh()
        assert user.app.screen._repaint_required


async def test_the_screen_updates_as_often_as_the_app_asks(sit):
    async with sit() as user:
        assert user.app.screen._update_timer._interval == UPDATE_SECONDS


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
async def test_the_driver_outlives_a_terminal_that_refuses_its_output(monkeypatch):
    with open("/dev/full", "wb", 0) as full:
        monkeypatch.setattr(sys, "__stderr__", io.TextIOWrapper(full, write_through=True))
        driver = TianshuApp(pytest.fail)._build_driver(headless=False, inline=False, mouse=False, size=None)
        refusals = []
        monkeypatch.setattr(threading, "excepthook", refusals.append)
        writer = WriterThread(driver._file)
        writer.start()
        writer.write("a frame")
        writer.stop()
    assert not refusals and "WriterThread(self._file)" in inspect.getsource(type(driver))
