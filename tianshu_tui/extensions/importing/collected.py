"""Collects what one agent's user or project settings hold, translated into our formats."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tianshu_tui.base.text import one_line
from tianshu_tui.config.hooks import EVENTS, HookGroup
from tianshu_tui.config.section import validated
from tianshu_tui.extensions.importing.tokens import redact_tokens, replace_tokens
from tianshu_tui.extensions.mcp.config import server_entry
from tianshu_tui.policy.rules import CLAUDE_TOOLS, MCP, Rule
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

MAX_BYTES = 64 << 20  # Claude Code keeps history beside its settings.
EVERYTHING = ""
RuleKind = Literal["allow", "ask", "deny"]
RULE_KINDS: tuple[RuleKind, ...] = ("deny", "ask", "allow")
_EQUIVALENT_TOOLS = {
    **dict.fromkeys(("grep", "glob", "ls"), "read_file"),
    **dict.fromkeys(("write_file", "apply_patch"), "edit_file"),
}


@dataclass(slots=True)
class AgentSetup:
    agent: str
    in_project: bool
    servers: dict[str, tuple[Json, list[str]]] = field(default_factory=dict)  # Each comes with the user's to-dos.
    hooks: list[tuple[str, Json]] = field(default_factory=list)  # An event, and a group with one hook.
    rules: list[tuple[RuleKind, Rule]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    # A gap is the `rule_subject` prefix of a restriction that was left out. Allow rules under it are left out too.
    gaps: list[str] = field(default_factory=list)

    def leave_out(self, what: str, why: str, gap: str | None = None) -> None:
        self.left_out.append(redact_tokens(f"{what}: {why.rstrip('.')}."))
        if gap is not None:
            self.gaps.append(gap)

    @contextmanager
    def skip_on_error(self, what: str, gap: str | None = None) -> Iterator[None]:
        """Lists a failure as skipped. The files may have any shape, and a bad entry must not stop the rest."""
        try:
            yield
        except (TianshuError, ValueError, SyntaxError, OSError, RecursionError) as error:
            self.leave_out(what, str(error), gap)
        except (AttributeError, TypeError, LookupError):
            self.leave_out(what, "it does not have the expected shape", gap)

    def reading_file(self, file: Path) -> AbstractContextManager[None]:
        return self.skip_on_error(str(file), EVERYTHING)

    def add_servers(self, servers: Json, translate: Callable[[str, Json], Json]) -> None:
        for name, entry in servers.items():
            with self.skip_on_error(f"server {name}", f"{MCP}{name}"):
                given = {key: value for key, value in translate(name, entry).items() if value}
                server_entry(given, "its entry")
                self.servers[name] = replace_tokens(name, given)

    def add_hooks(self, events: Json, translate_matcher: Callable[[str], str] = str) -> None:
        for event, groups in events.items():
            gap = EVERYTHING if event in ("PreToolUse", "PermissionRequest") else None
            with self.skip_on_error(f"{event} hooks", gap):
                for group in groups:
                    for hook in group["hooks"]:
                        with self.skip_on_error(f"{event} hook {hook.get('command', '')}".strip(), gap):
                            matcher = translate_matcher(group.get("matcher") or "")
                            self.hooks.append((event, _hook_group(event, matcher, hook)))

    def add_rule(self, kind: RuleKind, text: str, *, exact: bool = True) -> None:
        """An ask or deny rule that is not `exact` may cover less here than in the other agent."""
        tool, _, pattern = text.partition("(")
        start = rule_subject(CLAUDE_TOOLS.get(tool, tool), pattern.removesuffix(")"))
        gap = None if kind == "allow" else start.partition("*")[0].partition("?")[0]
        with self.skip_on_error(f"{kind} {text}", gap):
            if redact_tokens(text) != text:
                raise ValueError("it holds a token")
            self.rules.append((kind, Rule.parse(text)))
            if gap is not None and not exact:
                self.leave_out(f"part of {kind} {text}", "a wildcard inside a pattern covers less here", gap)


def rule_subject(tool: str, pattern: str = "") -> str:
    """Two rules can be about the same call only if the subject of one starts with the other's."""
    if tool == "bash":
        return f"bash {one_line(pattern.removesuffix(':*'))}".partition("*")[0].strip()
    return _EQUIVALENT_TOOLS.get(tool, tool).partition("*")[0]


def read_source(file: Path) -> str:
    """Returns "" if there is no such file."""
    if not file.is_file():
        return ""
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MB")
    raw = file.read_bytes()
    return raw.decode(json.detect_encoding(raw))


def read_settings(file: Path, loads: Callable[[str], Json] = json.loads) -> Json:
    return loads(text) if (text := read_source(file)).strip() else {}


def _hook_group(event: str, matcher: str, hook: Json) -> Json:
    if event not in EVENTS:
        raise ValueError("there is no such event here")
    if (kind := hook.get("type", "command")) != "command":
        raise ValueError(f"its type is {kind}, and only commands are supported")
    if option := next((key for key in ("if", "args", "async", "asyncRewake", "once") if hook.get(key)), None):
        raise ValueError(f'"{option}" is not supported')
    if redact_tokens(hook["command"]) != hook["command"]:
        raise ValueError("it holds a token; have it read a variable, and import again")
    entry: Json = {"type": "command", **{key: value for key, value in hook.items() if key in ("command", "timeout")}}
    validated(HookGroup, group := {"matcher": matcher, "hooks": [entry]}, "its entry")
    return group
