"""Glob patterns, as people write them in a search or a .gitignore."""

import re
from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError

_PLAIN_FOLDERS = r"(?:[^*?\[{/\\]*/)*"
_PLAIN_NAME = r"(?!.*\*\*)[\w.*-]*(\{[\w.*-]+(,[\w.*-]+)+\})?[\w.*-]*"


def compile_globs(patterns: Sequence[str], *, braces: bool = False) -> re.Pattern[str]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | (glob.BRACE if braces else 0)
    expressions, _ = glob.translate(patterns, flags=flags, limit=1_000 if braces else 0)
    return re.compile("|".join(expressions) or "(?!)")


def split_folder(pattern: str) -> tuple[str, str]:
    """Splits a pattern into its leading folder, which is where to search, and the rest, anchored there."""
    folder = match[0] if (match := re.match(_PLAIN_FOLDERS, pattern)) else ""
    return (folder, f"/{pattern.removeprefix(folder) or '**'}") if folder else ("", pattern)


class Glob(Value):
    """Without a slash it matches names at any depth; with one, paths below the searched folder."""

    pattern: str

    @property
    def name_filter(self) -> str | None:
        """Returns a file name pattern that every match satisfies and that ripgrep reads as we do, if there is one."""
        name = self.pattern.rpartition("/")[2]
        return name if name and re.fullmatch(_PLAIN_NAME, name) and not self.pattern.startswith("!") else None

    def select(self, paths: Sequence[str]) -> list[str]:
        from wcmatch._wcparse import PatternLimitException

        negated = self.pattern.startswith("!")
        pattern = self.pattern.removeprefix("!").removeprefix("./")
        pattern += "**" if pattern.endswith("/") else ""
        by_name = "/" not in pattern.removeprefix("**/")
        pattern = pattern.removeprefix("**/") if by_name else pattern.removeprefix("/")
        # Web frameworks name folders `[id]`, so brackets are also tried literally.
        spellings = [pattern, re.sub(r"(?<!\\)\[", r"\\[", pattern)]
        try:
            matches = compile_globs(spellings, braces=True).match
        except (PatternLimitException, re.error):
            raise ToolError(f"The glob {self.pattern[:200]} is too complex. Use a simpler one.") from None
        return [path for path in paths if bool(matches(path.rpartition("/")[2] if by_name else path)) != negated]
