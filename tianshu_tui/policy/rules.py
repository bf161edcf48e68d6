"""Parses the user's allow, ask and deny rules, and matches them against tools, paths, sites and commands."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal
from unicodedata import normalize
from urllib.parse import urlsplit

from tianshu_tui.base.values import Value
from tianshu_tui.policy.boundary import Boundary, below
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.tools import Site

Access = Literal["read", "write"]
WEB_FETCH = "web_fetch"
MCP = "mcp__"

_ACCESS: dict[str, Access] = {
    **dict.fromkeys(("read_file", "grep", "glob", "ls"), "read"),
    **dict.fromkeys(("write_file", "edit_file", "apply_patch"), "write"),
}
CLAUDE_TOOLS = {
    "Bash": "bash", "Read": "read_file", "Edit": "edit_file", "MultiEdit": "edit_file", "Write": "write_file",
    "Grep": "grep", "Glob": "glob", "LS": "ls", "WebFetch": WEB_FETCH, "WebSearch": "web_search",
}  # fmt: skip
_BY_LOWER_CASE = {name.lower(): name for name in CLAUDE_TOOLS}
_RULE = re.compile(r"(mcp__[\w-]*\*|[A-Za-z][\w-]*)(?:\s*\((.*)\))?", re.DOTALL)
_HOSTS = re.compile(r"(?:domain|intranet):\s*((?:(?:\*\.)?[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?)")
_HELP = "Write a tool, bash(COMMAND), bash(PREFIX:*), read_file(PATH), edit_file(PATH) or web_fetch(domain:HOST)."


@dataclass(frozen=True, slots=True)
class Rule:
    tool: str
    pattern: str = ""  # Empty for a rule about the whole tool.
    words: tuple[str, ...] = field(default=(), compare=False)  # The words of a `bash(...)` pattern.
    is_prefix: bool = field(default=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> "Rule":
        try:
            return cls._parse(text.strip())
        except (ValueError, re.error) as cause:
            raise TianshuError(f"{text!r} is not a permission rule: {str(cause).lower()}. {_HELP}") from None

    @classmethod
    def _parse(cls, text: str) -> "Rule":
        if not (match := _RULE.fullmatch(text)):
            raise ValueError("it is not a tool's name, alone or with a pattern in brackets")
        tool = CLAUDE_TOOLS.get(match[1], match[1])
        if match[2] is None:
            # Claude Code's bare Edit stands for every tool that edits.
            return cls(tool, "**" if match[1] == "Edit" else "")
        if not (pattern := match[2].strip()):
            raise ValueError("its brackets are empty")
        if tool == "bash":
            return cls(tool) if pattern in ("*", ":*") else cls(tool, pattern, *_parse_command(pattern))
        if tool == WEB_FETCH:
            _parse_host(pattern)
            return cls(tool, pattern)
        if tool not in _ACCESS:
            raise ValueError(f"{tool} takes no pattern")
        if pattern.startswith(("!", "#")) or ".." in pattern.split("/"):
            raise ValueError("a path cannot start with ! or # or hold '..'; start one outside the project with //")
        _path_matcher(pattern)
        return cls(tool, pattern)

    def __str__(self) -> str:
        return f"{self.tool}({self.pattern})" if self.pattern else self.tool

    @property
    def recased(self) -> "Rule":
        """The rule with the case of its tool's name corrected: `write` becomes `Write`, and `Git` becomes `git`."""
        name = self.tool.lower()
        return self if self.pattern or name.startswith(MCP) else Rule.parse(_BY_LOWER_CASE.get(name, name))

    @property
    def names_outside(self) -> bool:
        return self.pattern.startswith(("//", "~/"))

    def covers_tool(self, tool: str) -> bool:
        return not self.pattern and self.tool == tool

    def covers_path(self, access: Access, path: Path, boundary: Boundary) -> bool:
        if not self.pattern or _ACCESS.get(self.tool) != access:
            return False
        matches, absolute = _path_matcher(self.pattern), path.as_posix().lstrip("/")
        if self.pattern.startswith("//"):
            candidates: list[str | None] = [absolute]
        elif self.pattern.startswith("~/"):
            candidates = [below(path, boundary.home)]
        else:
            candidates = [below(path, root) for root in boundary.roots]
            # People write /etc/x for a project path or an absolute one, and a bare name should match anywhere.
            if self.pattern.startswith("/") or all(start is None for start in candidates):
                candidates.append(absolute)
        return any(matches(name) or matches(f"{name}/") for name in (_nfc(s).lower() for s in candidates if s))

    def covers_site(self, site: Site) -> bool:
        if self.tool != WEB_FETCH or not self.pattern:
            return False
        hosts, port = _parse_host(self.pattern)
        if port is None and self.pattern.startswith("intranet:") and site.port not in (80, 443):
            return False  # Allowing an intranet site must not open a database on the same host.
        return fnmatchcase(site.host, hosts) and port in (None, site.port)

    def covers_command(self, words: Sequence[str | None]) -> bool | None:
        """Returns None if the answer depends on a word that is only known once the command runs."""
        if not self.words:
            return False
        for word, wanted in zip(words, self.words, strict=False):
            if word is None:
                return None
            if not fnmatchcase(_nfc(word), re.sub(r"[\[?]", r"[\g<0>]", _nfc(wanted))):
                return False
        rest = words[len(self.words) :]
        if len(words) < len(self.words) or (not self.is_prefix and any(word is not None for word in rest)):
            return False
        return True if self.is_prefix or not rest else None


class RuleSet(Value):
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    def __add__(self, other: "RuleSet") -> "RuleSet":
        pairs = ((self.allow, other.allow), (self.ask, other.ask), (self.deny, other.deny))
        return RuleSet(*(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in pairs))

    def opens_intranet(self, site: Site) -> bool:
        return any(rule.pattern.startswith("intranet:") and rule.covers_site(site) for rule in self.allow)

    def restriction(self, access: Access) -> Rule | None:
        """The first deny or ask rule that restricts this kind of access to some path."""
        return next((rule for rule in self.deny + self.ask if rule.pattern and _ACCESS.get(rule.tool) == access), None)


def _nfc(text: str) -> str:
    """macOS stores an accent as a character of its own, and opens the file under either spelling."""
    return normalize("NFC", text)


def _parse_command(pattern: str) -> tuple[tuple[str, ...], bool]:
    text = re.sub(r"(:|\s)\*$", "", pattern)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.whitespace += "\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"  # A pasted deny rule may contain these.
    words = tuple(lexer)
    if not words:
        raise ValueError("it names no command")
    if re.search(r"[;|&]", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", text)):
        raise ValueError("each command of a list or pipeline needs a rule of its own")
    return words, pattern.endswith("*")


@cache
def _parse_host(pattern: str) -> tuple[str, int | None]:
    """The host, in which * stands for any subdomain, and the port if one is named."""
    if not (match := _HOSTS.fullmatch(pattern)):
        raise ValueError("it takes domain: or intranet: and then a host, without http:// or a path")
    address = urlsplit(f"//{match[1]}")
    return (address.hostname or "").rstrip(".").encode("idna").decode(), address.port


@cache
def _path_matcher(pattern: str) -> Callable[[str], bool]:
    from pathspec import PathSpec

    anchored = re.sub(r"^(//|~/|\./)", "/", _nfc(pattern).lower())
    return PathSpec.from_lines("gitignore", ["**" if anchored in (".", "/") else anchored]).match_file
