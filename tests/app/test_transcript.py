import json
import subprocess

import pytest
from textual import events

from tests.support.model import call, say
from tests.support.programs import require
from tests.support.waiting import until
from tianshu_tui.protocol.entries import Compacted, Reply, ToolResult, UserMessage
from tianshu_tui.protocol.events import QuestionAsked, SessionGlimpsed, SessionOpened, TextStreamed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.screens import notifications
from tianshu_tui.screens.clipboard import copy_with_programs
from tianshu_tui.widgets import keys

SENTENCE = "The total is wrong because shipping leaves the boundary out, which no test had covered until today."
CODE = "def total(items):\n    return " + " + ".join(f"items[{n}].price" for n in range(8))
ANSWER = (
    f"**Found.** {SENTENCE}\n\n```python\n{CODE}\n```\n\n1. Run:\n\n   ```sh\n   make test\n   ```\n\n运费是免费的。"
)


async def copied(user, text):
    await user.until(lambda: user.app.clipboard == text)


async def test_a_click_unfolds_a_call_under_its_heading_and_another_folds_it(sit, model):
    model.will(call("bash", command="seq -f 'row %g;' 60"), say("Counted."))
    async with sit() as user:
        user.sends("Count")
        await user.sees_the_turn_end("Counted.")
        assert "56 earlier lines" in user.screen and "row 1;" not in user.screen
        await user.pilot.click(offset=user.spot_of("Ran seq"))
        await user.sees("│ row 1;")
        await user.pilot.click(offset=user.spot_of("row 1;"))
        await user.until(lambda: "Counted." in user.screen and "more below" not in user.screen)


async def test_one_key_unfolds_all_thinking_and_summaries_those_to_come_too(sit):
    async with sit() as user:
        user.app.session.show(Compacted("summarized", 90_000, 8_000, "The cart was fixed.", ()))
        await user.sees("90,000")
        assert "cart" not in user.screen
        user.presses("ctrl+o")
        await user.sees("The cart was fixed.")
        user.app.session.show(Reply("Done.", thinking="one;\ntwo;\nthree;\nfour;"))
        await user.sees("one;")
        user.presses("ctrl+o")
        await user.until(lambda: "one;" not in user.screen and "cart" not in user.screen and "four;" in user.screen)


async def test_the_end_of_a_long_session_stays_in_place_when_the_rest_arrives(sit):
    history = tuple(entry for n in range(100) for entry in (UserMessage(f"question {n}"), Reply(f"answer {n}")))
    async with sit() as user:
        user.app.session.show(SessionGlimpsed(history[-20:]))
        await user.sees("answer 99")
        glimpsed = user.screen
        user.app.session.show(SessionOpened("long", "shop", history))
        assert user.screen == glimpsed
        user.presses("ctrl+f", *"question 12")
        await user.sees("answer 12")


async def test_a_search_goes_back_through_a_long_session_and_into_folded_output(sit):
    history = [entry for n in range(1000) for entry in (UserMessage(f"question {n}"), Reply(f"answer {n}"))]
    output = "".join(f"row {n}{' Needle here' if n == 150 else ''}\n" for n in range(300))
    history[10:10] = [ToolResult("1", "bash", output, title="make")]
    history[900:900] = [Reply("word " * 14 + "needle here, across the wrap")]
    async with sit() as user:
        user.app.session.show(SessionOpened("long", "shop", tuple(history)))
        user.presses(*"a draft")
        await user.sees("answer 999")
        user.presses("ctrl+f", *"needle here")
        await user.until(lambda: "2 of 2" in user.screen and "/ needle here" in user.screen)
        await user.until(lambda: user.style_of("needle").reverse and user.style_of("here").reverse)
        user.presses("up")
        await user.sees("row 150 Needle here")
        user.presses(*"x")
        await user.sees("no match")
        user.presses("escape")
        await user.until(lambda: "no match" not in user.screen)
        user.presses("!")
        await user.sees("❯ a draft!")
        assert "row 150" in user.screen


