"""Makes MCP part of a session's turns, whether its servers are there from the start or are added later."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tianshu_tui.agent.observers import Observers
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.extensions.mcp.configured import ConfiguredServers
from tianshu_tui.extensions.mcp.server_list import server_list_notices
from tianshu_tui.protocol.entries import Notice
from tianshu_tui.protocol.ops import Prompt

if TYPE_CHECKING:
    from tianshu_tui.extensions.mcp.tool_selector import McpToolSelector


class SessionServers:
    def __init__(self, configured: ConfiguredServers, requests: Requests, toolbox: Toolbox) -> None:
        self._configured, self._requests, self._toolbox = configured, requests, toolbox
        self._selector: McpToolSelector | None = None
        self.selector()

    def selector(self) -> "McpToolSelector | None":
        if not self._selector and (servers := self._configured.servers):
            from tianshu_tui.extensions.mcp.calls import McpCalls
            from tianshu_tui.extensions.mcp.tool_selector import McpToolSelector

            journal = self._requests.journal
            self._selector = McpToolSelector(servers, self._requests.conversation, journal.masker, journal.emit)
            self._toolbox.add_mcp(McpCalls(self._selector))
        return self._selector

    def attach(self, observers: Observers, *, is_subagent: bool) -> None:
        async def before_prefix(thorough: bool) -> None:
            if thorough and not is_subagent:
                await self._configured.refresh()
            if selector := self.selector():
                await selector.wait_for_pinned()

        observers.before_prefix.append(before_prefix)
        observers.prompt_checks.append(self._notices)

    async def _notices(self, prompts: Sequence[Prompt], new_turn: bool) -> list[Notice]:
        if selector := self.selector():
            return await selector.new_notices(prompts, self._requests.model.context_window, new_turn=new_turn)
        # A resumed session may have been told of servers that have since been removed.
        return server_list_notices((), self._requests.conversation.sent_notices)
