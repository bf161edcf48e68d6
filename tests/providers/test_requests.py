import base64
import io
import json

import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.providers.talk import PREFIX, Talk
from tests.support.model import Scripted, call, say, stream
from tests.support.received import Received
from tests.support.streams import chunk
from tianshu_tui.protocol.entries import Image, Notice, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers import encoder
from tianshu_tui.providers.connect import ProviderConnection

THOUGHT = "A private thought."
THINKS_AND_CALLS = say("Looking.", thinking=THOUGHT) + call("read_file", path="a.py")


def picture(path, size=(8, 8)):
    PIL.Image.new("RGB", size, "red").save(path, "PNG")
    return Image(str(path), "image/png")


def sent_pictures(request):
    words = request.raw.replace(b",", b'"').split(b'"')
    return [PIL.Image.open(io.BytesIO(base64.b64decode(word))) for word in words if word[:4] in (b"iVBO", b"/9j/")]


async def test_reasoning_goes_back_unchanged_also_after_a_resume(model, talk_to, protocol):
    model.will(THINKS_AND_CALLS, say("Done.", thinking="More."), say("Yes."))
    talk = talk_to(protocol=protocol)
    await talk.asks()
    await talk.asks(None)

    await talk_to(protocol=protocol, history=talk.as_stored).asks()

    first, second, third = model.requests
    assert THOUGHT in second.prompt and model.prefix_breaks == 0 and not model.objections
    assert protocol == "openai" or first.signature in third.prompt
    assert second.prompt.count("Looking.") == second.prompt.count("a.py") == 1


@pytest.mark.parametrize("next_protocol", ["openai", "anthropic", "responses"])
async def test_another_model_gets_the_calls_but_not_the_reasoning(model, talk_to, protocol, next_protocol):
    model.will(THINKS_AND_CALLS, say("Done."))
    talk = talk_to(protocol=protocol)
    await talk.asks()

    await talk_to("scripted/other", protocol=next_protocol, history=talk.history).asks()

    sent = model.requests[-1]
    assert THOUGHT not in sent.prompt and model.requests[0].signature not in sent.prompt
    assert "Looking." in sent.prompt and sent.tool_results == ["Ran read_file."]


async def test_replies_kept_through_a_compaction_are_accepted_without_their_signed_reasoning(model, talk_to, protocol):
    model.will(THINKS_AND_CALLS, say("Done."))
    talk = talk_to(protocol=protocol)
    reply = await talk.asks()
    talk.history[:2] = [UserMessage("A summary."), replace(reply, native=())]

    await talk.asks(None)

    assert not model.objections and "item_" not in model.requests[-1].prompt
    assert "Looking." in model.requests[-1].prompt


async def test_reasoning_that_the_provider_disowns_is_dropped_once_and_for_good(model, talk_to):
    model.will(THINKS_AND_CALLS, say("Done.", thinking="Fresh."), say("Yes."))
    talk = talk_to(protocol="anthropic")
    await talk.asks()
    talk.history[0] = UserMessage("Edited.")

    await talk.asks(None)
    await talk.asks()

    assert len(model.objections) == 1
    assert THOUGHT not in model.requests[-1].prompt and "Fresh." in model.requests[-1].prompt


