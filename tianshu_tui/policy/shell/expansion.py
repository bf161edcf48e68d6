"""Expands quotes, variables, braces and globs, to get the arguments that a program would receive."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from tree_sitter import Node

from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.invocation import GlobMatch, Word
from tianshu_tui.policy.shell.syntax import UncheckableCommand, text_of

MAX_WORDS = 2_000
_MAX_FOLDERS = 1_000

# Until expansion ends, a quoted special character is replaced by a lone surrogate, which no command contains.
_SPECIAL = "*?[]{},~="
_QUOTE = {ord(character): 0xD800 + index for index, character in enumerate(_SPECIAL)}
_UNQUOTE = {surrogate: character for character, surrogate in _QUOTE.items()}
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_GLOB = re.compile(r"[*?]|\[.*\]", re.DOTALL)
VARIABLE = re.compile(r"\$(?:(\w+|[?#$!@*])|\{(\w+)\})")


class _UnknownWord(Exception):
    """The word's value is only known once the command runs."""


def expand(node: Node, folder: Path | None, variables: Mapping[str, str]) -> list[Word]:
    """Where shells differ, a glob yields everything that any of them would match."""
    try:
        patterns = _expand_braces(_pattern(node, variables))
        return [word for pattern in patterns for word in _expand_glob(_expand_tilde(pattern, variables), folder)]
    except _UnknownWord:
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
            return "/dev/stdin"  # It is some pipe. The command inside is judged separately.
        case "concatenation" | "command_name" | "variable_assignment":
            return "".join(_pattern(child, variables) for child in node.children)
        case "simple_expansion" | "expansion" if re.fullmatch(r"[\w./@+-]+", value := _lookup(node, variables)):
            return value
    raise _UnknownWord


def _double_quoted(node: Node, variables: Mapping[str, str]) -> str:
    source, end = node.text or b"", 1
    pieces: list[str | Node] = []
    for child in node.named_children:
        if child.type != "string_content":
            # The grammar counts the blanks before an expansion as part of it.
            start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
            pieces += [_unescape(source[end:start].decode()), child]
            end = child.end_byte - node.start_byte
    pieces.append(_unescape(source[end:-1].decode()))
    return "".join(piece if isinstance(piece, str) else _lookup(piece, variables) for piece in pieces)


def _unescape(text: str) -> str:
    if re.search(r"""[`"]|\$[\w({\[=~^+@*#?!$-]""", re.sub(r"\\.", " ", text.replace("\\\n", ""))):
        raise UncheckableCommand
    return re.sub(r"""\\([$`"\\])|\\\n""", r"\1", text)


def _lookup(node: Node, variables: Mapping[str, str]) -> str:
    variable = VARIABLE.fullmatch(text_of(node).lstrip())
    following = text_of(node.next_sibling) if node.next_sibling else ""
    # To zsh, `$name:h` and `$name[1]` are parts of the value.
    if not variable or (name := variable[1] or variable[2]) not in variables or re.match(r":[A-Za-z&]|\[", following):
        raise _UnknownWord
    return variables[name]


def _expand_braces(pattern: str) -> list[str]:
    if pattern.count("{") > 20 or ("{" in pattern and len(pattern) > 1_000) or re.search(r"\{[^{}]*\.\..*\}", pattern):
        raise _UnknownWord
    done, pending = [], [pattern]
    while pending:
        if braces := _BRACES.search(text := pending.pop()):
            pending += (text[: braces.start()] + part + text[braces.end() :] for part in braces[1].split(",")[::-1])
        else:
            done.append(text)
        if len(done) > MAX_WORDS:
            raise _UnknownWord
    if len(done) > 1 and not all(done):
        raise _UnknownWord
    return done


def _expand_tilde(pattern: str, variables: Mapping[str, str]) -> str:
    if (pattern == "~" or pattern.startswith("~/")) and "HOME" in variables:
        return variables["HOME"].translate(_QUOTE) + pattern[1:]
    # `~name` is another user's home folder, and zsh expands `=program` to a path.
    if re.match(r"~|=[^=]", pattern):
        raise _UnknownWord
    return pattern


def _expand_glob(pattern: str, folder: Path | None) -> list[Word]:
    if len(pattern) > 1_000 and re.search(r"[*?\[]", pattern):
        raise _UnknownWord
    if not _GLOB.search(pattern):
        return [pattern.translate(_UNQUOTE)]
    if folder is None or "***" in pattern:
        raise _UnknownWord
    found = [""]
    *parents, last = pattern.split("/")
    for segment in parents:
        if segment == "**":
            found = _with_subfolders(found, folder)
        else:
            found = [f"{start}{name}/" for start in found for name in _matches(segment, folder / start)]
            found = [start for start in found if disk.is_folder(folder / start)]
        if len(found) > _MAX_FOLDERS:
            raise _UnknownWord
    found = [start + name for start in found for name in _matches(last, folder / start)]
    found = [name for name in found if disk.exists(folder / name)]
    # A file named like an option would be taken for one.
    if len(found) > MAX_WORDS or any(name.startswith("-") for name in found):
        raise _UnknownWord
    return [GlobMatch(name) for name in sorted(found)] or [pattern.translate(_UNQUOTE)]


def _matches(segment: str, folder: Path) -> list[str]:
    if not _GLOB.search(segment):
        return [segment.translate(_UNQUOTE)]
    # What brackets match depends on the shell and the locale, so they are taken to match anything.
    widened = re.sub(r"\[.*\]", "*", segment, flags=re.DOTALL).replace("[", "[[]")
    wanted = re.sub("[\ud800-\ud802]", r"[\g<0>]", widened).translate(_UNQUOTE)
    include_hidden = segment.startswith(".")
    names = [*(entry.name for entry in disk.scan_folder(folder)), ".."]
    return [name for name in names if (include_hidden or not name.startswith(".")) and fnmatchcase(name, wanted)]


def _with_subfolders(starts: list[str], folder: Path) -> list[str]:
    found = list(starts)
    for start in found:
        found += (f"{start}{n}/" for n in _matches("*", folder / start) if disk.is_folder(folder / start / n))
        if len(found) > _MAX_FOLDERS:
            raise _UnknownWord
    return found
