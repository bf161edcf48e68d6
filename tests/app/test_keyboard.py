"""Bytes as terminals really send them, on a real PTY."""

import os
import select
import sys
import threading
from contextlib import closing

import pyte
import pytest

from tests.app.window import Window, termios
from tests.support.model import call, say
from tests.support.programs import is_running
from tests.support.waiting import until
from tianshu_tui.screens.input_parser import _TolerantParser

FAMILY = "👨\u200d👩\u200d👧"

# The dialogs' clock runs until one of them is armed, and then stands still.
WITH_A_CLOCK = """
import pathlib, time
from tianshu_tui.cli import main
from tianshu_tui.widgets import dialog
arm = dialog.Dialog._arm_when_due
def arm_and_stop(self):
    arm(self)
    if self.armed:
        dialog.monotonic = lambda now=time.monotonic(): now
        pathlib.Path("armed").touch()
dialog.Dialog._arm_when_due = arm_and_stop
main()
"""


def sent(window, model, keys):
    os.write(window.keyboard, keys + b"\r")
    window.shows(b"Heard.")
    return model.requests[0].user_texts[-1]


@pytest.fixture
def opened(project, model):
    model.will(say("Heard."))
    windows = []

    def open_window():
        windows.append(Window(project))
        windows[0].shows(b"$0.")
        return windows[0]

    yield open_window
    windows[0].close()


def test_stray_bytes_and_unknown_sequences_leave_nothing_in_the_draft(opened, model):
    assert sent(opened(), model, b"a\xff\xe9b\x1b[8;24;80tc\x1b[?62;4cd\x1b\re") == "abcd\ne"


def test_a_latin_1_terminal_types_its_own_letters_and_is_drawn_in_ascii(opened, model, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    window = opened()
    assert sent(window, model, b"caf\xe9") == "café"
    assert b"\\u" not in window.output


def test_text_from_an_input_method_arrives_once_and_a_joined_emoji_stays_whole(opened, model):
    text = f"{'x' * 74}{FAMILY}你好\u3000吗"
    assert sent(opened(), model, f"{text}{FAMILY}\x7f".encode()) == text


def test_the_cursor_follows_wide_characters_over_the_wrap_column(opened):
    window = opened()
    os.write(window.keyboard, f"{'x' * 75}你好吗".encode())
    screen = pyte.Screen(80, 24)
    stream = pyte.ByteStream(screen)

    def cursor_is_behind_the_text():
        if select.select([window.keyboard], [], [], 0)[0]:
            stream.feed(os.read(window.keyboard, 1 << 16))
        row = screen.buffer[screen.cursor.y]
        return screen.cursor.x >= 2 and row[screen.cursor.x - 2].data == "吗"

    until(cursor_is_behind_the_text)
    assert "".join(screen.display).count("你") == 1


@pytest.mark.parametrize("cut", [2, 3, 5])
def test_a_sequence_split_over_two_slow_reads_is_one_key(cut, monkeypatch):
    parser, sequence = _TolerantParser(), "\x1b[1;5D"
    first = list(parser.feed(sequence[:cut]))
    monkeypatch.setattr("textual._parser.get_time", lambda: float("inf"))
    assert [key.key for key in (*first, *parser.tick(), *parser.feed(sequence[cut:]))] == ["ctrl+left"]


def test_the_editor_gets_the_terminal_and_the_whole_draft(project, model, home, monkeypatch):
    (home / "edit.py").write_text(
        "import sys\nwith open(sys.argv[1], 'a') as file: file.write(' ' + input('Editing: ') + '\\r\\n')"
    )
    monkeypatch.setenv("EDITOR", f"{sys.executable} {home}/edit.py")
    model.will(say("Heard."))
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        os.write(window.keyboard, b"\x1b[200~" + b"a\r" * 20 + b"b\x1b[201~")
        window.shows(b"21 lines")
        os.write(window.keyboard, b"\x07")
        window.shows(b"Editing: ")
        os.write(window.keyboard, b"more\n")
        window.output = b""
        window.shows(b"\x1b[?1049h")
        window.output = window.output.partition(b"\x1b[?1049h")[2]
        window.shows(b" more")
        assert sent(window, model, b"") == "a\n" * 20 + "b more"


def test_being_told_to_end_while_the_editor_is_open_restores_the_terminal(opened, project, monkeypatch):
    monkeypatch.setenv("EDITOR", "sh -c 'echo $$ > pid; echo Editing; exec sleep 600'")
    window = opened()
    os.write(window.keyboard, b"\x07")
    window.shows(b"Editing")
    window.app.terminate()
    until(lambda: window.app.poll() is not None)
    until(lambda: not is_running(int((project / "pid").read_text())))
    assert termios.tcgetattr(window.device) == window.settings


def test_a_missing_editor_is_named_and_the_draft_stays(opened, model, monkeypatch):
    monkeypatch.setenv("EDITOR", "no-such-editor")
    window = opened()
    os.write(window.keyboard, b"kept\x07")
    window.shows(b"Cannot find the editor no-such-editor")
    assert sent(window, model, b"") == "kept"


def test_what_is_typed_during_the_launch_is_in_the_draft(project, model):
    model.will(say("Heard."))
    with closing(Window(project)) as window:
        window.types(b"before the first frame")
        window.shows(b"$0.")
        assert sent(window, model, b"") == "before the first frame"


def test_rebound_keys_hold_from_the_first_key(project, model, configure):
    configure(keys={"send": "f5", "newLine": "ctrl+b"})
    model.will(say("Heard."))
    with closing(Window(project)) as window:
        window.types(b"a\x02b\x1b[15~")
        window.shows(b"Heard.")
    assert model.requests[0].user_texts[-1] == "a\nb"


def test_an_approval_that_came_behind_the_editor_takes_no_key_typed_on_leaving_it(project, model, monkeypatch):
    monkeypatch.setenv("EDITOR", "sh -c 'echo Editing; read line'")
    write = call("write_file", path="notes.txt", content="x\n")
    write.hold = threading.Event()
    model.will(write)
    with closing(Window(project, [sys.executable, "-c", WITH_A_CLOCK, "--mode", "default"])) as window:
        window.shows(b"$0.")
        window.types(b"Write\r\x07")
        window.shows(b"Editing")
        write.hold.set()
        until((project / "armed").exists)
        window.output = b""
        window.types(b"\n")
        window.shows(b"Allow write_file?")
        window.types(b"yes")
        window.shows(b"Your keys go to the draft")
    assert not (project / "notes.txt").exists()
