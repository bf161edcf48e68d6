"""A provider's own web search. It is a request of its own, so the session's prefix stays as it is."""

import json
import time
from contextlib import aclosing

from msgspec import field
from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json, Usage
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.failures import AttemptFailed
from tianshu_tui.providers.reader import messages_usage, responses_usage, usage_count

MAX_OUTPUT_TOKENS = 4000
MAX_SEARCHES = 2
_INSTRUCTION = "Search the web for the query below. Report what the results say in a few sentences.\n\n"


class WebHit(Value):
    url: str
    title: str
    snippet: str = ""


class WebSearchResults(Value):
    hits: list[WebHit]
    answer: str = ""
    model: str = ""  # provider/id, if a model was paid for them.
    usage: Usage = field(default_factory=Usage)
    searches: int = 0


async def search_with(model: Model, key: str, query: str) -> WebSearchResults:
    """Raises `ProviderError`."""
    from tianshu_tui.providers.http import ProviderHttp

    options = model.endpoint.search
    model, path = model.endpoint.model(options.get("model", model.id)), options.get("path", "")
    base_url = model.endpoint.base_url.rstrip("/")
    if path:
        base_url = base_url.removesuffix("/v1").removesuffix(path) + path
    http = ProviderHttp(replace(model.endpoint, base_url=base_url, protocol=options["protocol"]))
    build_request, parse_reply = _PROTOCOLS[options["protocol"]]
    body = dumps({"model": model.id, **build_request(_INSTRUCTION + query)})
    try:
        async with aclosing(http), http.request(http.stream_url, key, body) as response:
            answer = await response.aread()
        try:
            found = parse_reply(json.loads(answer))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AttemptFailed("unavailable", "its search sent a malformed answer") from None
    except AttemptFailed as failure:
        raise failure.error(model.endpoint, http.secrets(key)) from None
    cost = model.cost(found.usage, time.time()) + found.searches * options["usd"]
    return replace(found, model=model.name, usage=replace(found.usage, cost_usd=cost))


def _messages_request(prompt: str) -> Json:
    tool = {"type": "web_search_20250305", "name": "web_search", "max_uses": MAX_SEARCHES}
    return {"max_tokens": MAX_OUTPUT_TOKENS, "messages": [{"role": "user", "content": prompt}], "tools": [tool]}


def _messages_results(reply: Json) -> WebSearchResults:
    results = [block["content"] for block in reply["content"] if block["type"] == "web_search_tool_result"]
    hits = [WebHit(hit["url"], hit["title"]) for result in results if isinstance(result, list) for hit in result]
    faults = [f"[The search failed: {result['error_code']}] " for result in results if isinstance(result, dict)]
    texts = [block["text"] for block in reply["content"] if block["type"] == "text"]
    usage = messages_usage(reply.get("usage") or {})
    searches = usage_count(reply, "usage", "server_tool_use", "web_search_requests")
    return WebSearchResults(hits, "".join(faults + texts), usage=usage, searches=searches)


def _responses_request(prompt: str) -> Json:
    limits = {"max_output_tokens": MAX_OUTPUT_TOKENS, "max_tool_calls": MAX_SEARCHES}
    return {"input": [{"role": "user", "content": prompt}], "tools": [{"type": "web_search"}], "store": False, **limits}


def _responses_results(reply: Json) -> WebSearchResults:
    parts = [part for item in reply["output"] if item["type"] == "message" for part in item["content"]]
    citations = [note for part in parts for note in part.get("annotations") or () if note["type"] == "url_citation"]
    actions = [item.get("action") or {} for item in reply["output"] if item["type"] == "web_search_call"]
    return WebSearchResults(
        [WebHit(citation["url"], citation["title"]) for citation in citations],
        "".join(part.get("text") or "" for part in parts),
        usage=responses_usage(reply.get("usage") or {}),
        searches=sum(action.get("type", "search") == "search" for action in actions),  # Opening a page has no fee.
    )


_PROTOCOLS = {
    "anthropic": (_messages_request, _messages_results),
    "responses": (_responses_request, _responses_results),
}
