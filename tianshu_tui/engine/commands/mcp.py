"""/mcp, /debug mcp, and servers' prompts as slash commands."""

import asyncio
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.extensions.arguments import split_arguments
from tianshu_tui.extensions.mcp.errors import ServerError
from tianshu_tui.extensions.mcp.listing import ListedPrompt
from tianshu_tui.extensions.mcp.results import to_tool_output
from tianshu_tui.extensions.mcp.server import McpServer
from tianshu_tui.extensions.mcp.setup import NO_SERVER, overview
from tianshu_tui.prompt.tokens import tokens_in
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import Prompt

ERROR_LINES = 5
_USAGE = "[ACTION] [NAME]"
_ACTIONS = {
    "tools": "list a server's tools and prompts",
    "connect": "start it, or start it again",
    "login": "log in with the browser",
    "logout": "forget its tokens",
}


async def _mcp(engine: EngineState, arguments: str) -> None:
    await engine.configured_mcp.refresh()
    if not ((servers := engine.mcp) and [*servers]):
        return engine.say(NO_SERVER)
    action, _, name = arguments.partition(" ")
    if action == "connect":
        await asyncio.gather(*map(_restart, [servers.named(name)] if name else servers))
    elif action in _ACTIONS and name:
        server = servers.named(name)
        try:
            return engine.say(await act_on(server, action))
        except ServerError as error:
            raise TianshuError(f"MCP server {server.name}: {error}") from None
    elif action:
        raise TianshuError(f"Write /mcp, or /mcp {'|'.join(_ACTIONS)} NAME.")
    return engine.say(table(list(overview(engine.session.mcp))))


async def act_on(server: McpServer, action: str) -> str:
    if action == "login":
        await server.log_in()
        return f"Logged in to {server.name}."
    if action == "logout":
        was_logged_in = await server.log_out()
        return f"Logged out of {server.name}." if was_logged_in else f"You were not logged in to {server.name}."
    listing = await server.fresh_listing()
    rows = [(tool.name, tool.description[:100]) for tool in listing.tools]
    rows += [(f"/{name}", command.description) for name, command in _prompts_of(server).items()]
    return table([*rows, *listing.resources.items()]) or f"{server.name} has {listing.counts}."


async def _restart(server: McpServer) -> None:
    await server.stop()
    await server.wait_until_started()


def debug(engine: EngineState) -> None:
    if (selector := engine.session.mcp) is None:
        return engine.say(NO_SERVER)
    reports = []
    for server, (name, state, use, status_line) in zip(selector.servers, overview(engine.session.mcp), strict=True):
        entry = server.entry
        rows = [
            ("From", str(server.definition.file)),
            ("Transport", f"{entry.transport}, timeout {entry.timeout:,} ms"),
            ("Protocol", server.listing.protocol if server.listing else ""),
            ("Failure" if state == "failed" else "Offers", status_line),
            ("Last prompt", selector.reasons.get(name, "")),
            ("Notice", f"about {tokens_in(told):,} tokens" if (told := selector.notice_for(server)) else ""),
            *(("stderr", line[:200]) for line in server.errors.lines[-ERROR_LINES:]),
        ]
        reports.append(f"{name}: {state}, {use}\n{table([(f'  {label}', text) for label, text in rows if text])}")
    return engine.say("\n\n".join(reports))


def prompt_commands(engine: EngineState) -> dict[str, SlashCommand]:
    return {name: command for server in engine.mcp or () for name, command in _prompts_of(server).items()}


async def connect_for(engine: EngineState, command: str) -> None:
    """Starts the server that a command names, since its prompts are unknown until it has run once."""
    for server in engine.mcp or ():
        if command.startswith(f"{server.name.lower()}:"):
            await server.wait_until_started()


def _prompts_of(server: McpServer) -> dict[str, SlashCommand]:
    commands = {}
    for prompt in server.listing.prompts if server.listing else ():
        name = f"{server.name}:{re.sub(r'[^0-9A-Za-z_-]+', '-', prompt.name)}".lower()
        usage = " ".join(key.upper() if required else f"[{key.upper()}]" for key, required in prompt.arguments.items())
        send = partial(_send_prompt, server, prompt, name)
        commands[name] = SlashCommand(name, prompt.description[:100], send, usage)
    return commands


async def _send_prompt(server: McpServer, prompt: ListedPrompt, name: str, engine: EngineState, typed: str) -> Prompt:
    arguments = _arguments(prompt.arguments, typed)
    if missing := [key.upper() for key, required in prompt.arguments.items() if required and key not in arguments]:
        raise TianshuError(f"/{name} needs {' '.join(missing)}. Put a value of several words in quotes.")
    try:
        result = await server.request(lambda client, _: client.get_prompt(prompt.name, arguments))
    except ServerError as error:
        raise TianshuError(f"MCP server {server.name}: {error}") from None
    output = await asyncio.to_thread(to_tool_output, result, engine.session.stored.artifacts, engine.masker)
    labels = "".join(f" [Image {Path(image.path).name[:8]}]" for image in output.images)
    # The server's text follows a heading and is verbatim, so that it cannot be a command or a mention.
    heading = f"A prompt from the MCP server {server.definition.key}:{labels}\n"
    return Prompt(heading + output.text, queued=True, verbatim_from=len(heading))


def _arguments(declared: Mapping[str, bool], typed: str) -> dict[str, str]:
    """Arguments are given in order or as NAME=VALUE. The last one takes the words that are left."""
    keys = {key.lower(): key for key in declared}
    given, loose = {}, []
    for word in split_arguments(typed):
        key, equals, value = word.partition("=")
        if equals and key.lower() in keys:
            given[keys[key.lower()]] = value
        else:
            loose.append(word)
    left = [key for key in declared if key not in given]
    values = [*loose[: len(left) - 1], " ".join(loose[len(left) - 1 :])]
    return given | {key: value for key, value in zip(left, values, strict=False) if value}


def _choices(engine: EngineState) -> Mapping[str, str]:
    servers = engine.mcp or ()
    return _ACTIONS | {f"{action} {server.name}": server.state for action in _ACTIONS for server in servers}


COMMANDS = (SlashCommand("mcp", "List MCP servers; connect or log in to one", _mcp, _USAGE, choices=_choices),)
