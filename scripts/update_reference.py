"""Writes the manual's pages on the command line, the slash commands, the settings and the keys from the code.

.venv/bin/python scripts/update_reference.py
"""

import ast
import dataclasses
import inspect
import itertools
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import click
import msgspec
from pydantic import BaseModel

from tianshu_tui.cli.subcommands import SUBCOMMANDS, load
from tianshu_tui.config.providers import EndpointSettings, ModelSettings
from tianshu_tui.config.settings import HARMLESS_KEYS, TIGHTENING_KEYS, Settings
from tianshu_tui.engine.commands.router import GROUPS
from tianshu_tui.extensions.mcp.config import ServerEntry
from tianshu_tui.presentation.keys import EDITING_KEYS, KEYS, key_label
from tianshu_tui.providers.catalog import Endpoint, Model
from tianshu_tui.worker.connection import ConnectionSettings
from tianshu_tui.worker.scripts import SETTINGS_PATH, TaskScripts

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Written by scripts/update_reference.py. Change the code, and run that script. -->"
REQUIRED = object()  # Stands in for the default of a setting that has none.
TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean"}
# A provider's or a model's setting that is unset takes the default of the same field in the catalog.
FALLBACKS: dict[type, type] = {EndpointSettings: Endpoint, ModelSettings: Model}
PLACES = {
    "": "In a session",
    "transcript": "When you select or search in the transcript",
    "diff": "In `/diff`",
    "rewind": "When you go back",
    "cockpit": "In the cockpit",
}


class Setting(NamedTuple):
    key: str
    type: Any
    default: object
    meaning: str


def code(text: str) -> str:
    return f"`{text}`"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(code, names))


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 120, break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def command_line() -> Iterator[str]:
    yield "# Command line"
    yield "This page lists every command and flag. `tianshu COMMAND --help` shows the same in your terminal."
    yield from command_section("tianshu", load("run"))
    yield "## Commands"
    for name in SUBCOMMANDS:
        yield from command_section(f"tianshu {name}", load(name))


def command_section(name: str, command: click.Command) -> Iterator[str]:
    yield f"{'##' if name == 'tianshu' else '###'} `{usage(name, command)}`"
    yield paragraph(command.help or "")
    rows = [(code(flag(option)), flag_help(option)) for option in options(command)]
    first_with: dict[tuple[str, str], str] = {}
    for action, subcommand in sorted(getattr(command, "commands", {}).items()):
        if subcommand.hidden:
            continue
        # A flag that several subcommands share is explained at the first of them.
        own = [it for it in options(subcommand) if first_with.setdefault((flag(it), flag_help(it)), action) == action]
        shared = [flag(it) for it in options(subcommand) if it not in own]
        also = f" It also takes {listed(it.split()[0].rstrip(',') for it in shared)}." if shared else ""
        rows.append((code(usage(action, subcommand)), " ".join((subcommand.help or "").split()) + also))
        rows += [("&emsp;" + code(flag(option)), flag_help(option)) for option in own]
    if rows:
        yield table(("Argument", "Meaning"), rows)


def options(command: click.Command) -> list[click.Option]:
    return [it for it in command.params if isinstance(it, click.Option) and not it.hidden]


def usage(name: str, command: click.Command) -> str:
    if isinstance(command, click.Group):
        return name
    words = command.collect_usage_pieces(click.Context(command))
    return " ".join([name, *" ".join(words).replace("[OPTIONS]", "").split()])


def flag(option: click.Option) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    return names if option.is_flag else f"{names} {option.make_metavar(click.Context(click.Command('')))}"


def flag_help(option: click.Option) -> str:
    if not option.help:
        raise ValueError(f"{flag(option)} has no help.")
    default = f" The default is {option.default}." if option.show_default else ""
    return option.help + default + " It is required." * option.required + " You can repeat it." * option.multiple


def slash_commands() -> Iterator[str]:
    yield "# Slash commands"
    yield paragraph("""Type `/` in a session to choose a command, or `/help all` to see this list. A command that needs
        no screen also works from a shell, as in `tianshu --continue -p /cost`.""")
    for title, commands in GROUPS.items():
        yield f"## {title}"
        yield table(
            ("Command", "Meaning"), [(code(f"/{it.name} {it.arguments}".strip()), it.summary) for it in commands]
        )
    yield "## Your own commands"
    replaceable = listed(f"/{it.name}" for group in GROUPS.values() for it in group if it.replaceable)
    yield paragraph(f"""[Your commands and skills](../instructions.md) and the prompts of [MCP servers](../mcp.md) are
        slash commands too. They can replace only these built-in ones: {replaceable}.""")


def keys() -> Iterator[str]:
    yield "# Keys"
    yield paragraph("""These are the app's default keys. `/keys` shows yours. To change one, put its action in
        `~/.tianshu/config.json` with a key or a list of keys:""")
    yield '```json\n{"keys": {"send": "ctrl+j", "newLine": ["enter", "shift+enter"]}}\n```'
    yield "Tianshu warns you about a key that it cannot use, and keeps the default."
    for place in dict.fromkeys([*PLACES, *(key.place for key in KEYS.values())]):
        yield f"## {PLACES[place]}"
        rows = [
            (listed(map(key_label, it.keys)), it.meaning, code(it.name)) for it in KEYS.values() if it.place == place
        ]
        yield table(("Keys", "Meaning", "Action"), rows)
    yield "## When you edit the draft"
    yield "The draft is the text that you are typing. You cannot change these keys."
    yield table(("Keys", "Meaning"), [(listed(map(key_label, it)), meaning) for it, meaning in EDITING_KEYS.items()])


