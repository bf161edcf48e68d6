"""/permission and /trust."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.config.saving import ProjectState, editing_project_state, read_project_state
from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.state import EngineState
from tianshu_tui.extensions.trust import ask_for_trust, project_claims
from tianshu_tui.policy.from_config import rules_from
from tianshu_tui.policy.rules import Rule
from tianshu_tui.protocol.errors import TianshuError

_KINDS = ("deny", "ask", "allow")
_SAVED = "/permission"
_ACTIONS = {
    "list": "the rules and folders",
    "allow": "RULE: run it without asking",
    "ask": "RULE: ask each time",
    "deny": "RULE: never run it",
    "add-dir": "DIR: count it as part of the project",
    "remove": "RULE, DIR or a language server's command",
}
_USAGE = "/permission allow|ask|deny RULE, /permission add-dir DIR, /permission remove RULE|DIR"


async def _permission(engine: EngineState, arguments: str) -> None:
    verb, *rest = arguments.split(maxsplit=1) or ["list"]
    if verb == "list" and not rest:
        engine.say(f"{_listing(engine) or 'There are no rules or extra folders.'}\n\n{_USAGE}")
        return
    if not rest or verb not in (*_KINDS, "add-dir", "remove"):
        raise TianshuError(f"Write one of these: {_USAGE}.")
    subject = _unquoted(rest[0])
    if verb == "remove" and rest[0] in read_project_state(engine.paths).language_servers:
        await engine.code.disallow_server(rest[0])
        engine.say(f"{rest[0]} is stopped, and your yes to it is taken back.")
        return
    with editing_project_state(engine.paths) as state:
        if verb == "remove":
            outcome = _remove(subject, state, engine)
        elif verb == "add-dir":
            outcome = _add_folder(subject, state, engine)
        else:
            outcome = _add_rule(verb, subject, state, engine)
    engine.permissions.rules = rules_from(engine.config, engine.paths, engine.options.allow, engine.options.deny)
    engine.reset_boundary()
    engine.say(outcome)


def _listing(engine: EngineState) -> str:
    by_source: dict[str, list[tuple[str, str]]] = {}
    for kind, subject, source in _rows(engine):
        by_source.setdefault(source, []).append((f"  {kind}", subject))
    return "\n".join(f"From {source}:\n{table(rows)}" for source, rows in by_source.items())


def _rows(engine: EngineState) -> Iterator[tuple[str, str, str]]:
    state, options = read_project_state(engine.paths), engine.options
    yield from (("folder", folder, _SAVED) for folder in state.folders)
    yield from (("server", command, _SAVED) for command in state.language_servers)
    yield from (("folder", str(folder.resolve()), "the command line") for folder in options.add_dirs)
    for kind in _KINDS:
        yield from ((kind, rule, _SAVED) for rule in getattr(state, kind))
        yield from ((kind, rule, "the command line") for rule in getattr(options, kind, ()))
        for file, lists in engine.config.rule_files.items():
            yield from ((kind, rule, str(file)) for rule in getattr(lists, kind))
    yield from (("allow", str(rule), "this session's approvals") for rule in engine.permissions.granted.allow)


def _actions(engine: EngineState) -> dict[str, str]:
    removable = {f"remove {subject}": kind for kind, subject, source in _rows(engine) if source == _SAVED}
    return {**_ACTIONS, **removable}


def _add_rule(kind: str, text: str, state: ProjectState, engine: EngineState) -> str:
    if engine.masker.mask(text) != text:
        raise TianshuError("That rule holds a secret, so it was not saved. Name the command's start: bash(PREFIX:*).")
    rule = str(Rule.parse(text))
    _forget(rule, state)
    getattr(state, kind).append(rule)
    return f"Saved for this project: {kind} {rule}"


def _add_folder(text: str, state: ProjectState, engine: EngineState) -> str:
    if not os.path.isdir(folder := _folder(text, engine)):
        raise TianshuError(f"{folder} is not a folder. Check the path.")
    state.folders = list(dict.fromkeys([*state.folders, folder]))
    return f"{folder} now counts as part of this project."


def _remove(text: str, state: ProjectState, engine: EngineState) -> str:
    folder, permissions = _folder(text, engine), engine.permissions
    if folder in state.folders:
        state.folders.remove(folder)
        return f"{folder} no longer counts as part of this project."
    rule, granted = _normalized(text), permissions.granted
    permissions.granted = replace(granted, allow=tuple(grant for grant in granted.allow if str(grant) != rule))
    if _forget(rule, state) or permissions.granted != granted:
        return f"Removed {rule}."
    if source := next((row[2] for row in _rows(engine) if row[1] == folder or _normalized(row[1]) == rule), None):
        raise TianshuError(f"{text} comes from {source}. Remove it there, and start again.")
    raise TianshuError(f"There is no rule or folder {text}. /permission lists them.")


def _forget(rule: str, state: ProjectState) -> bool:
    holding = [rules for rules in (state.allow, state.ask, state.deny) if rule in rules]
    for rules in holding:
        rules.remove(rule)
    return bool(holding)


def _normalized(text: str) -> str:
    try:
        return str(Rule.parse(text))
    except TianshuError:
        return text


def _folder(text: str, engine: EngineState) -> str:
    return os.path.realpath(engine.paths.launch / Path(os.path.expanduser(text.replace("\0", ""))))


def _unquoted(text: str) -> str:
    """People quote a rule here as they must in a shell."""
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" else text


async def _trust(engine: EngineState, _: str) -> None:
    if not (files := project_claims(engine.config, engine.paths)):
        engine.say("This project asks for nothing that needs trust.")
    elif not engine.options.attended:
        raise TianshuError("/trust needs a terminal. --trust accepts the project's settings for one run.")
    elif (accepted := await ask_for_trust(files, engine.paths, engine.dialogs)) is not None:
        engine.say(f"From the next start, the project's settings are {'trusted' if accepted else 'skipped'}.")
        await engine.configured_mcp.refresh()


_PERMISSION = SlashCommand(
    "permission", "List, add or remove rules and folders", _permission, "[ACTION …]", at_once=True, choices=_actions
)
COMMANDS = (
    _PERMISSION,
    _PERMISSION.alias("permissions"),
    SlashCommand("trust", "Review the settings that this project brings", _trust),
)
