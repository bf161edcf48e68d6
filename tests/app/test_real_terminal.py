import base64
import os
import re
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from tests.app.window import Window
from tests.conftest import TIANSHU
from tests.support.model import call, say
from tests.support.programs import is_running
from tests.support.waiting import PATIENCE_SECONDS, until
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.events import EngineClosed
from tianshu_tui.screens.crash_report import save_after_failure, take_draft

termios = pytest.importorskip("termios")


@pytest.fixture
def busy(project, model):
    """The app while it runs a command, and that command's process."""
    model.will(call("bash", command="echo $$ > pid; echo $((4000 + 321)); exec sleep 600"))
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        os.write(window.keyboard, b"Go\r")
        window.shows(b"4321")
        yield window, int((project / "pid").read_text())


@pytest.mark.parametrize("how", ["ctrl+c", "SIGTERM", "SIGQUIT"])
def test_leaving_stops_the_command_restores_the_terminal_and_says_how_to_resume(busy, how):
    window, command = busy
    if how == "ctrl+c":
        window.types(b"\x03\x03")  # The second does not wait for the turn to stop.
    else:
        window.app.send_signal(getattr(signal, how))
    window.shows(b"--resume")

    assert window.app.wait(PATIENCE_SECONDS) == {"ctrl+c": 0, "SIGTERM": 143, "SIGQUIT": 131}[how]
    assert not is_running(command)
    assert window.is_restored()
    assert window.output.rindex(b"--resume") > window.output.rindex(b"\x1b[?25h")


def test_the_terminals_title_has_the_state_and_the_session_and_is_given_back(busy):
    window, _ = busy
    window.shows("\x1b]2;Working · Go · Tianshu\x1b\\".encode())
    window.types(b"\x03")
    window.shows("\x1b]2;Go · Tianshu\x1b\\".encode())
    window.types(b"\x03")
    window.shows(b"--resume")
    assert window.output.index(b"\x1b[22;2t") < window.output.rindex(b"\x1b]2;") < window.output.index(b"\x1b[23;2t")


def test_a_plan_is_read_as_markdown_edited_in_the_users_editor_and_accepted(project, model, monkeypatch):
    monkeypatch.setenv("VISUAL", "perl -pi -e 's/Test it/Test it twice/; s/server/edge/'")
    plan = call("plan_submit", steps=["Move it", "Test it"], details="The **cart** moves to the server.")
    model.will(plan, say("On it."))
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        window.types(b"/plan Move the cart\r")
        window.sees("ctrl+g edit")
        assert "The cart moves to the server." in window.screen
        window.shows("]2;Needs you · Move the cart".encode())
        window.types(b"\x07")
        window.until(lambda: "2. Test it twice" in window.screen and "1-4 choose" in window.screen)
        window.types(b"1")
        window.sees("On it.")
        assert "○ Test it twice" in window.screen
    assert "The **cart** moves to the edge." in model.requests[1].last_tool_result


def test_closing_the_terminal_stops_everything_with_no_signal_and_the_next_start_has_session_and_draft(busy, project):
    window, command = busy
    window.types(b"\x1b[200~half a thought\x1b[201~")
    window.shows(b"half a thought")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), window.keyboard)
    assert window.app.wait(PATIENCE_SECONDS) == 129
    assert not is_running(command)

    with closing(Window(project)) as window:
        window.shows(b"half a thought")
        window.shows(b"sleep 600")


FAULTY = """
import os
from tianshu_tui.cli import main
from tianshu_tui.screens.session import SessionScreen
def fail(screen):
    key = os.environ["SCRIPTED_KEY"]
    raise LookupError(key)
SessionScreen.action_cycle_mode = fail
main()
"""


def test_a_crash_cleans_up_keeps_the_draft_and_saves_a_report_without_secrets(project, model, home):
    model.will(call("bash", command="trap '' TERM HUP; echo $$ > pid; echo $((4000 + 321)); sleep 600"))
    with closing(Window(project, [sys.executable, "-c", FAULTY, "--bypass"])) as window:
        window.shows(b"$0.")
        window.types(b"Go\r")
        window.shows(b"4321")
        window.types(b"half a thought\x1b[Z")  # The command has just printed, so the words are still held back.
        window.shows(b"Your draft will be back")
        assert window.app.wait(PATIENCE_SECONDS) == 1
        assert window.is_restored()
    assert not is_running(int((project / "pid").read_text()))

    [report] = (home / ".tianshu/crashes").iterdir()
    assert str(report).encode() in window.output
    assert "LookupError" in report.read_text() and "in fail" in report.read_text()
    assert b"sk-scripted" not in report.read_bytes() + window.output
    session = re.search(rb"--resume (\S+)", window.output)[1].decode()
    with closing(Window(project, [TIANSHU, "--bypass", "--resume", session])) as window:
        window.shows(b"half a thought")
        window.shows(b"sleep 600")


