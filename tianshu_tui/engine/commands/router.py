"""Finds and runs the slash command that a prompt names."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from tianshu_tui.config.keybindings import resolve_keybindings
from tianshu_tui.engine.commands import (
    agents,
    appearance,
    asking,
    cockpit,
    context,
    diff,
    goals,
    mcp,
    memory,
    models,
    modes,
    permissions,
    pull_requests,
    review,
    rewind,
    sandbox,
    sessions,
    shell,
    skills,
    spending,
    subagents,
    teams,
)
from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.keys import guide
from tianshu_tui.presentation.prompt_syntax import is_user_command, name_and_arguments
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import OpenPanel, Prompt

MIN_SENTENCE_WORDS = 2  # A word that is no command, with this many behind it, is taken for a route or a path.
_HINTS_FOR_FOREIGN_COMMANDS = {
    "add-dir": "Write /permission add-dir DIR.",
    "config": "Run `tianshu config` in a shell.",
    "export": "Write /sessions export.",
    "login": "In a shell, `tianshu config` sets up a provider, and `tianshu login` signs in to a server.",
    "usage": "/cost shows what was spent.",
}


def commands(engine: EngineState) -> Mapping[str, SlashCommand]:
    """A custom command or an MCP prompt replaces only a built-in command that allows it."""
    return _COMMANDS | {name: command for name, command in _added(engine).items() if name not in _RESERVED}


def _added(engine: EngineState) -> dict[str, SlashCommand]:
    return skills.custom_commands(engine) | mcp.prompt_commands(engine)


def runs_at_once(text: str) -> bool:
    if is_user_command(text):
        return False
    command = _COMMANDS.get(name_and_arguments(text)[0])
    return command is None or command.at_once


async def run(prompt: Prompt, engine: EngineState) -> OpenPanel | None:
    """Returns the panel that the command wants opened, if any."""
    if is_user_command(prompt.text):
        await shell.run_user_command(engine, prompt.text[1:].strip())
        return None
    name, arguments = name_and_arguments(prompt.text)
    is_sentence = len(arguments.split()) >= MIN_SENTENCE_WORDS
    as_message = " To send this as a message, start it with a space." if engine.options.full_screen else ""
    if (command := await _find(name, engine)) is None:
        guess = "".join(f" Did you mean /{match}?" for match in get_close_matches(name, commands(engine), 1, 0.7))
        advice = f" {_HINTS_FOR_FOREIGN_COMMANDS[name]}" if name in _HINTS_FOR_FOREIGN_COMMANDS else guess
        if advice or not is_sentence:
            raise TianshuError(f"There is no command /{name}.{advice} /help lists them all.{arguments and as_message}")
        engine.inbox.put(replace(prompt, is_message=True))
        return None
    if arguments and not command.arguments:
        raise TianshuError(f"/{name} takes no arguments.{as_message if is_sentence else ''}")
    quoted = "" if prompt.verbatim_from is None else prompt.text[prompt.verbatim_from :].strip()
    if command.is_template:
        arguments = arguments.removesuffix(quoted).rstrip()
    if isinstance(result := await command.run(engine, arguments), Prompt):
        engine.inbox.put(replace(_quoting(result, quoted, command), command=prompt.text.strip()))
        return None
    return result


def _quoting(message: Prompt, quoted: str, command: SlashCommand) -> Prompt:
    """Piped text that came with a command stays marked as verbatim, so that it cannot mention files."""
    if not quoted or message.verbatim_from is not None:
        return message
    if command.is_template:
        return replace(message, text=f"{message.text}\n\n{quoted}", verbatim_from=len(message.text))
    return replace(message, verbatim_from=max(message.text.find(quoted), 0))


async def _find(name: str, engine: EngineState) -> SlashCommand | None:
    if name not in _RESERVED:
        await engine.skill_catalog.refresh()
        if name not in commands(engine):
            await mcp.connect_for(engine, name)
    own = None if name in _RESERVED else _added(engine).get(name) or skills.unlisted_command(engine, name)
    return own or _COMMANDS.get(name)


async def _help(engine: EngineState, everything: str) -> None:
    known = commands(engine).values()
    if everything:
        engine.say(table([(f"/{command.name}", command.description) for command in known]))
        return
    groups = {**GROUPS, "Added": [command for command in known if command.name not in _COMMANDS]}
    rows = [(title, " ".join(f"/{command.name}" for command in group)) for title, group in groups.items() if group]
    engine.say(f"{table(rows)}\n\n/help all says what each does. !COMMAND runs your own; @FILE attaches a file.")


async def _keys(engine: EngineState, _: str) -> None:
    engine.say(table(guide(resolve_keybindings(engine.settings.keys)[0])))


GROUPS: dict[str, Sequence[SlashCommand]] = {
    "Help": (
        SlashCommand("help", "List the commands", _help, "[all]", at_once=True),
        SlashCommand("keys", "List the app's keys, as they are bound", _keys, at_once=True),
    ),
    "Model and safety": (*models.COMMANDS, *modes.COMMANDS, *permissions.COMMANDS, *sandbox.COMMANDS),
    "Context and cost": (*context.COMMANDS, *spending.COMMANDS, *cockpit.COMMANDS),
    "Work": (
        *goals.COMMANDS,
        asking.BTW,
        *shell.COMMANDS,
        *agents.COMMANDS,
        *subagents.COMMANDS,
        *rewind.COMMANDS,
        *diff.COMMANDS,
        *review.COMMANDS,
        *pull_requests.COMMANDS,
        *teams.COMMANDS,
    ),
    "Set-up": (asking.INIT, *mcp.COMMANDS, *skills.COMMANDS, *memory.COMMANDS, *appearance.COMMANDS),
    "Session": sessions.COMMANDS,
}
_COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
BUILT_IN_NAMES = tuple(_COMMANDS)
_RESERVED = {name for name, command in _COMMANDS.items() if not command.replaceable}
