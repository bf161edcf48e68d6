import socket
import time
from email.utils import formatdate

import pytest

from tests.support.model import Scripted, fail, say, stream
from tests.support.streams import chunk
from tianshu_tui.protocol.entries import UserMessage

KEY = "sk-scripted-0123456789abcdef"


def error(status, **fields):
    return fail(status, {"error": {"message": "The provider's words", **fields}})


async def first_part(talk):
    talk.history.append(UserMessage("Hi"))
    parts = talk.connection.stream(talk.request)
    try:
        return await anext(parts)
    finally:
        await parts.aclose()


@pytest.mark.parametrize(("header", "seconds"), [({"Retry_After": "2"}, 2), ({"retry_after_ms": "1500"}, 1.5)])
async def test_a_rate_limit_announces_the_wait_that_was_asked_for(model, talk_to, header, seconds):
    model.will(fail(429, "Too many requests", **header))

    retry = await first_part(talk_to())

    assert (retry.seconds, retry.attempt, retry.attempts) == (seconds, 1, 5) and "Too many requests" in retry.reason


async def test_retries_are_bounded(model, talk_to, protocol):
    model.otherwise = fail(429, "Too many requests", Retry_After="0")

    failure = await talk_to(protocol=protocol, retries=3).fails()

    assert failure.fault == "rate_limit" and len(model.requests) == 4 and "Try again later" in str(failure)


@pytest.mark.parametrize("wait", ["1209600", formatdate(time.time() + 1209600, usegmt=True)], ids=["seconds", "date"])
async def test_a_two_week_wait_stops_at_once(model, talk_to, wait):
    model.will(fail(429, "Weekly limit", Retry_After=wait))

    message = str(await talk_to().fails())

    assert len(model.requests) == 1 and "Weekly limit" in message and "14 days" in message


@pytest.mark.parametrize(
    ("provider", "answer", "fault"),
    [
        ("deepseek", error(401), "auth"),
        ("deepseek", error(402), "balance"),
        ("deepseek", error(422), "rejected"),
        ("deepseek", fail(400, "This model's maximum context length is 1048576 tokens."), "overflow"),
        ("anthropic", fail(400, "Your credit balance is too low"), "balance"),
        (
            "anthropic",
            error(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
            "balance",
        ),
        ("anthropic", error(413, type="request_too_large"), "overflow"),
        ("anthropic", say("Hi", finish="model_context_window_exceeded"), "overflow"),
        ("openai", error(429, type="insufficient_quota"), "balance"),
        ("openai", stream({"type": "error", "code": "context_length_exceeded", "message": "Long"}), "overflow"),
        (
            "openai",
            stream(
                {
                    "type": "response.failed",
                    "response": {"error": {"code": "subscription_sharing_usage_limit_exceeded"}},
                }
            ),
            "balance",
        ),
        ("openai", error(403, code="subscription_sharing_user_not_eligible"), "rejected"),
        ("glm", error(429, code="1113"), "balance"),
        ("glm", error(429, code="1311"), "rejected"),
        ("glm", error(400, code="1261"), "overflow"),
        ("glm", say("", finish="model_context_window_exceeded"), "overflow"),
        ("minimax", fail(500, "insufficient balance (1008)"), "balance"),
        ("minimax", fail(500, "output new_sensitive (1027)"), "rejected"),
        ("minimax", fail(200, {"base_resp": {"status_code": 1004, "status_msg": "login fail"}}), "auth"),
        ("minimax", fail(400, "invalid params, context window exceeds limit (2013)"), "overflow"),
        ("mimo", stream(chunk({}, "length"), "[DONE]"), "overflow"),
        ("llama.cpp/x", error(400, type="exceed_context_size_error"), "overflow"),
        ("openrouter/a/b", stream({"error": {"code": 402, "message": "Pay"}}), "balance"),
        ("scripted", Scripted(body="<!doctype html><html></html>"), "rejected"),
        ("scripted", fail(503, "Gone for good", x_should_retry="false"), "unavailable"),
        ("scripted", fail(307, "Moved", Location="/elsewhere"), "rejected"),
    ],
)
async def test_what_cannot_succeed_is_named_and_not_retried(model, talk_to, provider, answer, fault):
    model.will(answer)

    assert (await talk_to(provider).fails()).fault == fault and len(model.requests) == 1


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("deepseek", say("Half", finish="insufficient_system_resource")),
        ("deepseek", Scripted(status=502, body="<html>Bad Gateway</html>")),
        ("anthropic", error(529, type="overloaded_error")),
        ("anthropic", stream({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})),
        ("openai", stream({"type": "response.failed", "response": {"error": {"code": "server_error"}}})),
        ("glm", error(400, code="1234")),
        ("minimax", fail(200, {"base_resp": {"status_code": 1002, "status_msg": "rpm"}})),
        ("openrouter/a/b", fail(402, "Credit is held by requests in flight", Retry_After="0")),
        ("openrouter/a/b", stream(chunk({"content": "Half"}), {"error": {"code": 502, "message": "Upstream"}})),
    ],
)
async def test_what_may_pass_is_retried_with_the_same_bytes(model, talk_to, provider, answer):
    model.will(answer, say("Fine."))

    assert (await talk_to(provider).asks()).text == "Fine."
    assert model.requests[0].raw == model.requests[1].raw


