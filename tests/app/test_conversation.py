import threading

import pytest
from textual import events

from tests.support.files import put
from tests.support.model import call, fail, say
from tianshu_tui.protocol.entries import Reply, UserMessage
from tianshu_tui.protocol.events import SessionOpened, TextStreamed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.widgets.blocks import Piece


async def test_an_answer_shows_while_it_streams_and_again_after_a_restart(sit, model, project):
    (project / "a.txt").write_text("one\n")
    hold = threading.Event()
    model.will(call("read_file", path="a.txt"), say("## Found\n\nIt says **one**.", thinking="Let me see.", hold=hold))
    async with sit() as user:
        user.sends("What is in a.txt?")
        await user.sees("It says one.")
        assert "Writing" in user.screen
        hold.set()
        await user.sees_the_turn_end("∴ Let me see.")
        before = user.screen.partition("❯ What is in a.txt?")[2].partition("◇")[0]
        assert "✓ Read a.txt" in before
    async with sit(start="continue") as user:
        await user.sees(before.rstrip())


async def test_what_is_typed_and_sent_before_the_engine_is_up_is_kept(sit, model):
    model.will(say("Here now."))
    ready = threading.Event()
    async with sit(ready=ready) as user:
        user.sends("Anyone there?")
        user.presses(*"next")
        await user.sees("waiting: Anyone there?")
        ready.set()
        await user.sees_the_turn_end("Here now.")
        assert "waiting" not in user.screen
        assert user.draft == "next"


async def test_a_paste_and_new_line_keys_grow_the_draft_without_sending(sit, model):
    model.will(say("Got it."))
    async with sit() as user:
        user.pastes("one\rtwo\r")
        user.presses(*"你好x", "backspace", "ctrl+j", "a", "shift+enter", "b")
        await user.sees("❯ one\n  two\n  你好\n  a\n  b")
        assert not model.requests
        user.presses("enter")
        await user.sees("Got it.")
    assert "one\\ntwo\\n你好\\na\\nb" in model.requests[0].prompt


async def test_ctrl_c_clears_the_draft_and_then_quits(sit):
    async with sit() as user:
        user.presses(*"never mind", "ctrl+c", *"x")
        await user.until(lambda: user.draft == "x")
        assert user.app.return_value is None
        user.presses("ctrl+c", "ctrl+c")
        await user.until(lambda: user.app.return_value is not None)


async def test_shift_tab_cycles_the_mode_and_a_command_stands_above_its_output(sit):
    async with sit(Mode.DEFAULT, size=(80, 40)) as user:
        user.presses("shift+tab")
        await user.sees("acceptEdits · scripted/coder")
        user.sends("/status")
        await user.until(lambda: "Project" in user.screen.partition("❯ /status")[2])


async def test_a_running_command_shows_in_colour_and_esc_stops_only_the_command(sit, model):
    progress = r"printf 'at 10%%\rat \033[32m%d%%\033[0m\nnext\n' $((90 + 9)); sleep 600"
    model.will(call("bash", command=progress), say("It was stopped."))
    async with sit() as user:
        user.sends("Build")
        await user.sees("  │ at 99%\n  │ next")
        assert user.style_of("99%").color.name == "green"
        assert "esc to stop the command, ctrl+c the turn" in user.screen
        user.presses("escape")
        await user.sees_the_turn_end("It was stopped.")


async def test_double_esc_stops_the_turn_and_hands_a_waiting_prompt_back(sit, model):
    model.will(call("bash", command="echo $((6 * 7)); sleep 600"))
    async with sit() as user:
        user.sends("Build")
        await user.sees("│ 42")
        user.sends("then deploy")
        await user.sees("waiting: then deploy")
        user.presses("escape", "escape")
        await user.sees("Go back to before")
        user.presses("escape")
        await user.sees_the_turn_end("❯ then deploy")
        assert user.draft == "then deploy"
    assert len(model.requests) == 1


async def test_a_retry_counts_down_and_what_was_cut_off_is_not_doubled(sit, model):
    answer = "The first half of it, and the second half."
    model.will(say(answer, cut_after=2), fail(429, "Slow down.", Retry_After="1"), say(answer))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Slow down.")
        assert "Retrying" in user.screen
        await user.sees_the_turn_end(answer)
        assert user.screen.count("The first half") == 1


async def test_brackets_and_escapes_are_shown_as_they_were_written(sit, model):
    model.will(
        call("bash", command="echo '[/] [a=1,'") + call("read_file", path="[bold"),
        say("[red]x[/] \x1b[2J &#x202e;"),
        fail(400, "Bad [/b] request"),
    )
    async with sit(size=(100, 40)) as user:
        user.sends("[/] hi")
        await user.sees_the_turn_end(r"[red]x[/] \x1b[2J \u202e")
        user.sends("again")
        await user.sees("Bad [/b] request")
        for text in ("❯ [/] hi", "Ran echo '[/] [a=1,'", "│ [/] [a=1,", "✗ Could not read [bold"):
            assert text in user.screen


