"""The `web_search` tool."""

import json
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.text import one_line, pluralize
from tianshu_tui.protocol.entries import Spent
from tianshu_tui.protocol.errors import ProviderError, ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, Site, ToolInput
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models
from tianshu_tui.providers.search import WebHit, WebSearchResults
from tianshu_tui.tools.web_fetch import refuse_secrets

SEARCH_SECONDS = 90
SHOWN_HITS = 8
SNIPPET_CHARACTERS = 300


class WebSearchInput(ToolInput):
    """Search the web."""

    query: Annotated[str, Field(min_length=1, max_length=1000)]


def web_search(searxng: str | None, models: Models, current: Callable[[], Model], args: WebSearchInput) -> Action:
    """Without SearXNG it asks the session's own provider, and never another that happens to have a key."""
    model = current()
    if not (searxng or model.endpoint.search):
        raise ToolError(
            f"{model.endpoint.label} has no search that Tianshu can use. "
            "The user can set web.searxng in the config to a SearXNG server. web_fetch works without one."
        )

    async def run(context: CallContext) -> Output:
        refuse_secrets(args.query, context)
        search = _ask_searxng(searxng, args.query) if searxng else models.search(model, args.query)
        try:
            return _format_results(await with_timeout(search, SEARCH_SECONDS))
        except TimeoutError:
            raise ToolError(f"The search took over {SEARCH_SECONDS} s. Try again later.") from None
        except ProviderError as error:
            raise ToolError(str(error)) from None

    backend = urlsplit(searxng or model.endpoint.base_url)
    site = Site(backend.hostname or "", backend.port or (443 if backend.scheme == "https" else 80))
    return Action(args.query, Effects(fetches=site), run)


async def _ask_searxng(address: str, query: str) -> WebSearchResults:
    """The user chose this server, so it may be a private one."""
    from tianshu_tui.network.client import httpx
    from tianshu_tui.tools.download import download

    url = httpx.URL(f"{address.rstrip('/').removesuffix('/search')}/search", params={"q": query, "format": "json"})
    answer = await download(url)
    if answer.status == 403:
        raise ToolError("SearXNG refuses JSON. The user can add json to search.formats in its settings.yml.")
    try:
        results = json.loads(answer.body)["results"]
        hits = [WebHit(hit["url"], hit.get("title") or "", hit.get("content") or "") for hit in results]
        return WebSearchResults(hits)
    except (ValueError, LookupError, TypeError):
        raise ToolError(f"SearXNG answered HTTP {answer.status} without results. Check web.searxng.") from None


def _format_results(findings: WebSearchResults) -> Output:
    unique: dict[str, WebHit] = {}
    for hit in findings.hits:
        unique.setdefault(hit.url, hit)
    hits = list(unique.values())[:SHOWN_HITS]
    entries = ["\n".join(filter(None, (_shorten(hit.title), hit.url, _shorten(hit.snippet)))) for hit in hits]
    text = "\n\n".join(filter(None, [findings.answer.strip(), *entries])) or "No results."
    spent = (Spent("web search", findings.model, findings.usage),) if findings.model else ()
    return Output(text, pluralize(len(hits), "result"), facts=spent)


def _shorten(text: str) -> str:
    return one_line(text)[:SNIPPET_CHARACTERS]
