"""Whole turns with models and servers that are stricter or sloppier than most."""

import threading
from itertools import pairwise

import PIL.Image
import pytest

from tests.support.model import call, fail, say
from tianshu_tui.protocol.entries import Reply, TurnEnded
from tianshu_tui.protocol.events import TextStreamed
from tianshu_tui.protocol.ops import Interrupt


def alternates(request):
    """The rule of Mistral's template, which passes over calls and their results."""
    roles = [it["role"] for it in request.messages[1:] if it["role"] != "tool" and not it.get("tool_calls")]
    return roles == (["user", "assistant"] * len(roles))[: len(roles)]


def refusing(model, is_refused, refusal, *replies):
    """Returns the list that the accepted requests go into."""
    accepted, script = [], iter(replies)

    def answer(request):
        if is_refused(request):
            return refusal
        accepted.append(request)
        return next(script)

    model.otherwise = answer
    return accepted


def extend_each_other(requests):
    return all(after.prompt.startswith(before.prompt) for before, after in pairwise(requests))


async def test_roles_alternate_from_the_first_request_through_an_interrupt_and_a_resume(start, model, lay_out):
    lay_out({"a.txt": "A"})
    hold = threading.Event()
    replies = call("ls"), say("Half", hold=hold), say(""), say("Two."), say("Three.")
    accepted = refusing(model, lambda it: not alternates(it), fail(500, "Conversation roles must alternate"), *replies)
    user = start()

    user.types("Look at @a.txt")
    await user.sees(TextStreamed)
    user.does(Interrupt())
    await user.waits()
    hold.set()
    await user.asks("Go on")
    await user.quits()
    await (user := start(start="continue")).asks("And?")

    assert user.saw(Reply)[-1].text == "Three." and accepted[:2] == model.requests[:2] and extend_each_other(accepted)


@pytest.mark.parametrize(
    "written",
    [
        "<tool_call><function=bash><parameter=command>touch ran</parameter></function></tool_call>",
        'Now: <tool_call>\n{"name": "bash", "arguments": {"command": "touch ran"}}\n</tool_call>',
        "<tool_call>bash<arg_key>command</arg_key><arg_value>touch ran</arg_value></tool_call>",
        '[TOOL_CALLS]bash[ARGS]{"command": "touch ran"}',
        '```json\n{"name": "bash", "arguments": {"command": "touch ran"}}\n```',
    ],
)
async def test_a_call_that_is_written_as_text_never_runs_and_is_no_answer(start, model, project, written):
    model.otherwise = say(written)

    await (user := start()).asks("Go")

    assert "real tool call" in model.requests[1].user_texts[-1] and not (project / "ran").exists()
    assert user.saw(TurnEnded)[-1].outcome == "unfinished"


async def test_an_answer_may_quote_such_markup(start, model):
    model.will(say("Qwen writes `<function=bash>`:\n```\n<tool_call>{}</tool_call>\n```\nin a <tool_call> tag."))

    await (user := start()).asks("How?")

    assert user.saw(TurnEnded)[-1].outcome == "done" and len(model.requests) == 1


@pytest.mark.parametrize("kind", ["text", "thinking"])
async def test_a_reply_that_repeats_itself_is_cut_early_and_not_sent_again(start, model, never, kind):
    sentences = "I will look. " + "Let me check the file once more. " * 400
    model.otherwise = say(sentences, hold=never) if kind == "text" else say("", thinking=sentences, hold=never)

    await (user := start()).asks("Go")

    first, second = model.requests
    assert second.tokens < first.tokens + 200 and "repeating itself" in user.saw(TurnEnded)[-1].reason
    assert user.saw(Reply)[0].usage.output_tokens >= 2000


async def test_a_refused_result_is_found_and_left_out_for_good(start, model, lay_out):
    lay_out({"a.txt": "Harmless A", "b.txt": "Forbidden", "c.txt": "Harmless C"})
    reads = call("read_file", path="a.txt") + call("read_file", path="b.txt") + call("read_file", path="c.txt")
    refusal = fail(400, "Content Exists Risk")
    accepted = refusing(model, lambda it: "Forbidden" in it.prompt, refusal, reads, say("Read."), say("Yes."))

    await (user := start()).asks("Read them")
    assert "without the text of the result of read_file b.txt" in user.announcements
    await user.quits()
    sent = len(model.requests)
    await start(start="continue").asks("Still there?")

    assert len(model.requests) == sent + 1 and extend_each_other(accepted)
    assert "Harmless A" in accepted[-1].prompt and "Harmless C" in accepted[-1].prompt


async def test_a_refused_image_is_left_out_and_its_text_is_kept(start, model, configure, project):
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder", "takesImages": True}]}}})
    PIL.Image.new("RGB", (8, 8)).save(project / "a.png")
    replies = call("read_file", path="a.png"), say("I cannot see it.")
    accepted = refusing(model, lambda it: b"image_url" in it.raw, fail(400, "Invalid PNG image."), *replies)

    await start().asks("Look")

    assert "8×8" in accepted[-1].last_tool_result and "image was left out" in accepted[-1].last_tool_result


async def test_a_refusal_without_a_hint_is_looked_into_at_the_next_prompt(start, model):
    refusing(model, lambda it: "Forbidden" in it.prompt, fail(400, "Bad request"), say("Forbidden"), say("Fine."))
    user = start()

    for prompt in ("One", "Two", "Three"):
        await user.asks(prompt)

    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["done", "error", "done"]


async def test_a_refusal_with_another_cause_leaves_the_history_whole(start, model, lay_out):
    lay_out({"a.txt": "Needed"})
    model.will(call("read_file", path="a.txt"), fail(400, "This content type is unknown"))
    await (user := start()).asks("Read it")
    assert "content type" in user.saw(TurnEnded)[-1].reason
    model.will(say("Fine."))

    await user.asks("Again")

    assert "Needed" in model.requests[-1].last_tool_result


async def test_a_made_up_name_that_the_provider_refuses_does_not_end_the_session(start, model):
    refusal = fail(400, "function name is invalid, must start with a letter")
    refusing(model, lambda it: '"name": "1st"' in it.prompt, refusal, call("1st"), say("Sorry."))

    await (user := start()).asks("Go")

    assert user.saw(TurnEnded)[-1].outcome == "done"