@pytest.mark.parametrize(("keys", "screen"), [(b"", b"$0."), (b"\x1bOQ", b"summary"), (b"Go\r/sessions\r", b"Search:")])
def test_ctrl_z_gives_the_terminal_back_until_the_app_is_continued(project, model, keys, screen):
    model.will(say("Done."))
    shell = "import subprocess, sys; subprocess.run(sys.argv[1:], process_group=0)"
    with closing(Window(project, [sys.executable, "-c", shell, TIANSHU, "--bypass"])) as window:
        window.shows(b"$0.")
        [app] = psutil.Process(window.app.pid).children()
        try:
            window.types(keys)
            window.shows(screen)
            window.types(b"\x1a")
            window.shows(b"\x1b[?1004l")
            until(lambda: app.status() == psutil.STATUS_STOPPED)
            assert window.is_restored()
            window.output = b""
            app.resume()
            window.shows(screen)
        finally:
            app.kill()


def test_a_user_whose_window_is_behind_another_is_called_and_can_copy_the_answer(project, model, monkeypatch):
    monkeypatch.setenv("TERM_PROGRAM", "ghostty")
    model.will(say("It is **done**."))
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        assert b"\a" not in window.output.replace(b"\x1b]22;default\a", b"")
        window.types(b"Go\r\x1b[O")
        window.shows(b"\a\x1b]9;Tianshu has finished")
        window.types(b"\x19")
        window.shows(b"\x1b]52;c;" + base64.b64encode(b"It is **done**."))


@pytest.mark.parametrize(
    ("environment", "background"),
    [({"COLORTERM": "truecolor"}, b"48;2;252;252;250"), ({}, b"48;5;231"), ({"TERM": "xterm"}, b";107m")],
)
def test_the_theme_and_the_mouse_are_remembered_from_the_first_frame(
    project, model, configure, monkeypatch, environment, background
):
    configure(app={"theme": "light", "mouse": False})
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with closing(Window(project)) as window:
        window.shows(b"$0.")
        assert background in window.output.partition(b"describe a change")[0]
        assert not re.search(rb"[\[;]49m|\?1000h", window.output)
        window.types(b"/mouse on\r")
        window.shows(b"\x1b[?1000h")


def test_the_first_frame_waits_for_no_heavy_library():
    listing = "import sys, tianshu_tui.cli.run, tianshu_tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert not {"hashlib", "httpx", "markdown_it", "pydantic", "pygments", "pyte"} & set(loaded)
    assert not [
        name for name in loaded if name.endswith((".terminal", ".cockpit", "engine.panels", ".transcript_content"))
    ]


def test_the_end_of_a_long_session_waits_for_neither_the_lock_nor_the_provider():
    listing = "import sys, tianshu_tui.engine.local; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert not {"httpx", "filelock", "pydantic"} & set(loaded)


def test_a_draft_too_long_to_come_back_is_saved_and_does_not_block_the_next(project):
    paths, huge = Paths.around(project), "a line of a log\n" * 100_000
    said = save_after_failure(paths, EngineClosed(), huge, None).error
    [saved] = paths.sessions.glob("draft-*.txt")
    assert str(saved) in said and saved.read_text() == huge

    save_after_failure(paths, EngineClosed(), "half a thought", None)
    assert take_draft(paths) == "half a thought"


DRAWS_WITHOUT_THE_ENGINE = """
import sys, threading
from tianshu_tui.cli import main

class Gate:
    def find_spec(self, name, *_):
        if name == "pydantic":
            threading.Event().wait()

sys.meta_path.insert(0, Gate())
main()
"""


def test_a_reopened_session_is_drawn_even_if_importing_pydantic_never_ends(tianshu, project, model):
    model.will(call("bash", command="echo listed"), say("Look:\n\n```python\nprint('the answer')\n```"))
    assert tianshu("--bypass", "-p", "Go").returncode == 0
    with closing(Window(project, (sys.executable, "-c", DRAWS_WITHOUT_THE_ENGINE, "--continue"))) as window:
        window.sees("print('the answer')")
        assert "echo listed" in window.screen