async def test_a_web_servers_own_refusal_points_at_the_address(model, talk_to):
    model.will(Scripted(status=400, body="<html>The plain HTTP request was sent to HTTPS port</html>"))

    assert "baseUrl" in str(await talk_to().fails())


async def test_a_prompt_past_the_window_overflows_on_every_protocol(model, talk_to, protocol):
    model.window = 10

    failure = await talk_to(protocol=protocol).fails()

    assert failure.fault == "overflow" and "/compact" in str(failure) and len(model.requests) == 1


async def test_an_error_that_quotes_a_secret_shows_neither_it_nor_escape_codes(model, talk_to):
    model.will(fail(500, f"Oops {KEY}"), fail(401, f"Bad key {KEY} \x1b[2J and team-secret-token"))
    talk = talk_to(headers={"X-Team": "Token team-secret-token"})

    said = str(await talk.fails()) + talk.retries[0].reason

    assert KEY not in said and "team-secret-token" not in said and "\x1b" not in said
    assert "Bad key" in said and "SCRIPTED_KEY" in said


async def test_a_key_pasted_with_a_stray_character_is_refused_without_being_shown(model, talk_to, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", "sk-first\nsk-second…")

    failure = await talk_to().fails()

    assert failure.fault == "auth" and "sk-" not in str(failure) and not model.requests


@pytest.mark.parametrize("is_set", [True, False])
async def test_only_a_variable_that_is_set_is_to_be_unset(model, talk_to, monkeypatch, is_set):
    if not is_set:
        monkeypatch.delenv("SCRIPTED_KEY")
    model.will(*[fail(401, "Bad key")] * is_set)

    assert ("unset it" in str(await talk_to().fails())) == is_set


async def test_a_key_stored_after_a_refusal_is_used_by_the_next_request(model, talk_to, credentials, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")
    model.will(fail(401, "Bad key"), say("Hello."))
    talk = talk_to()

    assert "tianshu config set-key scripted" in str(await talk.fails())
    credentials.set("scripted", "sk-wrong")
    await talk.fails()
    credentials.set("scripted", " sk-right\n")
    await talk.asks()

    assert [request.headers["Authorization"] for request in model.requests] == ["Bearer sk-wrong", "Bearer sk-right"]


async def test_a_local_server_that_is_not_running_is_reported_at_once(talk_to):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        talk = talk_to(baseUrl=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        failure = await talk.fails()

    assert failure.fault == "unavailable" and "Start the server" in str(failure) and not talk.retries


@pytest.mark.parametrize(
    "settings",
    [{"baseUrl": "http://127.0.0.1:port/v1"}, {"baseUrl": "http://127.0.0.1:99999"}, {"headers": {"A b": "c\nd"}}],
)
async def test_a_malformed_address_or_header_points_at_the_config(talk_to, settings):
    assert "baseUrl" in str(await talk_to(**settings).fails())


async def test_a_reply_that_never_ends_is_given_up_and_not_asked_for_again(model, talk_to, monkeypatch):
    monkeypatch.setattr("tianshu_tui.providers.connect.MAX_STREAM_BYTES", 1 << 20)
    model.will(stream(b"data: ", *[b"x" * 65536] * 40))

    assert "over 1 MB" in str(await talk_to().fails())
    assert len(model.requests) == 1
