import json
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from textual.widgets import TextArea

from tests.support.model import say
from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.presentation.keys import EDITING_KEYS
from tianshu_tui.protocol.drafting import Complete
from tianshu_tui.widgets.pastes import Pastes

LOG = "".join(f"line {number}\n" for number in range(240))


async def test_a_slash_command_and_its_argument_complete_from_a_few_letters(sit):
    async with sit() as user:
        user.presses(*"/mde")
        await user.sees("▸ /mode ")
        user.presses("tab", *"acc")
        await user.sees("▸ acceptEdits")
        user.presses("enter")
        await user.until(lambda: user.draft == "/mode acceptEdits ")
        user.presses("enter")
        await user.sees("Mode acceptEdits")

        user.presses(*"/stus")
        await user.sees("▸ /status")
        user.presses("enter")
        await user.sees("Session  ")
        assert user.draft == "" and "Commands" not in user.screen


async def test_a_mention_is_completed_and_the_transcript_shows_only_what_was_typed(sit, model, project):
    (project / "app/[id]/(auth)").mkdir(parents=True)
    (project / "app/[id]/(auth)/my page.tsx").write_text("the page's marker\n")
    model.will(say("Seen."))
    async with sit() as user:
        user.presses(*"看看@mypg", "tab")
        await user.until(lambda: user.draft == '看看@"app/[id]/(auth)/my page.tsx" ')
        user.presses("enter")
        await user.sees("Seen.")
        assert "(1 line)" in user.screen and "marker" not in user.screen
    assert "the page's marker" in model.requests[0].prompt


async def test_esc_closes_the_palette_and_leaves_the_turn_running(sit, model, project):
    (project / "notes.md").touch()
    model.will(say("Half an answer", hold=(hold := threading.Event())))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Half")
        user.presses(*"@no")
        await user.sees("▸ notes.md")
        user.presses("escape")
        await user.until(lambda: "notes.md" not in user.screen)
        hold.set()
        await user.sees_the_turn_end("Half an answer")
        assert user.draft == "@no" and "Stopped" not in user.screen


async def test_earlier_prompts_are_recalled_and_searched_after_a_restart(sit, model):
    model.will(say("One."), say("Two."))
    async with sit() as user:
        user.sends("mend the parser")
        await user.sees_the_turn_end("One.")
        user.sends("写测试")
        await user.sees_the_turn_end("Two.")
    async with sit() as user:
        user.presses("ctrl+r")
        await user.sees("▸ 写测试")
        user.presses(*"pars", "enter")
        await user.until(lambda: user.draft == "mend the parser")
        user.presses("ctrl+c", *"unsent", "up", "up", "up")
        await user.until(lambda: user.draft == "mend the parser")
        user.presses("down", "down")
        await user.until(lambda: user.draft == "unsent")


async def test_up_moves_within_a_draft_of_several_lines(sit, model):
    model.will(say("One."))
    async with sit() as user:
        user.sends("earlier")
        await user.sees_the_turn_end("One.")
        user.presses("a", "ctrl+j", "b", "up", "!")
        await user.until(lambda: user.draft == "a!\nb")


async def test_a_large_paste_is_one_label_until_it_is_sent(sit, model):
    model.will(say("Read."))
    async with sit() as user:
        user.pastes(LOG)
        await user.sees("[Paste 1: 240 lines]")
        user.presses("backspace", *"Why ")
        await user.until(lambda: user.draft == "Why ")
        user.pastes(LOG.replace("\n", "\r"))
        await user.sees("Why [Paste 1: 240 lines]")
        user.presses("left", ":", "end", "?", "enter")
        await user.sees_the_turn_end("Read.")
        user.presses("up")
        await user.until(lambda: user.draft == "Why :[Paste 1: 240 lines]?")
    assert model.requests[0].user_texts[-1] == f"Why :{LOG}?"


@given(st.lists(st.tuples(st.text("a\n ", max_size=4), st.sampled_from([1, 12, 9_000])), max_size=5))
def test_a_prompt_that_comes_back_folded_is_sent_again_as_the_same_text(pieces):
    pastes, texts = Pastes(), [text * times for text, times in pieces]
    draft = "".join(map(pastes.collapse, texts)) + "typed" * 5_000 * (len(pieces) == 5)
    sent = pastes.expand(draft).strip()
    assert sent.startswith("".join(texts).strip())
    assert pastes.expand(pastes.collapse_again(sent)) == sent


