"""An editor, as the protocol package's own client, on the real command."""

import asyncio
import os
from contextlib import asynccontextmanager

import acp
from acp import schema

from tests.conftest import TIANSHU


class Editor:
    def __init__(self):
        self.updates, self.asked, self.picks = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if not self.picks:
            await asyncio.Event().wait()
        wanted = self.picks.pop(0)
        picked = next(option.option_id for option in options if option.name == wanted)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=picked))

    def got(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.got(kind))

    async def sends(self, *blocks):
        blocks = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.session.session_id, prompt=blocks)).stop_reason


@asynccontextmanager
async def editing(project, servers=(), flags=()):
    editor, how = Editor(), {"env": dict(os.environ), "transport_kwargs": {"stderr": None}}
    async with acp.spawn_agent_process(editor, TIANSHU, "acp", *flags, **how) as (editor.agent, _):
        await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        editor.session = await editor.agent.new_session(cwd=str(project), mcp_servers=list(servers))
        yield editor
