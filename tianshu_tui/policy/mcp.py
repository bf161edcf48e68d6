"""The names of MCP tools, and judging a call to one."""

import hashlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tianshu_tui.policy.paths import Judge, allow_flag
from tianshu_tui.policy.rules import MCP, Rule
from tianshu_tui.policy.verdicts import Allow, Ask, Decision, Deny
from tianshu_tui.protocol.modes import Mode

LONGEST_NAME = 64  # What providers accept.
LONGEST_SERVER_NAME = 40


def server_name(given: str) -> str:
    """Without a double underscore, so that a tool's name says which server it belongs to."""
    name = re.sub(r"[^A-Za-z0-9-]+", "_", given).strip("_")
    if name and len(name) <= LONGEST_SERVER_NAME:
        return name
    return told_apart(name, given, LONGEST_SERVER_NAME).replace("__", "_").lstrip("_")


def tool_name(server: str, given: str) -> str:
    return _fitted(f"{MCP}{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', given)}")


def server_of(tool: str) -> str:
    return tool.removeprefix(MCP).partition("__")[0] if tool.startswith(MCP) else ""


def told_apart(name: str, given: str, length: int = LONGEST_NAME) -> str:
    digest = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:8]
    return f"{name[: length - len(digest) - 1]}_{digest}"


def judge_mcp(judge: Judge, server: str) -> Iterator[Decision]:
    whole = Rule(f"{MCP}{server}")

    def covers(rule: Rule) -> bool:
        if rule.tool.endswith("*"):
            return fnmatchcase(judge.tool, rule.tool) or fnmatchcase(f"{whole}__", rule.tool)
        return rule == whole or (rule.tool.startswith(MCP) and _fitted(rule.tool) == judge.tool)

    yield from judge.limits(covers, f"using the MCP server {server}")
    if judge.mode is Mode.PLAN:
        yield Deny("Plan mode calls no MCP server, because nobody can tell what that changes. Finish the plan first.")
    elif rule := next(filter(covers, judge.rules.allow), None):
        yield Allow(f"The rule {rule} allows it.")
    elif judge.mode is not Mode.BYPASS:
        scope = f"the MCP server {server}"
        yield Ask(f"This calls {scope}.", (whole,), scope, allow_flag(str(whole)), each_time=False)


def _fitted(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else told_apart(name, name)