async def test_a_dropped_image_becomes_a_label_and_reaches_the_model(sit, model, home, configure):
    configure(
        provider={
            "providers": {
                "scripted": {"models": [{"id": "coder", "takesImages": True, "price": {"input": 1, "output": 1}}]}
            }
        }
    )
    Image.new("RGB", (8, 8), "red").save(home / "screen shot.png")
    model.will(say("Red."))
    async with sit() as user:
        user.pastes("/static/logo.png ")
        user.pastes(f"{home}/screen\\ shot.png ")
        await user.sees("/static/logo.png [Image ")
        user.presses("enter")
        await user.sees("Red.")
    assert json.dumps(model.requests[0].body).count("data:image/png;base64,") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the clipboard is the user's own.")
async def test_an_image_on_the_clipboard_becomes_a_label(sit, home, monkeypatch):
    Image.new("RGB", (8, 8), "red").save(home / "held.png")
    (home / "wl-paste").write_text(f"#!/bin/sh\ncat {home}/held.png\n")
    (home / "wl-paste").chmod(0o755)
    monkeypatch.setenv("PATH", str(home), prepend=":")
    async with sit() as user:
        user.presses("ctrl+v")
        await user.until(lambda: user.draft.startswith("[Image "))


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the clipboard is the user's own.")
async def test_a_clipboard_that_cannot_be_read_says_what_to_do(sit):
    async with sit() as user:
        user.presses("ctrl+v")
        await user.sees("clipboard")
        assert user.draft == ""


async def test_during_a_turn_a_message_steers_is_queued_or_is_taken_back(sit, model):
    model.will(say("Half an answer", hold=(hold := threading.Event())), say("Steered."), say("Afterwards."))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Half")
        user.presses(*"later", "tab", *"now", "enter", *"never", "enter")
        await user.sees("waiting: never")
        assert "queued: later" in user.screen
        user.presses("up")
        await user.until(lambda: user.draft == "never" and "waiting: never" not in user.screen)
        hold.set()
        await user.sees_the_turn_end("Afterwards.")
    assert [request.user_texts[-1] for request in model.requests] == ["Go", "now", "later"]


async def test_waiting_messages_come_back_in_the_order_in_which_they_were_typed(sit, model):
    model.will(say("Half an answer", hold=(hold := threading.Event())))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Half")
        user.presses(*"one", "enter", *"two", "tab")
        await user.sees("queued: two")
        user.presses(*"three", "escape")
        await user.until(lambda: user.draft == "one\ntwo\nthree")
        hold.set()


def test_the_editing_keys_in_the_guide_are_the_text_boxs_own():
    own = {key for binding in TextArea.BINDINGS for key in binding.key.split(",")}
    assert {key for keys in EDITING_KEYS for key in keys} <= own


async def test_rebound_keys_work_and_the_guide_shows_them(sit, model, configure):
    configure(keys={"send": "ctrl+j", "newLine": "enter", "cycleMode": "F9", "editor": "ctrl+r"})
    model.will(say("Sent."))
    async with sit() as user:
        await user.sees("keys.editor")
        await user.sees("f9 mode")
        user.presses("?")
        await user.until(lambda: any("f9" in line and "permission mode" in line for line in user.screen.split("\n")))
        user.presses("escape", "shift+tab", "f9", "a", "enter", "b", "ctrl+j")
        await user.sees("Sent.")
        assert "plan" in user.screen.split("\n")[-1]
    assert model.requests[0].user_texts[-1] == "a\nb"


async def test_a_command_that_comes_back_to_the_draft_opens_no_palette(sit, model, monkeypatch):
    model.will(say("Half an answer", hold=(hold := threading.Event())))
    async with sit() as user:
        user.sends("Go")
        await user.sees("Half")
        user.sends("/compact")
        await user.until(lambda: "❯ /compact" in user.screen and not user.draft)
        asked, submit = [], LocalEngine.submit
        monkeypatch.setattr(LocalEngine, "submit", lambda engine, op: (asked.append(op), submit(engine, op)))
        user.presses("escape")
        await user.until(lambda: user.draft == "/compact" and "esc to stop" not in user.screen)
        await user.pilot.pause()
        assert Complete("command", "compact") not in asked
    hold.set()
