"""A person answers, drives and starts commands."""

import sys
from contextlib import closing

import psutil
import pytest

from tests.app.window import Window
from tests.support.model import call, say
from tests.support.programs import is_running, require
from tianshu_tui.widgets import early_keys, terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows who waits for input")

HAS_KEYS = "Your keys go to the command"
LOGIN = 'read -p "Name: " name; read -sp "Password: " secret; echo; echo "$name has ${#secret}"'


@pytest.fixture
def window(project, model):
    with closing(Window(project)) as opened:
        opened.shows(b"$0.")
        yield opened


def stored(home):
    return b"".join(path.read_bytes() for path in (home / ".tianshu").rglob("*") if path.is_file())


def test_on_a_real_terminal_a_prompting_program_is_answered_and_the_password_is_kept_nowhere(window, model, home):
    model.will(call("bash", command=LOGIN), say("Signed in."))
    window.types(b"Sign in\r")
    window.sees(HAS_KEYS)
    window.types("艾达\r".encode())
    window.sees("unseen")
    window.types(b"hunter2\r")
    window.sees("Signed in.")

    assert "艾达 has 7" in model.requests[-1].prompt
    assert b"has 7" in stored(home)
    assert b"hunter2" not in model.requests[-1].raw + stored(home) + window.output


@pytest.mark.parametrize("read", ["read -sp 'Password: ' s", "echo Password:; sleep 0.3; read -s s"])
def test_on_a_real_terminal_a_password_that_is_typed_at_once_reaches_only_the_command(window, model, home, read):
    model.will(call("bash", command=f"printf 'Your '; {read}; echo; echo length ${{#s}}"), say("Signed in."))
    window.types(b"Sign in\r")
    window.sees("Your Password:")
    window.types(b"hunter2\r")
    window.sees("Signed in.")

    assert "length 7" in model.requests[-1].prompt
    assert b"hunter2" not in model.requests[-1].raw + stored(home) + window.output


@pytest.mark.parametrize(
    ("draft", "then", "shown", "left"),
    [
        ("", "read -s s; echo got-$s", "got-ab", ""),
        ("mine", "read -s s; echo got-$s", "got-ab", "mine"),
        ("mine ", "echo working; sleep 600", "mine ab", ""),
    ],
)
async def test_keys_that_follow_a_commands_output_go_to_it_only_if_it_then_waits(
    sit, project, monkeypatch, draft, then, shown, left
):
    monkeypatch.setattr(early_keys, "HOLD_SECONDS", 600)
    monkeypatch.setattr(early_keys, "WRITING_SECONDS", 0)
    async with sit() as user:
        user.sends(f"!w() {{ until [ -e $1 ]; do sleep 0.02; done; }}; w one; printf 'Key%s' :; w two; {then}")
        await user.sees(" Running · ")
        user.presses(*draft)
        await user.until(lambda: user.draft == draft)
        (project / "one").touch()
        await user.sees("Key:")
        await user.pilot.press("a", "x", "backspace", "b", "enter")
        assert user.draft == draft
        (project / "two").touch()
        await user.until(lambda: shown in user.screen and user.draft == left)


@pytest.mark.parametrize(("printed", "kept"), [(r"built\n", "ab\npasted"), ("Password: ", ""), (r"Password:\n", "")])
async def test_held_keys_are_saved_with_the_draft_unless_they_may_be_a_password(sit, monkeypatch, printed, kept):
    monkeypatch.setattr(early_keys, "HOLD_SECONDS", 600)
    async with sit() as user:
        user.sends(f"!printf '{printed}'; sleep 600")
        await user.sees(f"│ {printed[:5]}")
        user.presses("a", "x", "backspace", "b", "enter")
        user.pastes("pasted")
        await user.pilot.pause()
        assert (user.draft, user.app.session.unsent_text) == ("", kept)