async def test_a_long_session_lays_out_only_what_is_seen_and_stays_put_while_scrolled_up(sit, monkeypatch):
    history = [entry for n in range(1000) for entry in (UserMessage(f"question {n}"), Reply(f"answer **{n}**"))]
    laid_out, strips = set(), Piece.strips
    monkeypatch.setattr(Piece, "strips", lambda piece, width: laid_out.add(piece) or strips(piece, width))
    async with sit() as user:
        session = user.app.session
        session.show(SessionOpened("long", "shop", tuple(history)))
        await user.sees("answer 999")
        user.presses("pageup")
        session.transcript.post_message(events.MouseScrollUp(None, 1, 1, 0, 0, 0, False, False, False))
        await user.until(lambda: "more below" in user.screen and "question 990" in user.screen)
        view = user.screen.partition("──")[0]

        for n in range(50):
            session.show(TextStreamed(f"Streamed paragraph {n}.\n\n"))
        user.presses(*"typing")
        await user.sees("❯ typing")
        assert user.screen.partition("──")[0] == view

        await user.pilot.resize_terminal(60, 30)
        await user.sees("question 990")
        assert len(laid_out) < 60
        user.presses(*["pagedown"] * 8)
        await user.until(lambda: "Streamed paragraph 49." in user.screen and "more below" not in user.screen)


async def test_the_view_stays_put_inside_a_code_block_that_goes_on_and_closes(sit):
    async with sit() as user:
        session = user.app.session
        session.show(TextStreamed("```\n"))
        for n in range(600):
            session.show(TextStreamed(f"line {n};\n"))
            session.transcript.paint()
            if n == 100:
                user.presses("pageup")
                await user.sees("more below")
                view = user.screen
        session.show(TextStreamed("```\n\nThe end."))
        session.transcript.paint()
        assert "line 70;" in view
        assert user.screen == view
        user.presses("ctrl+end")
        await user.sees("line 599;\n\n  The end.")


async def test_a_paste_reaches_the_draft_while_the_window_is_not_in_front(sit):
    async with sit() as user:
        user.app.post_message(events.AppBlur())
        await user.until(lambda: user.app.focused is None)
        user.pastes("shot.png")
        await user.sees("❯ shot.png")


async def test_code_gains_its_colours_once_the_language_is_loaded(sit, model):
    model.will(say("```rust\nfn main() {}\n```\n```no-such-language\nplain words\n```"))
    async with sit() as user:
        user.sends("Go")
        await user.sees_the_turn_end("plain words")
        await user.until(lambda: user.style_of("fn").color is not None)


async def test_no_color_leaves_only_the_terminals_own(sit, model, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    model.will(say("# Title\n\n```python\nimport os\n```"))
    async with sit() as user:
        user.sends("Go")
        await user.sees("import os")
        colours = {segment.style.color for strip in user.strips for segment in strip if segment.style}
        assert all(colour is None or colour.is_default for colour in colours)


async def test_a_goal_is_shown_once_as_it_will_be_when_the_session_is_reopened(sit, model):
    model.will(answer := say("Begun."))
    answer.hold = threading.Event()
    async with sit() as user:
        user.sends("/goal tidy the notes")
        await user.sees("Begun.")
        assert user.screen.count("❯ /goal tidy the notes") == 1 and "❯ tidy" not in user.screen
    answer.hold.set()


async def test_a_command_that_waits_for_the_turn_says_so(sit, model):
    model.will(say("Thinking it over.", hold=(hold := threading.Event())))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Thinking it over.")
        user.sends("/clear")
        await user.sees("/clear waits for the turn to end.")
        hold.set()
        await user.sees("This is a new session.")


@pytest.mark.parametrize(
    ("typed", "instruction"), [("/init be brief", "newcomer"), ("/team add tax", "subagent"), ("/tidy up", "Sweep")]
)
async def test_a_command_that_prompts_the_model_is_shown_as_typed(sit, model, home, typed, instruction):
    put(home, {".tianshu/commands/tidy.md": "Sweep $ARGUMENTS"})
    model.will(say("Finished."))
    async with sit() as user:
        user.sends(typed)
        await user.sees_the_turn_end("Finished.")
        assert user.screen.count(f"❯ {typed}") == 1 and instruction not in user.screen
    assert instruction in model.requests[0].prompt and typed not in model.requests[0].prompt

    async with sit(start="continue") as user:
        await user.sees(f"❯ {typed}")
        assert instruction not in user.screen
        user.sends("/rewind 1")
        await user.until(lambda: user.draft == typed)


async def test_a_prompt_that_nobody_typed_is_shown_as_a_notice(sit):
    async with sit() as user:
        user.app.session.show(UserMessage("Ended in the background: job 1.", automatic=True))
        await user.sees("Ended in the background")
        assert "❯ Ended" not in user.screen
