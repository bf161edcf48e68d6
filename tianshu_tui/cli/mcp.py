"""`tianshu mcp`: adds, lists, tests and logs in to MCP servers."""

import asyncio
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path

import click

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.extensions.mcp.config import (
    DEFAULT_TIMEOUT_MS,
    MAX_TIMEOUT_MS,
    PRESETS,
    ServerDefinition,
    ServerDefinitions,
    ServerEntry,
    add_server,
    change_server,
    load_definitions,
    user_file,
)
from tianshu_tui.extensions.mcp.errors import ServerError
from tianshu_tui.extensions.mcp.servers import McpServers
from tianshu_tui.extensions.mcp.setup import servers_from, status_line
from tianshu_tui.headless.printers import note
from tianshu_tui.headless.questions import TerminalAsker
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced, Event
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.hide_keys import hide_keys

_NO_SERVER = "No MCP server is set up. `tianshu mcp add --help` says how to add one."
_trust_option = click.option("--trust", is_flag=True, help="Accept the project's servers for this run.")


class _NameFirstCommand(click.Command):
    """Parses `NAME [OPTIONS] COMMAND...`, and leaves the options of the server's command unparsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = False
        args = ["--help"] if args == ["-h"] else args
        start = 0
        while start < len(args) and args[start].startswith("--") and args[start] != "--":
            start += 1 if "=" in args[start] or args[start] == "--help" else 2
        return super().parse_args(ctx, [*args[:start], *(["--name", *args[start:]] if args[start:] else [])])


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Manage MCP servers. Those that you add serve all of your projects."""
    context.obj = Paths.around(Path.cwd())
    if not context.invoked_subcommand:
        context.invoke(list_servers)


@command.command(cls=_NameFirstCommand, options_metavar="NAME [OPTIONS]")
@click.option("--name", default="", hidden=True)
@click.option("--transport", type=click.Choice(["stdio", "http", "sse"]), help="Choose how to connect.")
@click.option("--url", metavar="URL", help="Connect to this address.")
@click.option("--token-env", metavar="VAR", help="Read its bearer token from this variable.")
@click.argument("words", metavar="[COMMAND]...", nargs=-1)
@click.pass_obj
def add(
    paths: Paths, name: str, transport: str | None, url: str | None, token_env: str | None, words: tuple[str, ...]
) -> None:
    """Add a server that COMMAND starts, or one at a URL."""
    if not url and len(words) == 1 and words[0].startswith(("http://", "https://")):
        url, words = words[0], ()
    if not name or bool(url) == bool(words):
        raise click.UsageError("Give a name, and then either a command or --url.")
    if words and (token_env or transport in ("http", "sse")):
        raise click.UsageError("--token-env, and the transports http and sse, go with --url and not with a command.")
    if url:
        _add(paths, name, {"type": transport or ServerEntry(url=url).transport, "url": url, **_auth_headers(token_env)})
    else:
        _add(paths, name, _command_entry(words))


@command.command("add-preset")
@click.argument("name", type=click.Choice(list(PRESETS)))
@click.option("--token-env", metavar="VAR", help="Read your key from this variable.")
@click.pass_obj
def add_preset(paths: Paths, name: str, token_env: str | None) -> None:
    """Add a well-known server."""
    _add(paths, name, {**PRESETS[name], **_auth_headers(token_env)})


@command.command("list")
@_trust_option
@click.pass_obj
def list_servers(paths: Paths, trust: bool) -> None:
    """List the servers in force here, without starting any."""
    lines = [_describe(definition, paths) for definition in _load_and_warn(paths, trust).servers.values()]
    click.echo(escape_controls("\n".join(lines) or _NO_SERVER))


@command.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_trust_option
@click.pass_obj
def test(paths: Paths, names: tuple[str, ...], trust: bool) -> int:
    """Connect to each server, and say what it offers. Exits 1 if one fails."""

    async def connect(servers: McpServers) -> tuple[str, int]:
        chosen = [servers.named(name) for name in names] or list(servers)
        await asyncio.gather(*(server.wait_until_started() for server in chosen))
        lines = [f"{server.name}: {server.state}: {status_line(server)}" for server in chosen]
        return "\n".join(lines) or _NO_SERVER, int(any(server.failure for server in chosen))

    return _with_servers(paths, trust, connect)


