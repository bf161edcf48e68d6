"""Codex's `config.toml`, `hooks.json` and `rules/*.rules`."""

import ast
import math
import os
import shlex
import tomllib
from functools import partial
from itertools import product
from pathlib import Path

from tianshu_tui.extensions.importing.finds import Finds, Kind, json_of, text_of
from tianshu_tui.policy.mcp import server_name, tool_name
from tianshu_tui.policy.rules import MCP
from tianshu_tui.protocol.entries import Json

MOST_ALTERNATIVES = 1000
_DECISIONS: dict[str, Kind] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}


def read(project: Path | None) -> Finds:
    finds = Finds("Codex", bool(project))
    folder = project / ".codex" if project else Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    with finds.reading(file := folder / "config.toml"):
        config = json_of(file, tomllib.loads)
        finds.add_servers(config.get("mcp_servers", {}), partial(_server, finds))
        # Codex keeps its own bookkeeping in this table too.
        finds.add_hooks({key: value for key, value in config.get("hooks", {}).items() if key[0].isupper()}, _matcher)
    with finds.reading(file := folder / "hooks.json"):
        finds.add_hooks(json_of(file).get("hooks", {}), _matcher)
    for file in sorted(folder.glob("rules/*.rules")):
        with finds.trying(str(file), "bash"):
            # They are Starlark, whose syntax is Python's. Only calls with literal arguments are read; nothing is run.
            for statement in ast.parse(text_of(file), file.name).body:
                with finds.trying(f"{file}, line {statement.lineno}", "bash"):
                    _add_rules(finds, statement)
    return finds


def _matcher(matcher: str) -> str:
    """Every edit of Codex's is a patch."""
    return f"{matcher}|Edit|Write" if "apply_patch" in matcher and "Edit" not in matcher else matcher


def _server(finds: Finds, name: str, entry: Json) -> Json:
    for key in ("enabled_tools", "http_headers_helper"):
        if key in entry:
            raise ValueError(f'"{key}" is not supported')
    for tool in entry.get("disabled_tools", ()):
        finds.add_rule("deny", tool_name(server_name(name), tool))
    if entry.get("default_tools_approval_mode") == "prompt" or entry.get("tools"):
        finds.leave_out(f"the approval modes of {name}", "its calls ask until you allow them", f"{MCP}{name}")
    headers = entry.get("http_headers", {}) | {k: f"${{{v}}}" for k, v in entry.get("env_http_headers", {}).items()}
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return {
        **{key: entry.get(key) for key in ("command", "args", "env", "cwd", "url")},
        "type": "url" in entry and "http",
        "headers": headers,
        "timeout": round(entry.get("tool_timeout_sec", 0) * 1000),
        "disabled": entry.get("enabled") is False,
    }


def _add_rules(finds: Finds, statement: ast.stmt) -> None:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            try:
                given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
            except ValueError:
                raise ValueError("its arguments are computed") from None
        case _:
            raise ValueError("it is not a plain prefix_rule(pattern=…)")
    kind = _DECISIONS[given.get("decision", "allow")]
    choices = [word if isinstance(word, list) else [word] for word in given["pattern"]]
    if not choices or math.prod(map(len, choices)) > MOST_ALTERNATIVES:
        raise ValueError(f"its pattern is empty, or stands for over {MOST_ALTERNATIVES:,} commands")
    for words in product(*choices):
        if kind == "allow" and any("*" in word for word in words):
            finds.leave_out(f"allow {shlex.join(words)}", "its star would be a wildcard here")
        else:
            finds.add_rule(kind, f"bash({shlex.join(words)}:*)")