def test_on_a_real_terminal_vim_gets_escape_and_arrows_and_the_model_gets_none_of_its_screen(window, model, project):
    (project / "notes").write_text("first private line\nsecond\n")
    model.will(say("Noted."))
    window.types(f"!{require('vim')} --clean -n notes\r".encode())
    window.sees(HAS_KEYS)
    window.types("\x1b[BA 你好".encode())
    window.sees("│ second 你好")
    window.sees("-- INSERT --")  # Else the wait for it to go ends at once, and Esc and the colon arrive as one key.
    window.types(b"\x1b")
    window.until(lambda: "INSERT" not in window.screen)
    window.types(b":wq\r")
    window.sees("✓ You ran")
    window.types(b"What now?\r")
    window.sees("Noted.")

    assert (project / "notes").read_text() == "first private line\nsecond 你好\n"
    assert "The user ran" in model.requests[0].prompt and "private" not in model.requests[0].prompt


def test_on_a_real_terminal_a_job_ends_with_the_app(window, model, project):
    model.will(call("bash", command="echo $$ > pid; exec sleep 600", background=True), say("Serving."))
    window.types(b"Serve\r")
    window.until(lambda: all(text in window.screen for text in ("Serving.", "1 job running", "Ask, or describe")))
    window.types(b"\x03")
    window.sees("Leaving stops 1 job")
    assert is_running(int((project / "pid").read_text()))
    window.types(b"2")
    window.shows(b"--resume")
    assert not is_running(int((project / "pid").read_text()))


async def test_less_scrolls_with_the_arrows_and_fills_the_window_after_a_resize(sit, project):
    (project / "rows").write_text("".join(f"row {number}.\n" for number in range(100)))
    async with sit() as user:
        user.sends(f"!{require('less')} rows")
        await user.sees("│ row 16.")
        await user.sees(HAS_KEYS)
        user.presses("down", "down")
        await user.until(lambda: "│ row 18." in user.screen and "row 1." not in user.screen)
        await user.pilot.resize_terminal(100, 40)
        await user.until(lambda: "│ row 34." in user.screen and "│ row 2." in user.screen)
        user.presses("q")
        await user.sees_the_turn_end("✓ You ran")
        user.presses(*"next")
        await user.until(lambda: user.draft == "next")


async def test_top_starts_each_line_at_the_left(sit):
    async with sit() as user:
        user.sends(f"!{require('top')}")
        await user.until(lambda: all(text in user.screen for text in ("│ top - ", "│ Tasks:", HAS_KEYS)))


@pytest.mark.parametrize(
    "code",
    [
        r'import curses; s = curses.initscr(); s.addstr(0, 0, "ab"); s.addstr(1, 2, "cd"); '
        "any(key != curses.KEY_RESIZE for key in iter(s.getch, None))",  # The app resizes a full-screen program.
        r'import os; os.system("stty raw -onlcr"); os.write(1, b"\x1b[?1049hab\ncd"); os.read(0, 1)',
    ],
    ids=["curses", "raw"],
)
async def test_a_line_feed_only_moves_down_for_a_program_that_asked_for_that(sit, code):
    async with sit() as user:
        user.sends(f"!{sys.executable} -c '{code}'")
        await user.sees("│ ab\n  │   cd")


async def test_a_program_is_told_where_the_cursor_is(sit):
    async with sit() as user:
        user.sends(r"""!stty -echo -icanon; printf '\n你好\033[6n'; read -d R at; echo " at ${at#*[}" """)
        await user.sees("你好 at 2;5")


async def test_a_draft_keeps_the_keyboard_until_the_printed_key_hands_it_over(sit, model, project):
    model.will(
        call("bash", command="until [ -e go ]; do sleep 0.02; done; read -p 'Sure? ' a; echo got-$a"), say("Ok.")
    )
    async with sit() as user:
        user.sends("Go")
        await user.sees("esc to stop the command")
        user.presses(*"also")
        await user.until(lambda: user.draft == "also")
        (project / "go").touch()
        await user.sees("waiting for input · ctrl+t to type")
        user.presses(*" this", "ctrl+t")
        await user.sees(f"{HAS_KEYS} · ctrl+t to leave")
        user.presses("y", "ctrl+t", *" too")
        await user.until(lambda: user.draft == "also this too" and "Sure? y" in user.screen)
        user.presses("ctrl+t")
        await user.sees(HAS_KEYS)
        user.pastes("es\n")
        await user.sees_the_turn_end("Ok.")
        assert "got-yes" in user.screen and user.draft == "also this too"


