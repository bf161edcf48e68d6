"""`tianshu config`: sets up providers and keys, and shows or imports settings."""

import asyncio
import json
import os
import sys
from pathlib import Path

import click

from tianshu_tui.base.text import escape_controls, redact_logins
from tianshu_tui.cli.launch import has_terminal, launch_demo
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import save_settings
from tianshu_tui.config.settings import load_config
from tianshu_tui.headless.printers import note
from tianshu_tui.headless.questions import TerminalAsker
from tianshu_tui.protocol.errors import DemoWanted, TianshuError
from tianshu_tui.protocol.modes import MODE_NAMES
from tianshu_tui.providers.catalog import Catalog, Endpoint
from tianshu_tui.providers.failures import unused_address_note


def _complete_provider(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    try:
        return [name for name in _endpoints() if name.startswith(start)]
    except TianshuError:
        return []  # Shell completion has no way to report a broken config.


_provider_argument = click.argument("provider", shell_complete=_complete_provider)


@click.group(invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> int:
    """Change your settings. Without a subcommand, start a guided set-up."""
    return 0 if context.invoked_subcommand else guided_setup(None, make_default=True)


@command.command()
def show() -> None:
    """Print the settings in force here. Keys are never shown."""
    paths = _paths()
    config = load_config(paths)
    data = config.settings.as_json()
    for kind in ("allow", "ask", "deny"):
        data["permissions"][kind] = [rule for lists in config.rule_files.values() for rule in getattr(lists, kind)]
    click.echo(json.dumps(_without_secrets(data), indent=2, ensure_ascii=False))
    model = Catalog(config.settings.provider).resolve(None)
    note(f"From {', '.join(str(file) for file in config.rule_files if file.exists()) or 'the defaults'}.")
    note(f"The model is {model.name}; {_describe_key(model.endpoint, Credentials(paths.home))}.")
    for warning in filter(None, (*config.warnings, unused_address_note(model.endpoint))):
        note(f"Warning: {warning}")


@command.command()
@_provider_argument
@click.option("--key-env", metavar="VAR", help="Read the key from this variable, and ask nothing.")
@click.option("--default", "make_default", is_flag=True, help="Use this provider unless told otherwise.")
def setup(provider: str, key_env: str | None, make_default: bool) -> int:
    """Set up one provider."""
    endpoint = _endpoint(provider)
    if key_env is None and has_terminal():
        return guided_setup(provider, make_default)
    if key_env is not None and not key_env.isidentifier():
        raise TianshuError("--key-env takes a variable's name, not its value. `config set-key` stores a key.")
    if make_default and not endpoint.models:
        raise TianshuError(f"{endpoint.label} needs a model. Run this in a terminal, or set provider.default by hand.")
    entry = {"providers": {provider: {"apiKeyEnv": key_env} if key_env else {}}}
    save_settings(_paths(), {"provider": {**entry, "default": provider} if make_default else entry})
    state = _describe_key(_endpoint(provider), Credentials(_paths().home))
    click.echo(f"{endpoint.label} is set up{' as the default' if make_default else ''}; {state}.")
    return 0


@command.command("set-key")
@_provider_argument
@click.argument("key", required=False)
def set_key(provider: str, key: str | None) -> None:
    """Store a provider's key. Leave KEY out to keep it from your shell's history."""
    endpoint = _endpoint(provider)
    if key is None:
        key = click.prompt("Key", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not (key := key.strip()) or not (key.isascii() and key.isprintable()) or " " in key:
        raise TianshuError("That is not a key: it must be one word of ASCII characters. Copy it again.")
    click.echo(f"The key for {provider} is kept in {Credentials(_paths().home).set(provider, key)}.")
    if os.environ.get(endpoint.key_env or ""):
        note(f"{endpoint.key_env} is set, and wins over it.")
    elif unused := unused_address_note(endpoint):
        note(f"Warning: {unused}")


@command.command("set-approval")
@click.argument("mode", type=click.Choice(list(MODE_NAMES)))
def set_approval(mode: str) -> None:
    """Choose the permission mode that every project starts in."""
    save_settings(_paths(), {"agent": {"approval": mode}})
    click.echo(f"Sessions now start in {MODE_NAMES[mode]} mode.")


@command.command("import")
@click.argument("agents", nargs=-1, type=click.Choice(["claude", "codex", "opencode"]))
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def import_settings(agents: tuple[str, ...], yes: bool) -> None:
    """Bring over other agents' MCP servers, hooks and rules."""
    from tianshu_tui.extensions.importing.plan import AGENTS, plan_import

    plan = plan_import(paths := _paths(), list(agents or AGENTS))
    for heading, lines in plan.sections():
        # A line break in a project's command must not pass for another entry.
        click.echo(escape_controls("\n  ".join([heading, *(line.replace("\n", "\\n") for line in lines)])) + "\n")
    if plan.is_empty:
        click.echo("There is nothing new to import.")
    elif not (yes or has_terminal()):
        raise TianshuError("Nothing was imported, because there is no terminal to ask on. Pass --yes.")
    elif yes or click.confirm("Import these?", err=True):
        plan.save(paths)
        trust = " The next start asks whether you trust the project's part." if plan.project.lines else ""
        click.echo(f"Imported.{trust}")
    else:
        click.echo("Nothing was imported.")


def guided_setup(provider: str | None, make_default: bool) -> int:
    from tianshu_tui.providers.setup import ProviderSetup

    if not has_terminal():
        raise TianshuError("Guided set-up needs a terminal. Use `tianshu config setup PROVIDER --key-env VAR`.")
    try:
        asyncio.run(ProviderSetup(_paths(), TerminalAsker(), note).run(provider, make_default))
    except DemoWanted:
        return launch_demo()
    return 0


def _paths() -> Paths:
    return Paths.around(Path.cwd())


def _endpoints() -> dict[str, Endpoint]:
    return Catalog(load_config(_paths()).settings.provider).endpoints


def _endpoint(name: str) -> Endpoint:
    endpoints = _endpoints()
    if name not in endpoints:
        raise TianshuError(
            f"There is no provider {name}. The providers are {', '.join(endpoints)}; `tianshu config` adds a server."
        )
    return endpoints[name]


def _describe_key(endpoint: Endpoint, credentials: Credentials) -> str:
    if not endpoint.base_url:
        return f"it has no address yet: set its baseUrl, such as {endpoint.example_url}"
    if endpoint.key_command:
        return "its key comes from its apiKeyCommand"
    if os.environ.get(endpoint.key_env or ""):
        address = f", and its address from {endpoint.url_env}" if endpoint.url_env else ""
        return f"its key comes from {endpoint.key_env}{address}"
    if credentials.has(endpoint.name):
        return "its key is stored"
    if not endpoint.needs_key:
        return "it needs no key"
    if endpoint.signs_in or endpoint.usual_key_command:
        return f"it has no sign-in yet: run `tianshu config setup {endpoint.name}` in a terminal"
    return f"it has no key yet: set {endpoint.key_env}, or run `tianshu config set-key {endpoint.name}`"


def _without_secrets(value: object, key: str = "") -> object:
    """Hides headers, logins in URLs, and each value whose name suggests a secret."""
    if isinstance(value, dict):
        return {name: _without_secrets(part, key if key == "headers" else name) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(part, key) for part in value]
    if not isinstance(value, str):
        return value
    if key == "headers" or key.lower().endswith(("key", "keycommand", "token", "secret", "password")):
        return "(hidden)"
    return redact_logins(value, "(hidden)")
