"""Builds the names of MCP servers and tools, and judges calls to them."""

import hashlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tianshu_tui.policy.decisions import Allow, Ask, Decision, Deny
from tianshu_tui.policy.judge import CallJudge, allow_flag
from tianshu_tui.policy.rules import MCP, Rule
from tianshu_tui.protocol.modes import Mode

MAX_NAME_LENGTH = 64  # Providers reject a longer tool name.
MAX_SERVER_NAME_LENGTH = 40


def server_name(original: str) -> str:
    """The result has no double underscore, because that separates the server from the tool in a tool's name."""
    name = re.sub(r"[^A-Za-z0-9-]+", "_", original).strip("_")
    if name and len(name) <= MAX_SERVER_NAME_LENGTH:
        return name
    return with_hash_suffix(name, original, MAX_SERVER_NAME_LENGTH).replace("__", "_").lstrip("_")


def tool_name(server: str, original: str) -> str:
    return _shorten(f"{MCP}{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', original)}")


def server_of(tool: str) -> str:
    return tool.removeprefix(MCP).partition("__")[0] if tool.startswith(MCP) else ""


def with_hash_suffix(name: str, original: str, length: int = MAX_NAME_LENGTH) -> str:
    digest = hashlib.sha256(original.encode(errors="replace")).hexdigest()[:8]
    return f"{name[: length - len(digest) - 1]}_{digest}"


def judge_mcp(judge: CallJudge, server: str) -> Iterator[Decision]:
    server_rule = Rule(f"{MCP}{server}")

    def covers(rule: Rule) -> bool:
        if rule.tool.endswith("*"):
            return fnmatchcase(judge.tool, rule.tool) or fnmatchcase(f"{server_rule}__", rule.tool)
        return rule == server_rule or (rule.tool.startswith(MCP) and _shorten(rule.tool) == judge.tool)

    yield from judge.check_rules(covers, f"using the MCP server {server}")
    if judge.mode is Mode.PLAN:
        yield Deny("Plan mode calls no MCP server, because nobody can tell what that changes. Finish the plan first.")
    elif rule := next(filter(covers, judge.rules.allow), None):
        yield Allow(f"The rule {rule} allows it.")
    elif judge.mode is not Mode.BYPASS:
        scope = f"the MCP server {server}"
        yield Ask(f"This calls {scope}.", (server_rule,), scope, allow_flag(str(server_rule)), always_ask=False)


def _shorten(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else with_hash_suffix(name, name)
