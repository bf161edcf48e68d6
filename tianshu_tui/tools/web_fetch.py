"""The `web_fetch` tool."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import StopCheck, run_stoppable
from tianshu_tui.base.values import Value
from tianshu_tui.policy.decisions import Allow, Decision
from tianshu_tui.policy.rules import WEB_FETCH
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, Site, ToolInput
from tianshu_tui.workspace.excerpts import excerpt
from tianshu_tui.workspace.files.text import decode
from tianshu_tui.workspace.web.addresses import AddressRefused

if TYPE_CHECKING:
    from httpx import URL

    from tianshu_tui.tools.download import Download

FETCH_SECONDS = 30
MAX_REDIRECTS = 10
SHOWN_CHARACTERS = 20_000
SHOWN_ERROR_CHARACTERS = 500


class WebFetchInput(ToolInput):
    """Read a web page as Markdown."""

    url: str


class WebAccess(Value):
    """Asks the current policy about each site that a fetch reaches, redirects included."""

    decide: Callable[[Site], Decision]
    is_open_intranet: Callable[[Site], bool]


def web_fetch(access: WebAccess, args: WebFetchInput) -> Action:
    from tianshu_tui.tools.download import parse_url, site_of

    url = parse_url(args.url)

    async def run(context: CallContext) -> Output:
        refuse_secrets(args.url, context)
        decisions: list[PermissionDecided] = []
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                output = await _fetch_with_redirects(url, access, context, decisions)
        except TimeoutError:
            output = Output(f"The page took over {FETCH_SECONDS} s. Try another source.", "timed out", failed=True)
        except ToolError as error:
            if isinstance(error, AddressRefused):
                decisions.append(PermissionDecided(context.call_id, WEB_FETCH, str(url), False, "policy", str(error)))
            output = Output(str(error), failed=True)
        return replace(output, facts=tuple(decisions))

    return Action(str(url), Effects(fetches=site_of(url)), run)


def refuse_secrets(outgoing: str, context: CallContext) -> None:
    if context.masker.mask(outgoing) != outgoing:
        raise ToolError("That holds one of the user's secrets, so nothing was sent. Leave it out.")


async def _fetch_with_redirects(
    first: "URL", access: WebAccess, context: CallContext, decisions: list[PermissionDecided]
) -> Output:
    from tianshu_tui.tools.download import download_checked, parse_url, site_of

    url = first
    for _ in range(MAX_REDIRECTS + 1):
        page = await download_checked(url, intranet=access.is_open_intranet(site_of(url)))
        if not page.location:
            break
        url = parse_url(page.location, url)
        if str(site := site_of(url)) != str(site_of(first)):
            if not isinstance(decision := access.decide(site), Allow):
                return Output(f"It redirects to another host. To go on, fetch {url}", f"redirects to {site}")
            decisions.append(PermissionDecided(context.call_id, WEB_FETCH, str(url), True, "policy", decision.reason))
    else:
        raise ToolError(f"It redirects over {MAX_REDIRECTS} times. Try another source.")
    output = await run_stoppable(lambda check: _format_page(page, str(url), context, check))
    return output if url == first else replace(output, text=f"[Redirected to {url}]\n{output.text}")


def _format_page(page: "Download", url: str, context: CallContext, check: StopCheck) -> Output:
    text = context.masker.mask(_page_text(page, url, check))
    if page.status >= 300:
        return Output(f"HTTP {page.status}\n{text[:SHOWN_ERROR_CHARACTERS]}".strip(), f"HTTP {page.status}", True)
    summary = pluralize(len(text), "character")
    shown = excerpt(text, SHOWN_CHARACTERS, context.artifacts, "page")
    return Output(shown or "[The page has no text. It may need JavaScript.]", summary)


def _page_text(page: "Download", url: str, check: StopCheck) -> str:
    if page.media_type in ("text/html", "application/xhtml+xml"):
        from tianshu_tui.workspace.web.markdown import as_markdown

        return as_markdown(page.body, page.charset, url, check)
    if page.media_type == "application/pdf" or (text := decode(page.body)) is None:
        raise ToolError(f"The page is {page.media_type[:80] or 'binary'}, not text. Download it with a command.")
    return text.content
