"""The vendors' own SDKs judge what we send, and what the scripted model streams."""

import json
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import PIL.Image
import pytest
from typing_extensions import get_type_hints, is_typeddict

from tests.support.model import call, say
from tianshu_tui.protocol.entries import Image, Notice, Reply, ToolCall, ToolResult, UserMessage

REPLY = (
    say("I will read 两个 files.", thinking="Both matter.") + call("read_file", path="a") + call("read_file", path="b")
)
HELLO = [{"role": "user", "content": "Hi"}]


def fits(value, kind):
    """Strictly, unlike pydantic: with no coercion, no unknown keys and no lazily checked iterables."""
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        fields = get_type_hints(kind)
        marked = get_type_hints(kind, include_extras=True)
        required = {name for name, hint in marked.items() if str(hint).partition("[")[0].endswith(".Required")}
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(fits(item, fields[name]) for name, item in value.items())
    if origin in (Union, UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin and issubclass(origin, Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return kind in (object, Any) or type(value) is kind


def request_type(protocol):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return {
        "openai": CompletionCreateParamsStreaming,
        "anthropic": MessageCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
    }[protocol]


@pytest.mark.parametrize("name", ["scripted", "anthropic", "openai"])
async def test_the_sdks_types_accept_our_requests(model, talk_to, tmp_path, name):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    images = (Image(str(tmp_path / "a.png"), "image/png"),)
    foreign = Reply("Reading.", calls=(ToolCall("f.0:1", "read_file", "{"),), model="other/model")
    history = [UserMessage("Look", images), foreign, ToolResult("f.0:1", "read_file", "No.", "failed", images=images)]
    talk = talk_to(name, history=[*history, Notice("mode", "Plan.")])
    talk.effort = "high"
    # Reasoning is no part of OpenAI's own Chat protocol.
    model.otherwise = say("Reading.") + call("read_file", path="a") if name == "scripted" else REPLY

    await talk.asks()
    await talk.asks(None)

    sent = model.requests[-1]
    kind = request_type(sent.protocol)
    assert fits(sent.body, kind)
    assert not fits(json.loads(sent.raw.replace(b'"role":"user"', b'"role":"human"')), kind)


def read_by_chat_sdk(url):
    import openai

    with (
        openai.OpenAI(base_url=url, api_key="k") as client,
        client.chat.completions.stream(model="m", messages=HELLO) as s,
    ):
        answer = s.get_final_completion()
    message = answer.choices[0].message
    calls = [(made.function.name, json.loads(made.function.arguments)) for made in message.tool_calls]
    return message.content, message.reasoning_content, calls, answer.usage.prompt_tokens, answer.usage.completion_tokens


def read_by_messages_sdk(url):
    import anthropic

    client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="k")
    with client, client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
        answer = stream.get_final_message()
    (thinking, text, *calls), usage = answer.content, answer.usage
    prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    return text.text, thinking.thinking, [(made.name, made.input) for made in calls], prompt, usage.output_tokens


def read_by_responses_sdk(url):
    import openai

    with openai.OpenAI(base_url=url, api_key="k") as client, client.responses.stream(model="m", input=HELLO) as stream:
        answer = stream.get_final_response()
    reasoning, _, *made = answer.output
    calls = [(item.name, json.loads(item.arguments)) for item in made]
    return answer.output_text, reasoning.summary[0].text, calls, answer.usage.input_tokens, answer.usage.output_tokens


async def test_the_sdks_read_our_test_streams_as_we_do(model, talk_to, protocol):
    model.otherwise = REPLY
    read = {"openai": read_by_chat_sdk, "anthropic": read_by_messages_sdk, "responses": read_by_responses_sdk}[protocol]

    text, thinking, calls, prompt_tokens, output_tokens = read(model.url)
    ours = await talk_to(protocol=protocol).asks()

    assert (ours.text, ours.thinking, ours.usage.output_tokens) == (text, thinking, output_tokens)
    assert [(made.name, json.loads(made.arguments)) for made in ours.calls] == calls and len(calls) == 2
    assert [prompt_tokens, ours.usage.input_tokens] == [request.tokens for request in model.requests]