async def test_keys_copy_an_answer_its_code_or_any_block_as_it_was_written(sit, model):
    model.will(say(ANSWER))
    async with sit() as user:
        user.sends("Why?")
        await user.sees_the_turn_end("运费")
        user.presses("ctrl+y")
        await copied(user, ANSWER)
        user.presses("ctrl+s", "x")
        await copied(user, "make test")
        user.presses("x")
        await copied(user, CODE)
        user.presses("up", "c")
        await copied(user, "Why?")
        assert "❯▌Why?" in user.screen and user.draft == ""


async def test_dragging_copies_text_without_glyphs_bars_or_the_windows_line_breaks(sit):
    async with sit() as user:
        user.app.session.show(Reply(ANSWER))
        await user.sees("运费")
        user.drags("● Found", "items[7].price")
        await copied(user, f"Found. {SENTENCE}\n\n{CODE}")
        user.drags("费是", "免费")
        await copied(user, "费是免费")
        user.app.session.show(TextStreamed("More."))
        await user.sees("● More.")
        assert user.style_of("费是免费").reverse
        user.presses("ctrl+c")
        await user.until(lambda: not user.style_of("费是免费").reverse)
        await user.pilot.double_click(offset=user.spot_of("oundary"))
        await copied(user, "boundary")
        assert user.app.return_value is None


def test_inside_tmux_a_copy_lands_in_its_buffer(tmp_path, monkeypatch):
    require("tmux")
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    tmux = ["tmux", "-S", "socket"]
    subprocess.run([*tmux, "new-session", "-d", "sleep 600"], check=True)
    try:
        monkeypatch.setenv("TMUX", "socket,0,0")
        copy_with_programs("运费\nfree")
        assert (
            until(lambda: subprocess.run([*tmux, "show-buffer"], capture_output=True).stdout) == "运费\nfree".encode()
        )
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


async def test_a_theme_repaints_every_cell_at_once_and_is_saved(sit, home):
    def backgrounds():
        return {part.style.bgcolor and part.style.bgcolor.name for row in user.strips for part in row if part.text}

    async with sit() as user:
        user.sends("/theme light")
        await user.until(lambda: backgrounds() == {"#fcfcfa"})
        assert json.loads((home / ".tianshu/config.json").read_text())["app"] == {"theme": "light"}
        user.sends("/theme terminal")
        await user.until(lambda: backgrounds() <= {None, "default"})
        user.sends("/theme sepia")
        await user.sees("There is no theme sepia.")


@pytest.mark.parametrize("away_seconds", [0.05, 600])
async def test_an_approval_rings_only_once_the_user_has_been_silent_for_long(sit, model, monkeypatch, away_seconds):
    monkeypatch.setattr(notifications, "AWAY_SECONDS", away_seconds)
    rung = []
    monkeypatch.setattr(notifications.AwayNotifier, "_notify", lambda self, words: rung.append(words))
    model.will(call("write_file", path="a", content="x\n"))
    async with sit(Mode.DEFAULT) as user:
        user.sends("Go")
        await user.sees("y allow")
        await user.until(lambda: rung == (["Tianshu needs your approval"] if away_seconds < 1 else []))


async def test_a_rebound_key_searches_and_a_dialog_ends_a_search_in_a_window_behind(sit, configure, monkeypatch):
    monkeypatch.setattr(keys, "rebound", {})
    configure(keys={"search": "f3"})
    async with sit() as user:
        await user.until(lambda: keys.rebound)
        user.presses("f3", *"zebra")
        await user.sees("no match")
        user.app.post_message(events.AppBlur())
        await user.until(lambda: user.app.focused is None)
        user.app.session.show(QuestionAsked("q", "Which?", ("red",)))
        await user.until(lambda: "Which?" in user.screen and "zebra" not in user.screen)
