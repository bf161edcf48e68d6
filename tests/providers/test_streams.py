import asyncio
import gc
import json
import threading
import time
from contextlib import aclosing

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.model import Scripted, call, say, stream
from tests.support.streams import OUTPUT_TOKENS, chunk
from tianshu_tui.protocol.entries import UserMessage
from tianshu_tui.protocol.events import RetryScheduled, TextStreamed, ThinkingStreamed
from tianshu_tui.providers.sse import EventSplitter


def piece(index=None, id=None, name=None, arguments=None):
    return chunk({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})


def shown(parts, kind=TextStreamed):
    return "".join(part.text for part in parts if isinstance(part, kind))


async def test_a_reply_streams_and_ends_whole_and_priced(model, talk_to, protocol):
    text = "Lines\u2028end\u2029only\u0085at a line feed, 你好 🙂. " * 3
    model.will(say(text, thinking="Let me look at the file first.") + call("read_file", path="a.py"))
    talk = talk_to(protocol=protocol)

    reply = await talk.asks()

    assert reply.text == shown(talk.parts) == text
    assert reply.thinking == shown(talk.parts, ThinkingStreamed) == "Let me look at the file first."
    assert [(made.name, made.arguments) for made in reply.calls] == [("read_file", '{"path": "a.py"}')]
    assert (reply.stop, reply.model) == ("complete", "scripted/coder")
    assert reply.usage.cost_usd == pytest.approx((model.requests[0].tokens + 2 * 10) / 1e6)
    assert model.requests[0].raw == talk.connection.encode(replace(talk.request, messages=talk.history[:1]))


async def test_the_second_step_reuses_the_connection_and_counts_cached_input_once(model, talk_to, protocol):
    model.will(call("read_file", path="a.py"), say("Done."))
    talk = talk_to(protocol=protocol)

    await talk.asks()
    usage = (await talk.asks(None)).usage

    first, second = model.requests
    assert first.client_port == second.client_port
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (second.tokens, first.tokens, 10)
    assert not usage.estimated


A, B = '{"path":"a"}', '{"path":"b"}'


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([piece(0, None, "read", A), piece(1, None, "read", B)], id="no ids"),
        pytest.param([piece(0, "x", "read", A), piece(0, "y", "read", B)], id="index reused"),
        pytest.param([piece(0, None, "read", A), piece(0, None, "read", B)], id="index reused without ids"),
        pytest.param([piece(0, "x", "read", A), piece(1, "x", "read", B)], id="id reused"),
        pytest.param([piece(None, "x", "read"), piece(arguments=A), piece(None, "y", "read", B)], id="no index"),
        pytest.param(
            [
                piece(0, "x", "read", A[:4]),
                piece(1, "y", "read", B[:4]),
                piece(0, "", "", A[4:]),
                piece(1, "", "", B[4:]),
            ],
            id="interleaved",
        ),
        pytest.param(
            [piece(0, "x", "read", A[:4]), piece(0, "x", "read", A[4:]), piece(1, "y", "read", B)], id="name repeated"
        ),
        pytest.param(
            [piece(0, "x", "read", A[:4]), piece(0, "z", None, A[4:]), piece(1, "y", "read", B)], id="an id per piece"
        ),
        pytest.param([piece(0, "x", "read", A), piece(1, "y", "read", B), piece(2, "", "", "")], id="empty last delta"),
        pytest.param([piece(0, "x", "read", {"path": "a"}), piece(1, "y", "read", B)], id="arguments as an object"),
    ],
)
async def test_each_streamed_call_is_kept_once_under_its_own_id(model, talk_to, pieces):
    model.otherwise = stream(*pieces, chunk({}, "stop"), "[DONE]")
    talk = talk_to()

    first, second = await talk.asks(), await talk.asks()
    third = await talk_to(history=talk.as_stored).asks()

    for reply in (first, second, third):
        assert [(made.name, made.arguments) for made in reply.calls] == [("read", A), ("read", B)]
    assert len({made.id for reply in (first, second, third) for made in reply.calls} - {""}) == 6


async def test_a_stream_cut_at_any_event_is_retried_and_gives_no_partial_call(model, talk_to, protocol):
    whole = say("Writing.", thinking="Hm.") + call("write_file", path="a.py", content="x" * 20)
    talk = talk_to(protocol=protocol)
    for cut in range(100):
        model.will(replace(whole, cut_after=cut))
        model.otherwise = whole
        reply = await talk.asks()
        assert reply.text == "Writing."
        assert [json.loads(made.arguments)["content"] for made in reply.calls] == ["x" * 20]
        if not talk.retries:
            break
    assert 6 < cut < 99


@pytest.mark.parametrize("ending", [(), ("[DONE]",), ("{broken", chunk({}, "stop")), (chunk({}, "aborted"),)])
async def test_a_stream_that_ends_politely_but_unfinished_is_retried(model, talk_to, ending):
    model.will(stream(piece(0, "x", "write_file", A), *ending), say("Again."))
    talk = talk_to()

    reply = await talk.asks()

    assert (reply.text, reply.calls, len(talk.retries)) == ("Again.", (), 1)


@pytest.mark.parametrize(("finish", "stop"), [("length", "output_limit"), ("content_filter", "filtered")])
async def test_a_reply_that_was_stopped_has_no_calls_even_if_they_parse(model, talk_to, protocol, finish, stop):
    model.will(Scripted("Now", "Hm", [("write_file", {"path": "a"})], finish), say("Shorter."))
    talk = talk_to(protocol=protocol)

    reply = await talk.asks()

    assert (reply.stop, reply.text, reply.calls) == (stop, "Now", ())
    assert (await talk.asks()).text == "Shorter."