@command.command()
@click.argument("name")
@click.pass_obj
def remove(paths: Paths, name: str) -> None:
    """Remove one of your servers."""
    change_server(paths, name, None)
    click.echo(escape_controls(f"Removed {name}."))


@command.command("set-timeout")
@click.argument("name")
@click.argument("milliseconds", metavar="MS", type=click.IntRange(1, MAX_TIMEOUT_MS))
@click.pass_obj
def set_timeout(paths: Paths, name: str, milliseconds: int) -> None:
    """Set how long a server may take to connect, and to answer a call."""
    change_server(paths, name, {"timeout": milliseconds})
    click.echo(escape_controls(f"{name} now has {milliseconds:,} ms."))


@command.command()
@click.argument("name")
@_trust_option
@click.pass_obj
def login(paths: Paths, name: str, trust: bool) -> int:
    """Log in to a server with your browser."""
    return _run_action(paths, trust, name, "login")


@command.command()
@click.argument("name")
@_trust_option
@click.pass_obj
def logout(paths: Paths, name: str, trust: bool) -> int:
    """Revoke and forget a server's tokens."""
    return _run_action(paths, trust, name, "logout")


def _add(paths: Paths, name: str, entry: Json) -> None:
    add_server(paths, name, entry)
    click.echo(escape_controls(f"Added {name} to {user_file(paths)}. `tianshu mcp test {shlex.quote(name)}` tries it."))


def _command_entry(words: tuple[str, ...]) -> Json:
    if len(words) == 1 and not os.path.exists(words[0]):  # The user put the whole command in quotes.
        try:
            words = tuple(shlex.split(words[0], posix=os.name != "nt")) or words
        except ValueError as error:
            raise click.UsageError(f"The command does not parse: {str(error).lower()}.") from None
    # The server will start in whichever project is open, so relative paths are made absolute.
    program, *arguments = (os.path.abspath(w) if os.path.isfile(w) and re.search(r"[./\\]", w) else w for w in words)
    return {"command": program, "args": arguments}


def _auth_headers(variable: str | None) -> Json:
    if variable is None:
        return {}
    if not (re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) or variable in os.environ):
        raise click.UsageError("--token-env takes the name of a variable, such as DOCS_TOKEN, and not the token.")
    return {"headers": {"Authorization": f"Bearer ${{{variable}}}"}}


def _load_and_warn(paths: Paths, trust: bool) -> ServerDefinitions:
    definitions = load_definitions(paths, trust=trust)
    for warning in definitions.warnings:
        note(warning)
    return definitions


def _describe(definition: ServerDefinition, paths: Paths) -> str:
    entry = definition.entry
    target = shlex.join(entry.words) if entry.transport == "stdio" else entry.url
    labels = {
        f"{entry.timeout:,} ms": entry.timeout != DEFAULT_TIMEOUT_MS,
        "pinned": entry.pinned,
        "disabled": entry.disabled,
        f"from {definition.file}": definition.file != user_file(paths),
    }
    return f"{definition.name}: {target} ({', '.join([entry.transport, *filter(labels.get, labels)])})"


def _run_action(paths: Paths, trust: bool, name: str, action: str) -> int:
    async def act(servers: McpServers) -> tuple[str, int]:
        from tianshu_tui.engine.commands.mcp import act_on

        try:
            return await act_on(servers.named(name), action), 0
        except ServerError as error:
            raise TianshuError(f"MCP server {name}: {error}") from None

    return _with_servers(paths, trust, act)


def _with_servers(paths: Paths, trust: bool, work: Callable[[McpServers], Awaitable[tuple[str, int]]]) -> int:
    def show_event(event: Event) -> None:
        if isinstance(event, Announced) and not event.text.startswith("MCP server "):  # The report lists failures.
            note(masker.mask(event.text))

    async def run() -> tuple[str, int]:
        try:
            return await work(servers)
        except TianshuError as error:
            raise TianshuError(masker.mask(str(error))) from None
        finally:
            await servers.aclose()

    masker = Masker()
    catalog = Catalog(load_config(paths, trust=trust or None).settings.provider)
    hidden = hide_keys(catalog, Credentials(paths.home, masker), masker)
    servers = servers_from(_load_and_warn(paths, trust), paths, masker, hidden, TerminalAsker(), show_event)
    report, code = asyncio.run(run())
    click.echo(escape_controls(masker.mask(report)))
    return code
