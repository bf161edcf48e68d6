"""The Agent Client Protocol's methods, which an editor calls."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES

from tianshu_tui import __version__
from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.signals import on_exit_signal
from tianshu_tui.bridges.acp.prompts import Block
from tianshu_tui.bridges.acp.session import EditorSession, request_error
from tianshu_tui.bridges.acp.signin import auth_methods, authenticate, require_key
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.factory import wants_server
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import MODE_NAMES
from tianshu_tui.protocol.ops import SetMode

ServerSpec = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer


class AcpAgent:
    def __init__(self, remote: bool | None) -> None:
        self._remote = remote
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(
        self, protocol_version: int, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        auth = client_capabilities.auth if client_capabilities else None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="tianshu", title="Tianshu", version=__version__),
            auth_methods=auth_methods(has_terminal=bool(auth and auth.terminal)),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            ),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        await authenticate(method_id)
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[ServerSpec] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        session = await self._open(cwd, mcp_servers or ())
        return schema.NewSessionResponse(session_id=session.id, modes=session.modes, config_options=session.options)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[ServerSpec] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        if already_open := self._sessions.pop(session_id, None):
            await already_open.aclose()
        session = await self._open(cwd, mcp_servers or (), session_id)
        return schema.LoadSessionResponse(modes=session.modes, config_options=session.options)

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        return await self._session(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        self._session(session_id).cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        if mode_id not in MODE_NAMES:
            raise request_error(f"There is no mode {mode_id}. The modes are {', '.join(MODE_NAMES)}.")
        self._session(session_id).engine.submit(SetMode(MODE_NAMES[mode_id]))

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        session = self._session(session_id)
        await session.set_option(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=session.options)

    async def aclose(self) -> None:
        await asyncio.gather(*(session.aclose() for session in self._sessions.values()))

    async def _open(self, cwd: str, servers: Sequence[ServerSpec], resume: str | None = None) -> EditorSession:
        if not os.path.isdir(cwd):
            raise request_error(f"There is no folder {cwd}.")
        entries = tuple((server.name, _server_config(server)) for server in servers if isinstance(server, ServerSpec))
        options = Options(folder=Path(cwd), resume=resume, mcp_servers=entries, remote=self._remote)
        if not (resume or wants_server(options)):
            with suppress(TianshuError):  # The engine reports a broken config.
                await asyncio.to_thread(require_key, Paths.around(options.folder))
        session = EditorSession(self._editor, options)
        await session.open()
        self._sessions[session.id] = session
        return session

    def _session(self, session_id: str) -> EditorSession:
        if session := self._sessions.get(session_id):
            return session
        raise RequestError.session_not_found(session_id)


def _server_config(server: ServerSpec) -> Json:
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {item.name: item.value for item in server.env}}
    return {"type": server.type, "url": server.url, "headers": {item.name: item.value for item in server.headers}}


async def serve(remote: bool | None) -> None:
    """Serves until the editor closes stdin or a signal arrives."""
    reader, writer = await acp.stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    if sys.platform != "win32":
        # The streams use duplicated descriptors, so that a plugin or subprocess cannot disturb the protocol.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        with open(os.devnull) as devnull:
            os.dup2(devnull.fileno(), sys.stdin.fileno())
    agent, signalled = AcpAgent(remote), asyncio.Event()
    on_exit_signal(signalled.set)
    try:
        # The package answers "method not found" for the optional methods that we lack.
        await run_until_first_ends(acp.run_agent(cast(acp.Agent, agent), writer, reader), signalled.wait())
    finally:
        await agent.aclose()
