"""What is sent while the engine is busy."""

import threading

from tests.support.model import call, say
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import TurnEnded, UserMessage
from tianshu_tui.protocol.events import PromptReturned, TerminalPrinted, TextStreamed
from tianshu_tui.protocol.ops import Interrupt, Prompt


async def test_a_message_does_not_steer_past_a_command_that_was_typed_before_it(start, model):
    model.will(say("Half an answer", hold=(hold := threading.Event())), say("Fresh."))
    user = start()
    user.types("The old task")
    await user.sees(TextStreamed)
    user.types("/clear")
    user.types("The new task")
    hold.set()
    await user.waits()
    assert "The new task" in model.requests[1].prompt and "The old task" not in model.requests[1].prompt


async def test_what_is_typed_during_a_compaction_arrives_once_and_in_order(start, model):
    summary = say("A summary of it all", hold=(hold := threading.Event()))
    model.will(say("word " * 4_000), say("More."), summary, say("One."), say("Two."))
    user = start()
    await user.asks("Begin")
    await user.asks("Go on")
    user.types("/compact")
    await soon(lambda: len(model.requests) == 3)
    user.types("first typed")
    user.types("/skill writing-plans")
    user.types("second typed")
    hold.set()
    await user.waits()
    assert [text for text in model.requests[-1].user_texts if "typed" in text] == ["first typed", "second typed"]
    assert [request.prompt.count("Follow the skill") for request in model.requests[3:]] == [0, 1]


async def test_prompts_typed_during_a_turn_arrive_once_and_in_order(start, model, project):
    waiting = call("bash", command="echo waiting; until [ -e go ]; do sleep 0.01; done")
    model.will(waiting, say("One."), say("Two."))
    user = start()

    user.types("First")
    await user.sees(TerminalPrinted)
    user.does(Prompt("Afterwards", queued=True))
    user.types("Steer")
    user.types("/status")
    (project / "go").touch()
    await user.waits()

    assert [message.text for message in user.saw(UserMessage)] == ["First", "Steer", "Afterwards"]
    assert [request.user_texts[-1] for request in model.requests] == ["First", "Steer", "Afterwards"]
    assert user.announcements.count("Session") == 1


async def test_esc_keeps_what_was_said_and_hands_back_what_was_typed_ahead(start, model):
    hold = threading.Event()
    model.will(say("Half an", hold=hold), say("Again."))
    user = start()

    user.types("Explain")
    await user.sees(TextStreamed)
    user.types("And then this")
    user.does(Interrupt())
    await user.waits()
    hold.set()
    await user.asks("Go on")

    assert user.saw(PromptReturned) == [PromptReturned("And then this")]
    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["interrupted", "done"]
    assert "Half an" in model.requests[1].prompt and "And then this" not in model.requests[1].prompt
    assert model.prefix_breaks == 0
