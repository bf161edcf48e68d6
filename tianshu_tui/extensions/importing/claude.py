"""Claude Code's settings. Their shapes are ours, and only a few patterns differ in meaning."""

import os
import re
from pathlib import Path

from tianshu_tui.extensions.importing.finds import KINDS, Finds, Kind, json_of
from tianshu_tui.extensions.mcp.config import KEY
from tianshu_tui.policy.rules import CLAUDE_TOOLS, MCP
from tianshu_tui.protocol.entries import Json

_SERVER_KEYS = ("type", "command", "args", "env", "url", "headers", "oauth", "timeout", "disabled")
_SEARCHES = ("Grep", "Glob", "LS")


def read(project: Path | None) -> Finds:
    """A project's `.mcp.json` is read in place, and so is not imported."""
    finds = Finds("Claude Code", bool(project))
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    folder = project / ".claude" if project else Path(moved or Path.home() / ".claude")
    with finds.reading(file := Path(moved or Path.home()) / ".claude.json"):
        state = json_of(file)
        finds.add_servers((state.get("projects", {}).get(str(project), {}) if project else state).get(KEY, {}), _server)
    for name in ("settings.json", "settings.local.json") if project else ("settings.json",):
        with finds.reading(folder / name):
            settings = json_of(folder / name)
            for kind in KINDS:
                for rule in _listed(settings.get("permissions", {}).get(kind, [])):
                    _add_rule(finds, kind, rule.strip(), folder)
            if settings.get("disableAllHooks"):
                finds.leave_out(f"the hooks in {folder / name}", "they are switched off there")
            else:
                finds.add_hooks(settings.get("hooks", {}))
    return finds


def _listed(rules: object) -> list[str]:
    if not isinstance(rules, list):
        raise TypeError
    return rules


def _server(_: str, entry: Json) -> Json:
    if entry.get("headersHelper"):
        raise ValueError('"headersHelper" is not supported')
    return {key: entry.get(key) for key in _SERVER_KEYS}


def _add_rule(finds: Finds, kind: Kind, text: str, folder: Path) -> None:
    tool, _, pattern = text.removesuffix(")").partition("(")
    if tool not in CLAUDE_TOOLS and not tool.startswith(MCP):
        finds.leave_out(f"{kind} {text}", "there is no such tool here", tool.partition("*")[0] if "*" in tool else None)
    elif kind == "allow" and pattern and tool in _SEARCHES:
        finds.leave_out(f"{kind} {text}", "here it would also allow reading those files")
    elif tool == "Bash":
        # There a star can stand for several words, and here for part of one.
        finds.add_rule(kind, text, exact="*" not in pattern.rstrip("*"))
    elif re.match(r"/(?!/)", pattern):
        # There one slash starts at the project, or in the user's settings at their folder.
        finds.add_rule(kind, f"{tool}({'.' if finds.in_project else '/' + folder.as_posix()}{pattern})")
    else:
        finds.add_rule(kind, text)
        if kind != "allow" and text in ("Read", "Write"):  # Other tools here can do the same.
            finds.add_rule(kind, "read_file(**)" if text == "Read" else "apply_patch")
