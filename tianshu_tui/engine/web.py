"""The web tools, tied to the session's permissions and model."""

from collections.abc import Callable
from functools import partial

from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.config.settings import WebSettings
from tianshu_tui.policy.decide import Decision, decide
from tianshu_tui.policy.rules import WEB_FETCH
from tianshu_tui.protocol.tools import AnyTool, Effects, Site, Tool
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import Models
from tianshu_tui.tools.web_fetch import WebAccess, WebFetchInput, web_fetch
from tianshu_tui.tools.web_search import WebSearchInput, web_search


def web_tools(
    settings: WebSettings, permissions: Permissions, models: Models, current: Callable[[], Model]
) -> list[AnyTool]:
    def decision(site: Site) -> Decision:
        rules = permissions.rules + permissions.granted
        return decide(WEB_FETCH, Effects(fetches=site), permissions.mode, rules, permissions.boundary)

    access = WebAccess(decision, lambda site: permissions.rules.opens_intranet(site))
    return [
        Tool(WEB_FETCH, WebFetchInput, partial(web_fetch, access)),
        Tool("web_search", WebSearchInput, partial(web_search, settings.searxng, models, current)),
    ]
