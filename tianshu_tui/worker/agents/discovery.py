"""Finds the agent CLIs on this machine, with their versions, sign-in state and models."""

import asyncio
import json
import re
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.workers import AgentOffer
from tianshu_tui.worker.agents.cli_config import CliName
from tianshu_tui.worker.agents.codex_rpc import CodexRpc
from tianshu_tui.worker.json_process import JsonProcess, start_process
from tianshu_tui.worker.tunables import Tunables

TIMEOUT_SECONDS = 10

# Reading a message of an unexpected shape raises one of these.
MALFORMED_ERRORS = (LookupError, TypeError, ValueError, AttributeError)

_CLAUDE_MODELS = ("sonnet", "opus", "haiku")  # Aliases, which the CLI resolves to its newest.
_OLDEST_CLAUDE = "2.1.248"  # Before it, a prompt could run a slash command or name a file to attach.
_PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}
_SIGN_IN = {"claude": "claude auth login", "codex": "codex login"}


class AgentCli(Value):
    agent: CliName
    path: str = ""  # Empty if it is not installed.
    version: str = ""
    signed_in: bool | None = None  # None if it did not say.
    models: tuple[str, ...] = ()

    @property
    def problem(self) -> str:
        """Why the CLI cannot run a task, with the fix, or "" if no problem is known."""
        install = f"`npm install -g {_PACKAGES[self.agent]}`"
        if not self.path:
            return f"{self.agent} is not on PATH. Install it with {install}."
        if not self.version:
            return f"`{self.agent} --version` gave no version. Reinstall it with {install}."
        if self.agent == "claude" and _parse_version(self.version) < _parse_version(_OLDEST_CLAUDE):
            return f"claude {self.version} is older than {_OLDEST_CLAUDE}. Run `claude update`."
        return signed_out_message(self.agent) if self.signed_in is False else ""


def signed_out_message(agent: CliName) -> str:
    return f"{agent} is not signed in. Run `{_SIGN_IN[agent]}` as the worker's user."


async def discover(tunables: Tunables) -> tuple[AgentCli, ...]:
    """Starts each installed CLI twice, and waits at most `TIMEOUT_SECONDS` for each answer."""
    return tuple(await asyncio.gather(_inspect_claude(tunables), _inspect_codex(tunables)))


async def inspect_cli(agent: CliName, tunables: Tunables) -> AgentCli:
    return await (_inspect_claude if agent == "claude" else _inspect_codex)(tunables)


def offers(clis: Iterable[AgentCli]) -> tuple[AgentOffer, ...]:
    """A CLI with a problem is left out, or it would take and fail tasks that another worker could do."""
    return tuple(AgentOffer(cli.agent, cli.models) for cli in clis if not cli.problem)


async def locate_cli(agent: CliName) -> AgentCli:
    """Finds only the CLI's path and version."""
    if not (path := find_program(agent)):
        return AgentCli(agent)
    cli = AgentCli(agent, path)
    version = re.search(rb"\d{1,9}\.\d{1,9}\.\d{1,9}", await _output(cli, "--version"))
    return replace(cli, version=version[0].decode()) if version else cli


async def _inspect_claude(tunables: Tunables) -> AgentCli:
    cli = await locate_cli("claude")
    if not cli.problem:  # An old version would take these arguments for a prompt.
        with suppress(*MALFORMED_ERRORS):
            cli = replace(cli, signed_in=bool(json.loads(await _output(cli, "auth", "status"))["loggedIn"]))
    return replace(cli, models=tuple(dict.fromkeys(_CLAUDE_MODELS + tunables.claude_models))) if cli.path else cli


async def _inspect_codex(tunables: Tunables) -> AgentCli:
    cli = await locate_cli("codex")
    if not cli.problem:
        with suppress(TianshuError, TimeoutError, *MALFORMED_ERRORS):
            async with _start(cli, "app-server") as child, asyncio.timeout(TIMEOUT_SECONDS):
                await (rpc := CodexRpc(child)).initialize()
                cli = replace(cli, signed_in=await rpc.is_signed_in())
                listed = (await rpc.call("model/list", {}))["data"]
                cli = replace(cli, models=tuple(str(model["model"]) for model in listed))
    return replace(cli, models=cli.models or tunables.codex_models) if cli.path else cli


async def _output(cli: AgentCli, *arguments: str) -> bytes:
    printed = b""
    with suppress(TianshuError, TimeoutError):
        async with _start(cli, *arguments) as child, asyncio.timeout(TIMEOUT_SECONDS):
            while len(printed) < 1 << 16 and (line := await child.read_line()):
                printed += line
    return printed


def _start(cli: AgentCli, *arguments: str) -> AbstractAsyncContextManager[JsonProcess]:
    """Starts the CLI in the home folder, where no repository's settings apply."""
    return start_process(cli.agent, [cli.path, *arguments], Path.home(), trusted_environment())


def _parse_version(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
