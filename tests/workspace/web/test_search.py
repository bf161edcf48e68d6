import json

import anthropic.types
import openai.types.responses
import pytest

from tests.support.model import Scripted, call, fail, say
from tianshu_tui.protocol.entries import Spent
from tianshu_tui.protocol.modes import Mode

URL = "https://docs.test/guide"
HIT = {"type": "web_search_result", "url": URL, "title": "Guide", "encrypted_content": "…"}
MESSAGE = {
    "id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn",
    "content": [
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [HIT, HIT]},
        {"type": "text", "text": "It is out."},
    ],
    "usage": {"input_tokens": 10, "output_tokens": 1,
              "server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 0}},
}  # fmt: skip
CITATION = {"type": "url_citation", "url": URL, "title": "Guide", "start_index": 0, "end_index": 2}
RESPONSE = {
    "output": [
        {"id": "s", "type": "web_search_call", "status": "completed", "action": {"type": "search"}},
        {"id": "o", "type": "web_search_call", "status": "completed", "action": {"type": "open_page", "url": URL}},
        {"id": "m", "type": "message", "role": "assistant", "status": "completed",
         "content": [{"type": "output_text", "text": "It is out.", "annotations": [CITATION]}]},
    ],
    "usage": {"input_tokens": 10, "output_tokens": 1},
}  # fmt: skip


@pytest.fixture
def vendor(model, configure, monkeypatch):
    """Points a built-in provider at the scripted model."""

    def use(name):
        configure(provider={"default": name, "providers": {name: {"baseUrl": model.url}}})
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "sk-vendor-0123456789")

    return use


def test_the_scripted_answers_have_the_shape_that_the_vendors_sdks_declare():
    assert anthropic.types.Message.model_validate(MESSAGE).content[0].content[0].url == URL
    message = openai.types.responses.ResponseOutputMessage.model_validate(RESPONSE["output"][-1])
    assert message.content[0].annotations[0].url == URL


@pytest.mark.parametrize(
    ("name", "answer", "path", "fee"),
    [
        ("deepseek", MESSAGE, "/anthropic/v1/messages", 0.00075),
        ("anthropic", MESSAGE, "/v1/messages", 0.01),
        ("openai", RESPONSE, "/v1/responses", 0.01),
    ],
)
async def test_the_providers_own_search_is_a_request_apart_and_is_billed(model, start, vendor, name, answer, path, fee):
    vendor(name)
    model.will(call("web_search", query="new release"), Scripted(body=answer), say("Done."))
    user = start()

    await user.asks("A private question")

    before, search, after = model.requests
    assert search.path == path and b"new release" in search.raw and b"private" not in search.raw
    assert after.last_tool_result == f"It is out.\n\nGuide\n{URL}" and after.prompt.startswith(before.prompt)
    assert fee < user.saw(Spent)[0].usage.cost_usd < fee + 0.001


@pytest.mark.parametrize("answer", [fail(400, "Web search is off"), Scripted(body="<html>")])
async def test_a_failed_search_is_only_that_calls_failure(model, start, vendor, answer):
    vendor("anthropic")
    model.will(call("web_search", query="x"), answer, say("Done."))
    await (user := start()).asks("Search")
    assert user.results[0].status == "failed" and "Claude" in user.results[0].output and len(model.requests) == 3


async def test_searxng_may_be_a_private_server_and_one_key_covers_later_searches(web, model, start, configure):
    configure(web={"searxng": "http://searx.lan:8888/"})
    results = [{"url": f"{URL}{n}", "title": f"Guide {n}", "content": "How\n to"} for n in range(20)]
    web.pages["/search"] = (200, {}, json.dumps({"results": results}).encode())
    model.will(call("web_search", query="a&b 中"), call("web_search", query="more"), say("Done."))
    user = start(Mode.PLAN)

    user.types("Search")
    request = await user.decides("allow_session")
    await user.waits()

    assert "searx.lan" in request.reason and web.requests[0][1] == "/search?q=a%26b+%E4%B8%AD&format=json"
    assert user.results[1].output.startswith(f"Guide 0\n{URL}0\nHow to\n\n") and user.results[1].summary == "8 results"


async def test_a_searxng_without_json_says_how_to_turn_it_on(web, model, start, configure):
    configure(web={"searxng": "http://searx.lan"})
    web.pages["/search"] = (403, {}, b"Forbidden")
    model.will(call("web_search", query="x"), say("Done."))
    await start().asks("Search")
    assert "search.formats" in model.requests[-1].last_tool_result


async def test_a_local_model_never_searches_with_another_providers_key(web, model, start, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-vendor-0123456789")
    model.will(call("web_search", query="x"), say("Done."))
    await start().asks("Search")
    assert "web.searxng" in model.requests[-1].last_tool_result and web.connections == []