def settings() -> Iterator[str]:
    harmless, tightening = (
        listed(f"{section}.{key}" for section in it for key in it[section]) for it in (HARMLESS_KEYS, TIGHTENING_KEYS)
    )
    found = list(settings_of(Settings))
    yield "# Settings"
    yield paragraph("""This page lists every setting. A dot in a key is a level of nesting, so `cost.maxSessionUsd` is
        written like this:""")
    yield '```json\n{"cost": {"maxSessionUsd": 5}}\n```'
    yield "## User and project"
    yield paragraph(f"""Your settings are in `~/.tianshu/config.json`. A project's `.tianshu/config.json` overrides
        them. Until you [trust the project](../safety.md), it can only set {harmless}, and tighten {tightening}. The
        `workers` keys are about subagents. Built-in providers and models have defaults of their own.""")
    yield from settings_tables([it for it in found if not it.key.startswith("server.")])
    yield "## MCP servers"
    yield "Each entry of `mcpServers` in an [MCP file](../mcp.md) takes these keys."
    yield from settings_tables(list(settings_of(ServerEntry)))
    yield "## Server"
    yield "[A team's server](../team/server.md) reads these from its own `~/.tianshu/config.json`."
    yield from settings_tables([it for it in found if it.key.startswith("server.")])
    yield "## Worker"
    yield "`tianshu worker connect` saves these in `~/.tianshu/worker/connection.json`."
    yield from settings_tables(list(settings_of(ConnectionSettings)))
    yield f"A [worker](../team/workers.md) reads a repository's shell scripts from its `{SETTINGS_PATH}`."
    yield from settings_tables(list(settings_of(TaskScripts, "scripts.")))


def settings_tables(found: Sequence[Setting], inside: str = "") -> Iterator[str]:
    """Yields one table, and then one for each kind of entry that a list or a map in it holds."""
    rows = [(code(it.key), type_name(it.type), default_text(it), it.meaning) for it in found]
    yield table(("Key", "Type", "Default", "Meaning"), rows)
    holders: dict[type, list[str]] = {}
    for setting in found:
        for entry in filter(is_section, get_args(setting.type)):
            holders.setdefault(entry, []).append(setting.key)
    for entry, (key, *others) in holders.items():
        holder = f"`{key.rpartition('.')[0]}.EVENT`" if others else code(key)  # Only hooks have several holders.
        yield f"### An entry of {holder}{inside}"
        yield from settings_tables(list(settings_of(entry)), f" in {holder}")


def settings_of(model: type, prefix: str = "") -> Iterator[Setting]:
    meanings = meanings_in(model)
    for name, key, annotation, default in fields_of(model):
        if is_section(kind := bare(annotation)):
            yield from settings_of(kind, f"{prefix}{key}.")
        elif name in meanings:
            yield Setting(prefix + key, kind, default, meanings[name])
        else:
            raise ValueError(f"{model.__name__}.{name} has no meaning. Write one in a string below the field.")


def fields_of(model: type) -> Iterator[tuple[str, str, Any, object]]:
    """Yields each field's name in the code, its key in a file, its type and its default."""
    if issubclass(model, BaseModel):
        fallbacks = {name: it for name, _, _, it in fields_of(FALLBACKS[model])} if model in FALLBACKS else {}
        for name, info in model.model_fields.items():
            default = REQUIRED if info.is_required() else info.get_default(call_default_factory=True)
            if default is None and fallbacks.get(name) is not REQUIRED:
                default = fallbacks.get(name)
            yield name, info.alias or name, info.annotation, default
    elif issubclass(model, msgspec.Struct):
        for it in msgspec.structs.fields(model):
            default = (
                REQUIRED if it.required else it.default_factory() if it.default is msgspec.NODEFAULT else it.default
            )
            yield it.name, it.encode_name, it.type, default
    else:
        yield from ((it.name, it.name, it.type, it.default) for it in dataclasses.fields(model))


def meanings_in(model: type) -> dict[str, str]:
    """Reads the string below each field from the source. Python drops these strings, so they cost a start nothing."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    meanings = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if text.strip():
                meanings[name] = " ".join(text.split())
    return meanings


def is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def bare(kind: Any) -> Any:
    """Strips a type of its constraints and of `| None`."""
    if get_origin(kind) is Annotated:
        return bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind):
        [kind] = (it for it in get_args(kind) if it is not NoneType)
        return bare(kind)
    return kind


def type_name(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return listed(get_args(kind))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return listed(it.value for it in kind)
    if get_origin(kind) is dict:
        names = get_args(kind)[0]
        return f"object with keys {type_name(names)}" if get_origin(names) is Literal else "object"
    return "list" if get_origin(kind) is tuple else TYPE_NAMES[kind]


def default_text(setting: Setting) -> str:
    if setting.default is REQUIRED:
        section = setting.key.rpartition(".")[0]
        return f"required with `{section}`" if section else "required"
    return "" if setting.default in (None, "", (), {}) else code(json.dumps(setting.default))


def pages() -> dict[Path, str]:
    parts = {"command-line": command_line(), "slash-commands": slash_commands(), "settings": settings(), "keys": keys()}
    return {FOLDER / f"{name}.md": "\n\n".join([*blocks, NOTICE]) + "\n" for name, blocks in parts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8", newline="\n")
