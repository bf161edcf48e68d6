"""Turning the words of a command into the arguments that its program would get."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from tree_sitter import Node

from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.shell.invocation import Matched, Word
from tianshu_tui.policy.shell.syntax import Unreadable, text_of

MOST_WORDS = 2_000
_MOST_FOLDERS = 1_000

# A quoted character stands in as a lone surrogate, which no command holds, until expansion is over.
_SPECIAL = "*?[]{},~="
_QUOTE = {ord(character): 0xD800 + index for index, character in enumerate(_SPECIAL)}
_UNQUOTE = {stand_in: character for character, stand_in in _QUOTE.items()}
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_GLOB = re.compile(r"[*?]|\[.*\]", re.DOTALL)
VARIABLE = re.compile(r"\$(?:(\w+|[?#$!@*])|\{(\w+)\})")


class _Unknown(Exception):
    pass


def expand(node: Node, folder: Path | None, variables: Mapping[str, str], disk: Disk) -> list[Word]:
    """Where shells differ, a glob gives all that any of them would match."""
    try:
        patterns = _unbraced(_pattern(node, variables))
        return [word for pattern in patterns for word in _globbed(_at_home(pattern, variables), folder, disk)]
    except _Unknown:
        return [None]


def _pattern(node: Node, variables: Mapping[str, str]) -> str:
    text = text_of(node)
    match node.type:
        case "word" | "number" | "variable_name" | "test_operator" | "=" | "==" if not node.children:
            return re.sub(r"\\(.)", lambda escape: escape[1].translate(_QUOTE), text)
        case "raw_string":
            return text[1:-1].translate(_QUOTE)
        case "string":
            return _double_quoted(node, variables).translate(_QUOTE)
        case "process_substitution" if text.startswith("<(") and node.parent and node.parent.type == "command":
            return "/dev/stdin"  # Or another pipe; its command is judged on its own.
        case "concatenation" | "command_name" | "variable_assignment":
            return "".join(_pattern(child, variables) for child in node.children)
        case "simple_expansion" | "expansion" if re.fullmatch(r"[\w./@+-]+", value := _value(node, variables)):
            return value
    raise _Unknown


def _double_quoted(node: Node, variables: Mapping[str, str]) -> str:
    source, end = node.text or b"", 1
    pieces: list[str | Node] = []
    for child in node.named_children:
        if child.type != "string_content":
            # The grammar counts the blanks before an expansion as part of it.
            start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
            pieces += [_unescaped(source[end:start].decode()), child]
            end = child.end_byte - node.start_byte
    pieces.append(_unescaped(source[end:-1].decode()))
    return "".join(piece if isinstance(piece, str) else _value(piece, variables) for piece in pieces)


def _unescaped(text: str) -> str:
    if re.search(r"""[`"]|\$[\w({\[=~^+@*#?!$-]""", re.sub(r"\\.", " ", text.replace("\\\n", ""))):
        raise Unreadable
    return re.sub(r"""\\([$`"\\])|\\\n""", r"\1", text)


def _value(node: Node, variables: Mapping[str, str]) -> str:
    variable = VARIABLE.fullmatch(text_of(node).lstrip())
    following = text_of(node.next_sibling) if node.next_sibling else ""
    # To zsh, `$name:h` and `$name[1]` are parts of the value.
    if not variable or (name := variable[1] or variable[2]) not in variables or re.match(r":[A-Za-z&]|\[", following):
        raise _Unknown
    return variables[name]


def _unbraced(pattern: str) -> list[str]:
    if pattern.count("{") > 20 or ("{" in pattern and len(pattern) > 1_000) or re.search(r"\{[^{}]*\.\..*\}", pattern):
        raise _Unknown
    done, waiting = [], [pattern]
    while waiting:
        if braces := _BRACES.search(text := waiting.pop()):
            waiting += (text[: braces.start()] + part + text[braces.end() :] for part in braces[1].split(",")[::-1])
        else:
            done.append(text)
        if len(done) > MOST_WORDS:
            raise _Unknown
    if len(done) > 1 and not all(done):
        raise _Unknown
    return done


def _at_home(pattern: str, variables: Mapping[str, str]) -> str:
    if (pattern == "~" or pattern.startswith("~/")) and "HOME" in variables:
        return variables["HOME"].translate(_QUOTE) + pattern[1:]
    # Another user's home, or zsh's `=program`.
    if re.match(r"~|=[^=]", pattern):
        raise _Unknown
    return pattern


def _globbed(pattern: str, folder: Path | None, disk: Disk) -> list[Word]:
    if len(pattern) > 1_000 and re.search(r"[*?\[]", pattern):
        raise _Unknown
    if not _GLOB.search(pattern):
        return [pattern.translate(_UNQUOTE)]
    if folder is None or "***" in pattern:
        raise _Unknown
    found = [""]
    *parents, last = pattern.split("/")
    for segment in parents:
        if segment == "**":
            found = _with_subfolders(found, folder, disk)
        else:
            found = [f"{start}{name}/" for start in found for name in _matches(segment, folder / start, disk)]
            found = [start for start in found if disk.is_folder(folder / start)]
        if len(found) > _MOST_FOLDERS:
            raise _Unknown
    found = [start + name for start in found for name in _matches(last, folder / start, disk)]
    found = [name for name in found if disk.exists(folder / name)]
    # A file named like an option would be taken for one.
    if len(found) > MOST_WORDS or any(name.startswith("-") for name in found):
        raise _Unknown
    return [Matched(name) for name in sorted(found)] or [pattern.translate(_UNQUOTE)]


def _matches(segment: str, folder: Path, disk: Disk) -> list[str]:
    if not _GLOB.search(segment):
        return [segment.translate(_UNQUOTE)]
    # What brackets match depends on the shell and the locale, so they are taken to match anything.
    widened = re.sub(r"\[.*\]", "*", segment, flags=re.DOTALL).replace("[", "[[]")
    wanted = re.sub("[\ud800-\ud802]", r"[\g<0>]", widened).translate(_UNQUOTE)
    hidden_too = segment.startswith(".")
    names = [name for name in [*disk.names(folder), ".."] if hidden_too or not name.startswith(".")]
    return [name for name in names if fnmatchcase(name, wanted)]


def _with_subfolders(starts: list[str], folder: Path, disk: Disk) -> list[str]:
    found = list(starts)
    for start in found:
        found += (f"{start}{n}/" for n in _matches("*", folder / start, disk) if disk.is_folder(folder / start / n))
        if len(found) > _MOST_FOLDERS:
            raise _Unknown
    return found
