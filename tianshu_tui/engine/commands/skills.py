"""/skill, and the commands that people write themselves."""

from collections.abc import Mapping
from functools import partial

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.extensions.arguments import substitute_arguments
from tianshu_tui.extensions.documents import Document
from tianshu_tui.protocol.entries import SkillSwitched
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import Prompt

_SHOWN_DESCRIPTION = 100


def custom_commands(engine: EngineState) -> dict[str, SlashCommand]:
    return {
        name: SlashCommand(
            name, _short_description(found), partial(_expand, found), found.argument_hint or "[TEXT]", is_template=True
        )
        for name, found in engine.skill_catalog.find_commands().items()
    }


def unlisted_command(engine: EngineState, name: str) -> SlashCommand | None:
    """As in Claude Code, a skill's name is a command too, and so is that of a command without its folder."""

    async def start(engine: EngineState, task: str) -> Prompt | None:
        return await _skill(engine, f"{name} {task or f'Use the skill {name}.'}")

    if name in engine.skill_catalog.skills:
        return SlashCommand(name, "", start, "[TASK]")
    found = [command for command in custom_commands(engine).values() if command.name.endswith(f":{name}")]
    if len(found) > 1:
        raise TianshuError(f"Write {' or '.join(f'/{command.name}' for command in found)}.")
    return found[0] if found else None


async def _expand(command: Document, _: EngineState, arguments: str) -> Prompt:
    return _message(substitute_arguments(command.body, arguments) or command.description)


def _message(text: str) -> Prompt:
    """Makes a prompt for the model, even of text that starts like a slash command or a shell command."""
    return Prompt(f"Do this: {text}" if text.startswith(("/", "!")) else text, queued=True)


async def _skill(engine: EngineState, arguments: str) -> Prompt | None:
    skills = engine.session.skills
    if not arguments:
        await skills.skill_catalog.refresh()
        found = skills.skill_catalog.skills.items()
        rows = [(name, "loaded" if name in skills.loaded else "", _short_description(skill)) for name, skill in found]
        engine.say(table(rows))
        return None
    name, *rest = arguments.split(maxsplit=1)
    if name.lower() == "off":
        _turn_off(engine, "".join(rest).lower())
        return None
    name = (await skills.find(name)).name
    engine.session.journal.record(SkillSwitched(name, "loaded"))
    if rest:
        return _message(rest[0])
    engine.say(f"Loaded {name}. It applies from your next prompt; /skill off {name} unloads it.")
    return None


def _turn_off(engine: EngineState, name: str) -> None:
    if name not in (loaded := engine.session.skills.loaded):
        raise TianshuError(f"Name a loaded skill: {', '.join(loaded)}." if loaded else "No skill is loaded.")
    engine.session.journal.record(SkillSwitched(name, "off"))
    engine.say(f"Unloaded {name}.")


def _choices(engine: EngineState) -> Mapping[str, str]:
    found = {name: _short_description(skill) for name, skill in engine.skill_catalog.find_skills().items()}
    return found | {f"off {name}": "Unload it" for name in engine.session.skills.loaded}


def _short_description(document: Document) -> str:
    return document.description[:_SHOWN_DESCRIPTION]


_SKILL = SlashCommand("skill", "List skills; load or unload one", _skill, "[NAME [TASK] | off NAME]", choices=_choices)
COMMANDS = (_SKILL, _SKILL.alias("skills"))
