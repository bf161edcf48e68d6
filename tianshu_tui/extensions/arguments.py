"""Handles the arguments that are typed after a custom command, a skill or an MCP server's prompt."""

import re

_WORD = re.compile(r"""(?<!\S)'([^']*)'(?!\S)|((?:"[^"]*"|\S)+)""")
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,2})\]|\$(\d{1,2})(?![.,]?\d)|\$ARGUMENTS")


def split_arguments(typed: str) -> list[str]:
    """Quotes group words. A backslash, or an apostrophe within a word, has no special meaning."""
    return [single or re.sub(r'"([^"]*)"', r"\1", other) for single, other in _WORD.findall(typed)]


def substitute_arguments(template: str, typed: str) -> str:
    """Words without a placeholder are appended. A placeholder without a word stays, because `$5` may be a price."""
    words, used = split_arguments(typed), set[int]()
    # Claude Code has counted from $1 and from $0, and files of both kinds are in use.
    first = 0 if any(match[2] == "0" for match in _PLACEHOLDER.finditer(template)) else 1

    def value(match: re.Match[str]) -> str:
        if not (match[1] or match[2]):
            used.update(range(len(words)))
            return typed
        used.add(index := int(match[1]) if match[1] else int(match[2]) - first)
        return words[index] if index in range(len(words)) else match[0]

    text = _PLACEHOLDER.sub(value, template)
    unused = [word for index, word in enumerate(words) if index not in used]
    return f"{text}\n\n{typed if len(unused) == len(words) else ' '.join(unused)}".strip()