async def test_a_reply_that_used_up_the_output_limit_has_no_calls_whatever_the_server_calls_it(
    model, talk_to, protocol
):
    model.will(call("write_file", path="a"))

    reply = await talk_to(protocol=protocol, models=[{"id": "coder", "maxTokens": OUTPUT_TOKENS}]).asks()

    assert (reply.stop, reply.calls) == ("output_limit", ())


async def test_silence_in_mid_answer_is_retried_without_doubled_text(model, talk_to, protocol):
    hold = threading.Event()
    model.will(say("Half an", hold=hold), say("A whole answer."))
    talk = talk_to(protocol=protocol, idleSeconds=0.3)

    reply = await talk.asks()
    hold.set()

    assert "sent nothing for 0.3 s" in talk.retries[0].reason
    assert reply.text == shown(talk.parts[talk.parts.index(talk.retries[-1]) :]) == "A whole answer."


async def test_a_slow_stream_that_sends_keep_alives_is_left_alone(model, talk_to):
    def slowly():
        for _ in range(75):
            time.sleep(0.02)
            yield b": keep-alive\n\n"
        yield chunk({"content": "At last."}, "stop")

    model.will(Scripted(events=slowly()))
    talk = talk_to(idleSeconds=1)

    assert (await talk.asks()).text == "At last." and not talk.retries


async def test_cancelling_a_stalled_stream_leaves_the_connection_usable(model, talk_to, protocol):
    hold, started = threading.Event(), asyncio.Event()
    model.will(say("Half", hold=hold), say("Next."))
    talk = talk_to(protocol=protocol, history=[UserMessage("Hi")])

    async def listen():
        async with aclosing(talk.connection.stream(talk.request)) as parts:
            async for part in parts:
                assert not isinstance(part, RetryScheduled)
                started.set()

    listening = asyncio.create_task(listen())
    await started.wait()
    listening.cancel()
    await asyncio.wait([listening])

    assert listening.cancelled() and (await talk.asks()).text == "Next."
    hold.set()


async def test_a_server_that_keeps_the_stream_open_after_its_end_does_not_hold_up_the_step(model, talk_to):
    released = threading.Event()

    def lingering():
        yield from (chunk({"content": "Done."}, "stop"), "[DONE]")
        released.wait(600)

    model.will(Scripted(events=lingering()))

    assert (await asyncio.wait_for(talk_to().asks(), 60)).text == "Done."
    released.set()


@pytest.mark.parametrize(
    "cached",
    [{"prompt_tokens_details": {"cached_tokens": 80}}, {"prompt_cache_hit_tokens": 80, "prompt_tokens_details": None}],
)
async def test_reasoning_and_cached_tokens_are_counted_once(model, talk_to, cached):
    usage = {"prompt_tokens": 100, "completion_tokens": 33, "completion_tokens_details": {"reasoning_tokens": 21}}
    model.will(stream(chunk({"content": "Hi"}, "stop"), {"choices": [], "usage": usage | cached}, "[DONE]"))

    counted = (await talk_to().asks()).usage

    assert (counted.input_tokens, counted.cached_tokens, counted.output_tokens) == (100, 80, 33)
    assert counted.cost_usd == pytest.approx((20 + 80 * 0.02 + 33 * 2) / 1e6)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
async def test_missing_usage_is_estimated_and_flagged(model, talk_to, usage):
    model.will(stream(chunk({"content": "word" * 100}, "stop", usage=usage), "[DONE]"))

    counted = (await talk_to().asks("text" * 1000)).usage

    assert counted.estimated and counted.output_tokens == 100 and 1000 < counted.input_tokens < 1100


@pytest.mark.parametrize(
    "odd", [chunk({"content": ["Hi"]}), piece(0, 7, "read_file", "{}"), chunk({}, usage={"prompt_tokens": [1]})]
)
async def test_a_value_of_the_wrong_type_is_retried_and_never_kept(model, talk_to, odd):
    model.will(stream(odd, chunk({}, "stop")), say("Whole."))
    talk = talk_to()

    assert (await talk.asks()).text == "Whole."
    assert "malformed" in talk.retries[0].reason


async def test_a_cost_that_is_no_number_does_not_spoil_the_stored_reply(model, talk_to):
    model.will(stream(chunk({"content": "Hi."}, "stop", usage={"cost": float("nan")})))
    talk = talk_to()

    await talk.asks()

    assert talk.as_stored == talk.history


async def test_a_request_is_freed_without_waiting_for_the_garbage_collector(model, talk_to, request):
    model.otherwise, talk = say("Hi."), talk_to()
    gc.disable()
    request.addfinalizer(gc.enable)

    for _ in range(5):
        await talk.asks()

    kept = [each for each in gc.get_objects() if type(each) is httpx.Request and str(each.url).startswith(model.url)]
    assert len(kept) <= 1


async def test_an_emoji_split_between_events_arrives_whole(model, talk_to):
    model.will(stream(chunk({"content": "\ud83d"}), chunk({"content": "\ude42"}, "stop")))

    assert (await talk_to().asks()).text == "🙂"


@given(
    st.lists(st.text(min_size=1).map(lambda text: json.dumps(text, ensure_ascii=False).encode()), max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.lists(st.integers(1, 9), min_size=1),
)
def test_events_are_the_same_wherever_the_network_splits_them(events, line_end, sizes):
    wire = b"".join(line_end.join([b": ping", b"event: x", b"data: " + event, b"", b""]) for event in events)
    splitter, found, turn = EventSplitter(), [], 0
    while wire:
        size = sizes[(turn := turn + 1) % len(sizes)]
        found += splitter.feed(wire[:size])
        wire = wire[size:]
    assert found == events
