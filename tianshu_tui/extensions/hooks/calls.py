"""Translates a tool call into the form that Claude Code's hooks expect, and a hook's changes back."""

import re

from tianshu_tui.policy.rules import CLAUDE_TOOLS
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.tools import Effects

_CLAUDE_NAMES = {ours: theirs for theirs, ours in reversed(CLAUDE_TOOLS.items())}
_FILE_TOOLS = ("read_file", "write_file", "edit_file")
_EDIT_TOOLS = ("Edit", "Write", "MultiEdit")


def hook_inputs(matcher: re.Pattern[str], tool: str, arguments: Json, effects: Effects) -> list[Json]:
    """Returns `tool_name` and `tool_input` for each run of a hook, or nothing if its matcher does not match.

    Any tool that runs a command counts as Bash, and any that writes as Edit, or a guard would be easy to bypass.
    """
    if tool == "edit_file" and arguments.get("edits"):
        return [each for pair in _single_edits(arguments) for each in hook_inputs(matcher, tool, pair, effects)]
    shown = arguments | _claude_fields(tool, arguments, effects)
    if name := _CLAUDE_NAMES.get(tool) or ("Bash" if effects.runs else ""):
        if matcher.search(name):
            return [{"tool_name": name, "tool_input": shown}]
    elif effects.writes and (name := next(filter(matcher.search, _EDIT_TOOLS), "")):
        paths = dict.fromkeys(map(str, effects.writes))
        return [{"tool_name": name, "tool_input": shown | {"file_path": path}} for path in paths]
    return [{"tool_name": tool, "tool_input": shown}] if matcher.search(tool) else []


def arguments_from(updated: Json, tool: str, arguments: Json, effects: Effects) -> Json:
    """Converts a hook's updated input to our arguments. Of a field's two names, the one that it changed wins."""
    added, result = _claude_fields(tool, arguments, effects), dict(updated)
    if tool == "bash":
        result.pop("description", None)
        aliases = {"timeout": "timeout_s", "run_in_background": "background"}
    else:
        aliases = {"file_path": "path"} if tool in _FILE_TOOLS else {}
    for theirs, ours in aliases.items():
        if theirs in result and ((value := result.pop(theirs)) != added.get(theirs) or ours not in result):
            result[ours] = value / 1000 if theirs == "timeout" and isinstance(value, int | float) else value
    echoed = [*added.items(), *(("file_path", str(path)) for path in effects.writes)]
    return {key: value for key, value in result.items() if key in arguments or (key, value) not in echoed}


def tool_response(output: str, tool_input: Json) -> Json:
    file = {"filePath": tool_input["file_path"]} if "file_path" in tool_input else {}
    return {"success": True, "output": output, "stdout": output, "stderr": "", **file}


def _single_edits(arguments: Json) -> list[Json]:
    common = {key: value for key, value in arguments.items() if key != "edits"}
    own = [common] if common.get("old_string") else []
    return [*own, *(common | edit for edit in arguments["edits"])]


def _claude_fields(tool: str, arguments: Json, effects: Effects) -> Json:
    if tool in _FILE_TOOLS:
        return {"file_path": str((*effects.writes, *effects.reads)[0])}
    if tool == "bash":
        seconds = arguments.get("timeout_s")
        timeout = {"timeout": round(float(seconds) * 1000)} if seconds else {}
        return {"run_in_background": bool(arguments.get("background")), **timeout}
    if tool == "apply_patch":
        return {"command": arguments["patch"]}  # Where Codex has it.
    return {"command": effects.runs.text} if effects.runs else {}