async def test_reasoning_goes_back_under_the_name_that_the_server_used(model, talk_to):
    details = [
        {"type": "reasoning.text", "index": 0, **part} for part in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    model.will(
        stream(chunk({"reasoning": "Hm.", "content": "One"}, "stop")),
        stream(*(chunk({"reasoning_details": [detail]}) for detail in details), chunk({"content": "Two"}, "stop")),
        say("Three"),
    )
    talk = talk_to()
    for _ in range(3):
        await talk.asks()

    _, _, one, _, two, _ = model.requests[-1].messages
    assert one == {"role": "assistant", "content": "One", "reasoning": "Hm."}
    assert two["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}]


@pytest.mark.parametrize(
    "arguments", ['{"path": "\\ud83d"}', '{"path": "\ud83d"}', '{"path": ', "", "[1]", '{"n": NaN}']
)
async def test_the_request_after_malformed_arguments_is_accepted(model, talk_to, protocol, arguments):
    model.will(Scripted(calls=[("functions.read file", arguments)]), say("Sorry."), say("Still here."))
    talk = talk_to(protocol=protocol)
    await talk.asks()

    assert (await talk.asks(None)).text == "Sorry."
    await talk_to(protocol=protocol, history=talk.as_stored).asks()
    assert model.prefix_breaks == 0


async def test_a_missing_corrupt_or_huge_image_does_not_spoil_the_request(model, talk_to, protocol, tmp_path):
    good, huge = picture(tmp_path / "good.png"), picture(tmp_path / "huge.png", (9000, 90))
    (tmp_path / "cut.png").write_bytes((tmp_path / "huge.png").read_bytes()[:200])
    cut, missing = (Image(str(tmp_path / name), "image/png") for name in ("cut.png", "gone.png"))
    calls = (ToolCall("a", "read_file", "{}"), ToolCall("b", "read_file", "{}"))
    results = [ToolResult("a", "read_file", "", images=(huge, cut)), ToolResult("b", "read_file", "Text.")]
    model.will(say("Seen."))

    await talk_to(protocol=protocol, history=[UserMessage("", (good, missing)), Reply(calls=calls), *results]).asks()

    assert [image.size for image in sent_pictures(model.requests[0])] == [(8, 8), (2000, 20)]
    assert model.requests[0].prompt.count("An image was left out: it cannot be read") == 2


async def test_a_model_without_vision_is_told_of_the_image_instead(model, talk_to, tmp_path):
    model.will(say("I cannot see it."))

    await talk_to("deepseek/deepseek-v4-pro", history=[UserMessage("Look", (picture(tmp_path / "a.png"),))]).asks(None)

    assert not sent_pictures(model.requests[0]) and "takes no images" in model.requests[0].user_texts[0]


async def test_claude_gets_cache_marks_on_the_system_prompt_and_where_the_last_two_requests_end(model, talk_to):
    model.otherwise = call("read_file", path="a.py")
    talk = talk_to("anthropic")
    for text in ("One", None, None):
        await talk.asks(text)

    sent = model.requests[-1]
    assert "cache_control" in sent.body["system"][-1]
    assert ["cache_control" in message["content"][-1] for message in sent.messages] == [False, False, True, False, True]


def test_a_message_is_serialized_once_however_many_requests_hold_it(resolve, credentials, protocol, monkeypatch):
    connection = ProviderConnection(resolve(protocol=protocol), credentials)
    history = [UserMessage("An old message."), Reply("An old reply.")]
    connection.encode(Request(PREFIX, history, "s"))
    serialized, dumps = [], encoder.dumps
    monkeypatch.setattr(encoder, "dumps", lambda value: serialized.append(value) or dumps(value))

    body = connection.encode(Request(PREFIX, [*history, UserMessage("A new one.")], "s"))

    assert b"An old reply." in body and "A new one." in str(serialized)
    assert "An old" not in str(serialized) and PREFIX.system not in str(serialized)


texts = st.sampled_from(["", " \n", "\ud83d", '"}]}']) | st.text(max_size=20)
calls = st.tuples(texts.filter(str.strip), st.sampled_from(["{}", '{"a": 1}', "{", '{"a": 1e999}']) | texts, texts)
steps = st.one_of(
    st.builds(UserMessage, texts),
    st.builds(Notice, st.just("mode"), texts),
    st.tuples(texts, texts, st.lists(calls, max_size=3), st.sampled_from(["scripted/coder", "other/model"])),
)


@given(steps=st.lists(steps, max_size=8))
def test_any_history_gives_valid_requests_that_extend_each_other_across_restarts(resolve, credentials, protocol, steps):
    path = {"openai": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}[protocol]
    chosen = resolve(protocol=protocol)
    talk, before = Talk(ProviderConnection(chosen, credentials), [UserMessage("Hi")]), ""
    for number, step in enumerate(steps):
        if isinstance(step, tuple):
            text, thinking, made, by = step
            tool_calls = tuple(ToolCall(f"f.{number}:{n}", name, args) for n, (name, args, _) in enumerate(made))
            results = [ToolResult(c.id, c.name, output) for c, (*_, output) in zip(tool_calls, made, strict=True)]
            talk.history += [Reply(text, thinking, tool_calls, model=by), *(results or [UserMessage("Go on")])]
        else:
            talk.history.append(step)
        sent = Received(talk.connection.encode(talk.request), {}, path)
        assert sent.objection is None and sent.prompt.startswith(before)
        assert (
            json.loads(ProviderConnection(chosen, credentials).encode(Talk(None, talk.as_stored).request)) == sent.body
        )
        before = sent.prompt


@pytest.mark.parametrize(("asked", "sent"), [(100, 100), (9000, 5000)])
def test_a_request_can_lower_the_limit_on_its_reply_but_not_raise_it(resolve, credentials, protocol, asked, sent):
    chosen = resolve(protocol=protocol, models=[{"id": "coder", "maxTokens": 5000}])
    request = Request(PREFIX, [UserMessage("Hi")], "session-1", max_tokens=asked)

    body = json.loads(ProviderConnection(chosen, credentials).encode(request))

    assert body["max_output_tokens" if protocol == "responses" else "max_tokens"] == sent
