"""Reads opencode's `opencode.json`, in the formats of its versions 1 and 2."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import json5

from tianshu_tui.extensions.importing.collected import RULE_KINDS, AgentSetup, RuleKind, read_settings
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.policy.rules import MCP
from tianshu_tui.protocol.entries import Json

_TOOLS = {
    "bash": "bash", "shell": "bash", "read": "read_file", "edit": "edit_file", "write": "edit_file",
    "patch": "edit_file", "grep": "grep", "glob": "glob", "list": "ls", "webfetch": "web_fetch",
    "websearch": "web_search",
}  # fmt: skip
_ASKED_ANYWAY = ("bash", "edit_file", "web_fetch", "web_search", MCP)
_Permission = tuple[str, str, RuleKind]  # An action, a resource and an effect.


def read(project: Path | None) -> AgentSetup:
    setup = AgentSetup("opencode", bool(project))
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    permissions: list[_Permission] = []
    for folder in (project, project / ".opencode") if project else (own,):
        for file in (folder / "opencode.json", folder / "opencode.jsonc"):
            with setup.reading_file(file):
                config = read_settings(file, json5.loads)
                mcp = config.get("mcp", {})
                setup.add_servers(mcp.get("servers", mcp), _translate_server)
                permissions += _permissions(config)
                if config.get("plugin") or config.get("plugins"):
                    setup.leave_out(f"the plugins in {file}", "they run only in opencode")
                if any("permission" in str(config.get(key)) for key in ("agent", "agents")):
                    setup.leave_out(f"the rules of single agents in {file}", "rules here hold for all", "")
    for tool, rules in _by_tool(setup, permissions).items():
        _add_rules(setup, tool, rules)
    return setup


def _translate_server(_: str, entry: Json) -> Json:
    entry = _with_our_variables(entry)
    if not isinstance(words := entry.get("command", []), list):
        raise TypeError
    oauth = entry.get("oauth") or {}
    names = {"clientId": "client_id", "clientSecret": "client_secret"}
    return {
        "type": "url" in entry and "http",
        "command": words and words[0],
        "args": words[1:],
        "env": entry.get("environment"),
        **{key: entry.get(key) for key in ("cwd", "url", "headers")},
        "oauth": {
            **{ours: value for ours, other in names.items() if (value := oauth.get(ours) or oauth.get(other))},
            **({"scopes": oauth["scope"]} if "scope" in oauth else {}),
        },
        "disabled": entry.get("enabled") is False or entry.get("disabled"),
    }


def _with_our_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_our_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_our_variables, value))
    if isinstance(value, str) and "{file:" in value:
        raise ValueError("{file:…} is not supported; use {env:NAME}")
    return re.sub(r"\{env:(\w+)\}", r"${\1}", value) if isinstance(value, str) else value


def _permissions(config: Json) -> Iterator[_Permission]:
    listed = [(action, "*", "deny") for action, is_on in config.get("tools", {}).items() if not is_on]
    table = config.get("permission", {})
    for action, effects in ({"*": table} if isinstance(table, str) else table).items():
        patterns = {"*": effects} if isinstance(effects, str) else effects
        listed += ((action, resource, effect) for resource, effect in patterns.items())
    listed += ((rule["action"], rule["resource"], rule["effect"]) for rule in config.get("permissions", ()))
    for action, resource, effect in listed:
        yield action.strip(), resource.strip(), RULE_KINDS[RULE_KINDS.index(effect)]


def _by_tool(setup: AgentSetup, permissions: list[_Permission]) -> dict[str, list[tuple[str, RuleKind]]]:
    """In opencode the last matching rule wins, so a rule for a whole tool cancels the rules before it."""
    found: dict[str, list[tuple[str, RuleKind]]] = {}
    for action, resource, kind in permissions:
        tools = [ours for theirs, ours in _TOOLS.items() if fnmatchcase(theirs, action)]
        for server in setup.servers:
            if action.startswith(f"{server}_") or fnmatchcase(f"{server}_", action):
                rest = action.removeprefix(f"{server}_") if action.startswith(f"{server}_") else "*"
                tools.append(f"{MCP}{server_name(server)}__{rest}")
        if not tools:
            gap = MCP if kind != "allow" and action not in ("external_directory", "doom_loop") else None
            setup.leave_out(f"{kind} {action} {resource}", "no rule here corresponds to it", gap)
        elif action == "*" and kind == "allow":
            setup.leave_out(f"allow everything like {resource}", "here the mode decides that")
            continue
        for tool in dict.fromkeys(tools):
            found[tool] = [*(() if resource == "*" else found.get(tool, ())), (resource, kind)]
    return found


def _add_rules(setup: AgentSetup, tool: str, rules: list[tuple[str, RuleKind]]) -> None:
    if rules[0] == ("*", "ask") and rules[1:] and tool.startswith(_ASKED_ANYWAY) and not setup.in_project:
        setup.leave_out(f"ask {tool}", "it would outrank its exceptions, and the default mode asks anyway")
        rules = rules[1:]
    for resource, kind in rules:
        if kind == "allow" and resource != "*" and rules[0][0] == "*" and rules[0][1] != "allow":
            setup.leave_out(f"allow {tool}({resource})", f"here {rules[0][1]} {tool} outranks it")
        elif tool in ("read_file", "edit_file"):
            _add_path_rule(setup, kind, tool, resource)
        elif resource == "*":
            setup.add_rule(kind, tool)
        elif tool == "bash":
            setup.add_rule(kind, f"bash({resource})", exact=not re.search(r"\?|\*.", resource))
        else:
            setup.leave_out(f"{kind} {tool}({resource})", "it takes no such pattern", None if kind == "allow" else tool)


def _add_path_rule(setup: AgentSetup, kind: RuleKind, tool: str, resource: str) -> None:
    """In opencode a star crosses folders, a bracket is literal, and a pattern must match the whole path."""
    path = re.sub(r"(?<=/)\*(?!\*)", "**/*", re.sub(r"^\$HOME/", "~/", resource)).replace("[", "\\[")
    if path.startswith("*"):
        path = "**" if path == "*" else f"**/{path}" if "/" in path else path
    elif not path.startswith("~/"):
        path = f"/{path}" if path.startswith("/") else f"./{path.removeprefix('./')}"
    setup.add_rule(kind, f"{tool}({path})", exact=not re.search(r"[^/*]\*+[^*]", resource))
