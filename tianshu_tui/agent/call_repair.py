"""Reads a call as the model meant it, where it can mean only one thing. Models bring the habits of other agents.

This happens before hooks and rules see the call. What is ambiguous is left as it is, and fails its validation.
"""

import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from tianshu_tui.base.lenient_json import loads_leniently
from tianshu_tui.policy.rules import MCP
from tianshu_tui.protocol.entries import Json

# Each of these tables maps a name of ours to those that mean the same, without case or punctuation.
_TOOLS = {
    "read_file": "read view viewfile openfile",
    "write_file": "write writetofile",
    "edit_file": "edit multiedit strreplace searchreplace replace",
    "bash": "shell exec execcommand executecommand executebash runcommand runshellcommand shellcommand runterminalcmd",
    "grep": "grepsearch searchfilecontent",
    "glob": "findfiles",
    "ls": "list listdir listdirectory listfiles",
    "todo": "todowrite writetodos",
    "web_fetch": "fetch fetchurl",
}
_KEYS = {
    "path": "filepath file filename absolutepath targetfile dir directory dirpath",
    "content": "contents text filetext filecontent",
    "old_string": "oldstr oldtext old",
    "new_string": "newstr newtext new",
    "command": "cmd",
    "background": "runinbackground isbackground",
    "pattern": "regex query globpattern",
    "glob": "include",
    "context": "c contextlines",
    "offset": "startline",
    "patch": "input patchtext",
    "items": "todos",
    "text": "content",
    "args": "command",
    "choices": "options",
    "arguments": "args input parameters params",
    "name": "tool toolname",
}
_VALUES = {"doing": "inprogress", "done": "completed complete", "pending": "todo notstarted"}
# These keys only comment on a call, so nothing is lost without them.
_COMMENTS = frozenset(("description", "explanation", "reason", "justification", "thought", "activeform", "priority"))
# What a chat template puts around a tool's name, as in `functions.bash:0` and `bash<|channel|>commentary`.
_AROUND_NAME = re.compile(r"^(?:functions?|tools?|default_api)[.:]|:\d+$|<\|.*|\(\)$", re.DOTALL)
_TYPES: dict[type, tuple[str, ...]] = {
    dict: ("object",),
    list: ("array",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
}


def meant_tool(written: str, names: Collection[str]) -> str:
    """An MCP tool may be named without its prefix or its server, if no other tool fits."""
    if written in names:
        return written
    bare = _AROUND_NAME.sub("", written.strip())
    own = [name for name in names if not name.startswith(MCP)]
    folded = _fold(bare)
    fitting = [name for name in names if _fold(name) == folded]
    fitting = fitting or [name for name in names if folded in _short_forms(name)] + _synonyms(bare, own, _TOOLS)
    return fitting[0] if len(fitting) == 1 else bare if bare.startswith(MCP) else written


def meant_arguments(arguments: Json, schema: Json) -> Json:
    """Fits names and values to a JSON Schema."""
    if len(arguments) == 1 and "arguments" not in (properties := schema.get("properties") or {}):
        [(key, inner)] = arguments.items()
        is_wrapper = key not in properties and key in ("arguments", *_KEYS["arguments"].split())
        if is_wrapper and isinstance(inner, dict) and properties and inner.keys() <= properties.keys():
            arguments = inner
    return _object(arguments, schema, schema)


def in_our_terms(tool: str, written: Json) -> Json:
    """Converts those arguments of other agents' tools that differ from ours by more than a name."""
    arguments = dict(written)
    match tool, written:
        case "bash", {"timeout_ms": int(time)} if "timeout_s" not in written:
            arguments["timeout_s"] = time / 1000
            del arguments["timeout_ms"]
        case "bash", {"timeout": int(time)} if "timeout_s" not in written:
            # Some agents count milliseconds and some seconds, but nobody asks for whole thousands of seconds.
            arguments["timeout_s"] = time if time % 1000 else time / 1000
            del arguments["timeout"]
        case "read_file", {"end_line": int(last)} if "limit" not in written:
            if isinstance(first := written.get("start_line", written.get("offset", 1)), int) and 0 < first <= last:
                arguments["limit"] = arguments.pop("end_line") - first + 1
        case "grep", {"pattern": str(pattern)}:
            arguments.pop("-n", None)
            if arguments.pop("-i", None) is True:
                arguments["pattern"] = f"(?i){pattern}"
            if written.get("output_mode") in ("content", "files_with_matches"):
                arguments.setdefault("files_only", arguments.pop("output_mode") != "content")
        case "todo", {"todos": list(items)} if all(isinstance(item, dict) for item in items):
            arguments["todos"] = [{key: value for key, value in item.items() if key != "id"} for item in items]
    return arguments


def plain_path(written: str) -> str:
    """Models also write a path as a file URL, as code, or as the link that Markdown would make of it."""
    written = written.strip("\r\n")
    if url := re.fullmatch(r"file://(?:localhost)?(?:/(?=[A-Za-z]:/))?(/.*|[A-Za-z]:/.*)", written):
        return unquote(url[1])
    return re.sub(r"^`([^`]+)`$|\[([^\[\]/]+)\]\(https?://\2/?\)$", lambda match: match[1] or match[2], written)


def _object(written: Json, schema: Json, root: Json) -> Json:
    properties, others = schema.get("properties"), schema.get("additionalProperties")
    if not isinstance(properties, dict):
        return written
    required = [name for name in _as_list(schema.get("required")) if isinstance(name, str)]
    meant = {key: value for key, value in written.items() if key in properties}
    for key, value in written.items():
        if key in properties:
            continue
        fitting = [name for name in properties if _fold(name) == _fold(key)]
        # A schema that does not forbid other keys may have a use for this one.
        fitting = fitting or _synonyms(key, properties if others is False else required, _KEYS)
        if len(fitting) == 1 and not others and meant.get(fitting[0]) in (None, value):
            meant[fitting[0]] = value
        elif not (others is False and (_fold(key) in _COMMENTS or value is None)):
            meant[key] = value
    if any(name not in meant for name in required):
        return written  # The error then speaks of the keys that the model wrote.
    return {key: _value(key, value, properties.get(key), root) for key, value in meant.items()}


def _value(key: str, value: Any, schema: Any, root: Json) -> Any:
    options = _options(schema, root)
    kinds = {kind for option in options for kind in _as_list(option.get("type")) if isinstance(kind, str)}
    if isinstance(value, str) and kinds and "string" not in kinds:
        with suppress(ValueError):
            read = loads_leniently(value.lower() if value in ("True", "False") else value)
            value = read if kinds.intersection(_TYPES.get(type(read), ())) else value
    if kinds - {"null"} == {"string"}:
        if key in ("command", "args") and isinstance(value, list) and all(isinstance(word, str) for word in value):
            # One item is a whole command line, and several are a program and its arguments.
            value = value[0] if len(value) == 1 else shlex.join(value)
        value = str(value) if type(value) is int else value
    is_one_item = isinstance(value, dict) or (isinstance(value, str) and not value.lstrip().startswith(("[", "{")))
    if kinds - {"null"} == {"array"} and is_one_item and value not in ("", "null"):
        value = [value]
    if len(options := [option for option in options if option.get("type") != "null"]) != 1:
        return value
    match value, options[0]:
        case dict(), option:
            return _object(value, option, root)
        case list(), {"items": items}:
            return [_value("", item, items, root) for item in value]
        case str(), {"enum": list(choices)} if value not in choices:
            words = [choice for choice in choices if isinstance(choice, str)]
            fitting = [word for word in words if word.lower() == value.lower()] or _synonyms(value, words, _VALUES)
            return fitting[0] if len(fitting) == 1 else value
    return value


def _options(schema: Any, root: Json, depth: int = 0) -> list[Json]:
    """The plain schemas of which a value must fit one. The depth is limited, as references may form a circle."""
    if not isinstance(schema, dict) or depth > 4:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("$defs") or root.get("definitions")
        found = definitions.get(reference.rpartition("/")[2]) if isinstance(definitions, dict) else None
        return _options(found, root, depth + 1)
    if isinstance(several := schema.get("anyOf") or schema.get("oneOf"), list):
        options = [option for part in several for option in _options(part, root, depth + 1)]
        return options if all("type" in option for option in options) else [{}]
    return [schema]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _short_forms(name: str) -> tuple[str, ...]:
    if not name.startswith(MCP):
        return ()
    return _fold(name.removeprefix(MCP)), _fold(name.removeprefix(MCP).partition("__")[2])


def _synonyms(written: str, names: Iterable[str], table: dict[str, str]) -> list[str]:
    return [name for name in names if _fold(written) in table.get(name, "").split()]


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
