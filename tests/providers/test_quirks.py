"""Servers that differ from the protocols' makers, as their users have reported them."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.test_catalog import catalog
from tests.providers.test_requests import picture
from tests.providers.test_streams import A, piece, shown
from tests.support.model import Scripted, call, fail, say, stream
from tests.support.streams import chunk
from tianshu_tui.protocol.entries import Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.events import ThinkingStreamed
from tianshu_tui.providers.failures import failure_from_error
from tianshu_tui.providers.repetition import RepetitionWatch
from tianshu_tui.providers.think_tags import ThinkTags

STOP = chunk({}, "stop")
CALLED = [UserMessage("Hi"), Reply(calls=(ToolCall("call_1", "ls", "{}"),)), ToolResult("call_1", "ls", "a.py")]


def signatures(request):
    calls = [made for message in request.messages for made in message.get("tool_calls", ())]
    return [made.get("extra_content", {}).get("google", {}).get("thought_signature") for made in calls]


async def test_gemini_gets_its_signatures_back_and_a_stand_in_for_another_models_call(model, talk_to):
    function = {"name": "read_file", "arguments": A}
    signed = {"function": function, "extra_content": {"google": {"thought_signature": "c2ln"}}}
    model.will(stream(chunk({"tool_calls": [signed, {"function": function}]}), STOP), say("Done."))
    talk = talk_to("gemini", CALLED)
    await talk.asks()

    await talk_to("gemini", talk.as_stored).asks(None)

    assert signatures(model.requests[1]) == ["skip_thought_signature_validator", "c2ln", None]


async def test_typed_parts_are_text_and_thinking_and_go_back_as_parts(model, talk_to):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Hi"}]
    model.will(stream(*(chunk({"content": [part]}) for part in parts), STOP), say("Yes."))
    talk = talk_to("mistral")

    reply = await talk.asks()
    await talk.asks()

    assert (reply.thinking, reply.text) == ("Hm.", "Hi")
    assert model.requests[1].messages[2] == {"role": "assistant", "content": parts}


async def test_thinking_in_tags_is_shown_as_thinking_and_goes_back_as_it_came(model, talk_to):
    model.will(say(written := "<think>\nThe user wants a greeting.\n</think>\n\nHello."), say("Yes."))
    talk = talk_to()

    await talk.asks()
    assert (shown(talk.parts), shown(talk.parts, ThinkingStreamed).strip()) == ("Hello.", "The user wants a greeting.")
    await talk.asks()

    assert model.requests[1].messages[2] == {"role": "assistant", "content": written}


@pytest.mark.parametrize(
    ("content", "thought", "answer"),
    [
        ("\n<think>a < b</think> Yes </think>", "a < b", "Yes </think>"),
        ("[THINK]Hm[/THINK]Yes", "Hm", "Yes"),
        ("<think>Never closed", "Never closed", ""),
        ("Hm.\n</think>\n\nYes", "Hm.\n", "Yes"),
        *((text, "", text) for text in ("Use <think>a</think>.", " <table>", "<th", "```\n</think>\n```")),
    ],
)
@given(size=st.integers(1, 12))
def test_tags_are_found_wherever_the_stream_splits_them(content, thought, answer, size):
    tags = ThinkTags(text := [], thinking := [])
    for start in range(0, len(content), size):
        tags.feed(content[start : start + size])
    tags.finish()

    assert ("".join(thinking), "".join(text)) == (thought, answer)


def test_long_text_that_only_resembles_itself_is_no_repetition():
    watch = RepetitionWatch()

    assert not any(watch.is_stuck_after(f"| Row {number} | the same words in every row |\n") for number in range(5000))


@pytest.mark.parametrize(
    ("name", "refusal", "is_refused"),
    [
        ("scripted", "Unexpected role 'user' after role 'tool'", lambda r: r.messages[4]["role"] == "user"),
        ("scripted", "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.", b"call_1"),
        ("scripted", "property 'messages.1.assistant.reasoning_content' is unsupported", b"reasoning_content"),
        ("scripted", "Function call is missing a thought_signature", lambda r: not any(signatures(r))),
        ("scripted", "reasoning_content is missing in message 2", lambda r: "reasoning_content" not in r.messages[2]),
        ("scripted", "System role not supported", b'"system"'),
        ("scripted", "Unrecognized request argument supplied: stream_options", b"stream_options"),
        ("deepseek", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", b'"max_tokens"'),
        ("mimo", "'max_completion_tokens' is unsupported, did you mean 'max_tokens'?", b"max_completion_tokens"),
        ("anthropic", "tools.0.custom.eager_input_streaming: Extra inputs are not permitted", b"eager_input"),
    ],
)
async def test_a_refusal_teaches_the_form_that_the_server_wants(model, talk_to, name, refusal, is_refused):
    def answer(request):
        refused = is_refused(request) if callable(is_refused) else is_refused in request.raw
        return fail(400, refusal) if refused else say("Fine.")

    model.otherwise = answer
    earlier = [UserMessage("And?"), Reply("So.", "Hm.", model="scripted/coder")]
    talk = talk_to(name, [*CALLED, *earlier])

    await talk.asks()
    assert "It is sent again" in talk.retries[0].reason
    await talk.asks()

    _, first, second = model.requests
    assert second.prompt.startswith(first.prompt) and not model.objections


async def test_a_refusal_that_no_form_mends_ends_the_request(model, talk_to):
    model.otherwise = fail(400, "Conversation roles must alternate")

    assert (await talk_to(history=CALLED).fails()).fault == "rejected" and len(model.requests) == 2


@pytest.mark.parametrize(
    ("status", "words", "fault"),
    [
        (400, "The number of tokens to keep from the initial prompt is greater than the context length", "overflow"),
        (400, "The model is loaded with context length of only 4096 tokens, which is not enough", "overflow"),
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", "overflow"),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", "overflow"),
        (400, "Input is too long for requested model.", "overflow"),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", "overflow"),
        (500, "prompt too long; exceeded max context length by 100 tokens", "overflow"),
        (429, "Input tokens would exceed your limit per minute. Reduce the length of the messages.", "rate_limit"),
        (400, "API key not valid. Please pass a valid API key.", "auth"),
        (400, "Failed to call a function: tool_use_failed", "unavailable"),
        (403, "Country, region, or territory not supported", "rejected"),
    ],
)
async def test_an_error_is_known_by_its_words_also_inside_a_list(model, talk_to, status, words, fault):
    model.will(Scripted(status=status, body=[{"error": {"code": status, "message": words}}]))

    failure = await talk_to(retries=0).fails()

    assert failure.fault == fault and words in str(failure) and "{" not in str(failure)


async def test_a_wait_that_is_named_only_in_the_message_is_kept(model, talk_to):
    model.will(fail(429, "Quota exceeded. Please retry in 0.02s."), say("Hi"))

    await (talk := talk_to()).asks()

    assert talk.retries[0].seconds == 0.02


def test_a_plans_key_at_the_general_address_is_named_as_a_cause():

    glm = catalog().endpoints["glm"]

    assert "/api/coding/" in str(failure_from_error(glm, {"error": {"code": "1113"}}, 429).error(glm, []))


async def test_claude_is_not_sent_an_image_in_a_result_that_is_marked_as_an_error(model, talk_to, tmp_path):
    failed = ToolResult("call_1", "ls", "It failed.", "failed", images=(picture(tmp_path / "a.png"),))
    model.will(say("Seen."))

    await talk_to("anthropic", [*CALLED[:2], failed]).asks(None)

    assert b'"image"' in model.requests[0].raw and b"is_error" not in model.requests[0].raw


@pytest.mark.parametrize(("fee", "own_key", "cost"), [(0.01, True, 0.22), (0, True, 0.21), (0.21, False, 0.21)])
async def test_openrouters_cost_includes_what_the_users_own_key_paid(model, talk_to, fee, own_key, cost):
    usage = {"cost": fee, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 0.21}}
    model.will(stream(chunk({"content": "Hi"}, "stop", usage=usage)))

    assert (await talk_to("openrouter/a/b").asks()).usage.cost_usd == pytest.approx(cost)


async def test_thinking_that_only_the_total_counts_is_paid_for(model, talk_to):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 905}
    model.will(stream(chunk({"content": "Hi"}, "stop", usage=usage)))

    assert (await talk_to("gemini").asks()).usage.output_tokens == 805


async def test_a_server_that_never_says_why_it_stopped_costs_one_retry(model, talk_to):
    model.otherwise = stream("null", piece(0, "x", "read_file", A), "[DONE]")
    talk = talk_to()

    assert (await talk.asks()).calls and (await talk.asks(None)).calls and len(model.requests) == 3


async def test_a_stop_after_every_piece_does_not_cut_a_call(model, talk_to):
    model.will(stream(piece(0, "x", None, ""), STOP, piece(0, None, "read_file", A[:4]), STOP, piece(0, "", "", A[4:])))

    assert (await talk_to().asks()).calls == (ToolCall("x", "read_file", A),)


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("openai", {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
        ("anthropic", {"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}),
        (
            "responses",
            {"object": "response", "status": "completed", "output": [{"type": "message", "content": [{"text": "Hi"}]}]},
        ),
    ],
)
async def test_a_whole_answer_in_place_of_a_stream_is_taken(model, talk_to, protocol, body):
    model.will(Scripted(body=body))
    talk = talk_to(protocol=protocol)

    assert (await talk.asks()).text == shown(talk.parts) == "Hi"


@pytest.mark.parametrize(
    "written", [A + A, "{}" + A, A + "}", A + "<|call|>", f"```json\n{A}\n```", '{"path":"a",}', "{'path': 'a'}"]
)
async def test_arguments_that_can_mean_only_one_thing_are_stored_as_json(model, talk_to, written):
    model.will(Scripted(calls=[("read_file", written)]))

    assert json.loads((await talk_to().asks()).calls[0].arguments) == {"path": "a"}


@pytest.mark.parametrize("written", ['{"path":"a', '{"path":"a"', A + '{"path":"b"}', A + ', "limit": 1}'])
async def test_cut_or_conflicting_arguments_are_not_guessed_at(model, talk_to, written):
    model.will(Scripted(calls=[("read_file", written)]) + call("ls"))

    assert (await talk_to().asks()).calls[0].arguments == written


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([piece(0, "x", " read_file", A), chunk({}, "tool_calls"), STOP], id="a space, and two stops"),
        pytest.param([piece(0, "x", "read_file", "{}"), piece(0, None, None, A), STOP], id="{} first"),
    ],
)
async def test_a_call_survives_a_sloppy_stream(model, talk_to, events):
    model.will(stream(*events))

    [made] = (await talk_to().asks()).calls

    assert (made.name, json.loads(made.arguments)) == ("read_file", {"path": "a"})


async def test_a_gateway_may_close_a_block_early_and_leave_out_the_last_event(model, talk_to):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "x", "name": "ls"}}
    late = {"type": "content_block_delta", "index": 0, "delta": {"partial_json": A}}
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    model.will(stream(start, {"type": "content_block_stop", "index": 0}, late, end))

    assert (await talk_to(protocol="anthropic").asks()).calls == (ToolCall("x", "ls", A),)


@pytest.mark.parametrize(
    "broken",
    [fail(500, {"error": "error parsing tool call: raw='{'"}), say("Now", finish="MALFORMED_FUNCTION_CALL")],
)
async def test_a_call_that_the_server_could_not_parse_is_asked_for_again(model, talk_to, broken):
    model.will(broken, call("ls"))

    assert (await talk_to().asks()).calls


@pytest.mark.parametrize("finish", ["stop", "length"])
async def test_a_run_of_one_word_is_kept_unless_it_reaches_the_output_limit(model, talk_to, finish):
    model.will(say(zeros := "0, " * 10_000, finish=finish))

    assert (await talk_to().asks()).text.count("0") == (zeros.count("0") if finish == "stop" else 2)


@pytest.mark.parametrize(
    "row",
    [
        "| to be decided | nobody yet | open |\n",
        "unknown,unknown,pending\n",
        "    [0, 0, 0, 0, 0, 0, 0, 0],\n",
        '  {\n    "name": "placeholder",\n    "status": "unknown"\n  },\n',
        "<tr><td>nothing</td><td>nothing</td></tr>\n",
        "#..................#\n",
    ],
)
def test_equal_rows_of_data_may_go_on_in_an_answer_but_not_in_thinking(row):
    answer, thinking = RepetitionWatch(), RepetitionWatch(expects_data=False)
    pieces = re.findall(r"(?s).{1,7}", row * 1000)

    assert not any(map(answer.is_stuck_after, pieces)) and any(map(thinking.is_stuck_after, pieces))


@pytest.mark.parametrize(
    "passage",
    [
        "Wait, let me check `add(1,2)` again.\n\n",
        "让我再检查一下这个文件的内容\uff0c然后继续。",
        "I will run:\n```\nls -la\n```\n",
    ],
)
def test_a_passage_of_prose_is_cut_early(passage):
    assert any(map(RepetitionWatch().is_stuck_after, re.findall(r"(?s).{1,7}", passage * 1000)))
