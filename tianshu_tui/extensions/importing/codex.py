"""Reads Codex's `config.toml`, `hooks.json` and `rules/*.rules`."""

import ast
import math
import os
import shlex
import tomllib
from functools import partial
from itertools import product
from pathlib import Path

from tianshu_tui.extensions.importing.collected import AgentSetup, RuleKind, read_settings, read_source
from tianshu_tui.policy.mcp import server_name, tool_name
from tianshu_tui.policy.rules import MCP
from tianshu_tui.protocol.entries import Json

MAX_ALTERNATIVES = 1000
_DECISIONS: dict[str, RuleKind] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}


def read(project: Path | None) -> AgentSetup:
    setup = AgentSetup("Codex", bool(project))
    folder = project / ".codex" if project else Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    with setup.reading_file(file := folder / "config.toml"):
        config = read_settings(file, tomllib.loads)
        setup.add_servers(config.get("mcp_servers", {}), partial(_translate_server, setup))
        # Codex keeps its own bookkeeping in this table too.
        events = {key: value for key, value in config.get("hooks", {}).items() if key[0].isupper()}
        setup.add_hooks(events, _translate_matcher)
    with setup.reading_file(file := folder / "hooks.json"):
        setup.add_hooks(read_settings(file).get("hooks", {}), _translate_matcher)
    for file in sorted(folder.glob("rules/*.rules")):
        with setup.skip_on_error(str(file), "bash"):
            # They are Starlark, whose syntax is Python's. Only calls with literal arguments are read; nothing is run.
            for statement in ast.parse(read_source(file), file.name).body:
                with setup.skip_on_error(f"{file}, line {statement.lineno}", "bash"):
                    _add_rules(setup, statement)
    return setup


def _translate_matcher(matcher: str) -> str:
    """Codex makes every edit with `apply_patch`, so a hook on that must match our other editing tools too."""
    return f"{matcher}|Edit|Write" if "apply_patch" in matcher and "Edit" not in matcher else matcher


def _translate_server(setup: AgentSetup, name: str, entry: Json) -> Json:
    for key in ("enabled_tools", "http_headers_helper"):
        if key in entry:
            raise ValueError(f'"{key}" is not supported')
    for tool in entry.get("disabled_tools", ()):
        setup.add_rule("deny", tool_name(server_name(name), tool))
    if entry.get("default_tools_approval_mode") == "prompt" or entry.get("tools"):
        setup.leave_out(f"the approval modes of {name}", "its calls ask until you allow them", f"{MCP}{name}")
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


def _add_rules(setup: AgentSetup, statement: ast.stmt) -> None:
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
    if not choices or math.prod(map(len, choices)) > MAX_ALTERNATIVES:
        raise ValueError(f"its pattern is empty, or stands for over {MAX_ALTERNATIVES:,} commands")
    for words in product(*choices):
        if kind == "allow" and any("*" in word for word in words):
            setup.leave_out(f"allow {shlex.join(words)}", "its star would be a wildcard here")
        else:
            setup.add_rule(kind, f"bash({shlex.join(words)}:*)")