@pytest.mark.parametrize(("before", "after"), [(["f2"], []), ([*"a draft"], ["enter"])], ids=["cockpit", "draft"])
async def test_a_password_prompt_takes_the_keyboard_from_the_cockpit_or_once_the_draft_is_sent(
    sit, project, before, after
):
    async with sit() as user:
        user.sends("!until [ -e go ]; do sleep 0.02; done; read -sp 'Password: ' secret")
        await user.sees(" Running · ")
        user.presses(*before)
        await user.until(lambda: "esc close" in user.screen or user.draft == "a draft")
        (project / "go").touch()
        await user.sees("is waiting for input" if after else "unseen")
        user.presses(*after)
        await user.sees("unseen")


async def test_escape_stops_a_command_that_asks_for_a_line(sit, model):
    model.will(call("bash", command="read answer"), say("Never mind."))
    async with sit() as user:
        user.sends("Go")
        await user.sees(HAS_KEYS)
        user.presses("escape")
        await user.sees("Never mind.")
    assert "Stopped by the user" in model.requests[-1].prompt


async def test_the_apps_other_keys_go_to_a_command_that_has_the_keyboard(sit):
    async with sit() as user:
        user.sends("!stty raw -echo; head -c 6 | od -An -tx1")
        await user.sees(HAS_KEYS)
        user.presses("ctrl+c", "ctrl+z", "ctrl+o", "ctrl+f", "ctrl+r", "tab")
        await user.sees("03 1a 0f 06 12 09")


async def test_a_command_that_has_its_answer_and_works_on_gives_the_keyboard_back(sit, monkeypatch):
    monkeypatch.setattr(terminal, "LINGER_SECONDS", 0.1)
    async with sit() as user:
        user.sends("!read answer; sleep 600")
        await user.sees(HAS_KEYS)
        user.sends("y")
        await user.sees(" Running · ")
        user.presses(*"meanwhile")
        await user.until(lambda: user.draft == "meanwhile")


async def test_the_rest_of_a_password_whose_command_has_gone_is_dropped(sit, model, project, home, monkeypatch):
    monkeypatch.setattr(terminal, "TYPING_PAUSE_SECONDS", 600)
    model.will(call("bash", command="echo $$ > pid; read -sp 'Password: ' secret"), say("It gave up."))
    async with sit() as user:
        user.sends("Go")
        await user.sees("unseen")
        await user.pilot.press(*"correct")
        psutil.Process(int((project / "pid").read_text())).kill()
        await user.sees("hidden input is dropped")
        user.presses(*"horse", "enter", *"next")
        await user.until(lambda: user.draft == "next")
    assert b"horse" not in stored(home) and b"correct" not in stored(home)


async def test_a_job_is_listed_watched_and_stopped_and_the_model_misses_none_of_its_output(sit, model, project):
    serve = "until [ -e go ]; do sleep 0.02; done; echo port $((8000 + 80)); exec sleep 600"
    model.will(call("bash", command=serve, background=True), say("Started."), call("job", id=1), say("Read."))
    async with sit() as user:
        user.sends("Serve")
        await user.sees_the_turn_end("Started.")
        user.sends("/jobs")
        await user.sees("job 1 (running)")
        user.sends("/jobs 1")
        await user.sees("Job 1")
        (project / "go").touch()
        await user.sees("port 8080")
        user.sends("/jobs stop 1")
        await user.sees("job 1 (stopped)")
        user.sends("/jobs 7")
        await user.sees("There is no job 7")
        user.sends("Look")
        await user.sees("Read.")
    assert "port 8080" in model.requests[-1].prompt
