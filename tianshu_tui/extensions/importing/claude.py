"""Reads Claude Code's settings. They have the same shape as ours, and only a few patterns differ in meaning."""

import os
import re
from pathlib import Path

from tianshu_tui.extensions.importing.collected import RULE_KINDS, AgentSetup, RuleKind, read_settings
from tianshu_tui.extensions.mcp.config import KEY
from tianshu_tui.policy.rules import CLAUDE_TOOLS, MCP
from tianshu_tui.protocol.entries import Json

_SERVER_KEYS = ("type", "command", "args", "env", "url", "headers", "oauth", "timeout", "disabled")
_SEARCHES = ("Grep", "Glob", "LS")


def read(project: Path | None) -> AgentSetup:
    """A project's `.mcp.json` is read in place, and so is not imported."""
    setup = AgentSetup("Claude Code", bool(project))
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    folder = project / ".claude" if project else Path(moved or Path.home() / ".claude")
    with setup.reading_file(file := Path(moved or Path.home()) / ".claude.json"):
        state = read_settings(file)
        scope = state.get("projects", {}).get(str(project), {}) if project else state
        setup.add_servers(scope.get(KEY, {}), _translate_server)
    for name in ("settings.json", "settings.local.json") if project else ("settings.json",):
        with setup.reading_file(folder / name):
            settings = read_settings(folder / name)
            for kind in RULE_KINDS:
                if not isinstance(rules := settings.get("permissions", {}).get(kind, []), list):
                    raise TypeError
                for rule in rules:
                    _add_rule(setup, kind, rule.strip(), folder)
            if settings.get("disableAllHooks"):
                setup.leave_out(f"the hooks in {folder / name}", "they are switched off there")
            else:
                setup.add_hooks(settings.get("hooks", {}))
    return setup


def _translate_server(_: str, entry: Json) -> Json:
    if entry.get("headersHelper"):
        raise ValueError('"headersHelper" is not supported')
    return {key: entry.get(key) for key in _SERVER_KEYS}


def _add_rule(setup: AgentSetup, kind: RuleKind, text: str, folder: Path) -> None:
    tool, _, pattern = text.removesuffix(")").partition("(")
    if tool not in CLAUDE_TOOLS and not tool.startswith(MCP):
        setup.leave_out(f"{kind} {text}", "there is no such tool here", tool.partition("*")[0] if "*" in tool else None)
    elif kind == "allow" and pattern and tool in _SEARCHES:
        setup.leave_out(f"{kind} {text}", "here it would also allow reading those files")
    elif tool == "Bash":
        # In Claude Code a star can match several words, but here only part of one.
        setup.add_rule(kind, text, exact="*" not in pattern.rstrip("*"))
    elif re.match(r"/(?!/)", pattern):
        # In Claude Code one leading slash means the project, or the folder of the user's settings.
        setup.add_rule(kind, f"{tool}({'.' if setup.in_project else '/' + folder.as_posix()}{pattern})")
    else:
        setup.add_rule(kind, text)
        if kind != "allow" and text in ("Read", "Write"):  # Other tools here can do the same.
            setup.add_rule(kind, "read_file(**)" if text == "Read" else "apply_patch")
