"""Parses a command with tree-sitter, and rejects it wherever the parser and a real shell might disagree."""

import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_LENGTH = 100_000
MAX_DEPTH = 150
MAX_NODES = 20_000
MAX_PIPES = 2_000

_BASH = Language(tree_sitter_bash.language())
_BLANK = re.compile(rb"(?:[ \t\n]|(?<=[ \t])\\\n|\\\n(?=[ \t]))*")
_BLANK_IN_LINE = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n|\\\n(?=[ \t]))*")
_ONE_LINE = {"command", "file_redirect", "herestring_redirect", "redirected_statement", "declaration_command"}
_OTHER_STATEMENTS = {"list", "pipeline", "subshell", "do_group", "variable_assignment", "variable_assignments"}
_FREE_TEXT = {"string", "heredoc_body", "heredoc_redirect", "expansion"}


class UncheckableCommand(Exception):
    """The message completes the sentence "The command …"."""

    def __init__(self, cause: str = "uses syntax that cannot be checked") -> None:
        super().__init__(cause)


def parse(command: str) -> Node:
    if len(command) > MAX_LENGTH:
        raise UncheckableCommand(f"is over {MAX_LENGTH:,} characters long")
    if re.search("[\0\ud800-\udfff]", command):
        raise UncheckableCommand("holds characters that are not text")
    # After a brace the grammar passes each character to C's `isdigit`, which crashes on a very high code point.
    if re.search("\\{[0-9.\u0080-\uffff]*[\U00010000-\U0010ffff]", command):
        raise UncheckableCommand
    # The parser's error recovery takes quadratic time in the length of a pipeline.
    if command.count("|") > MAX_PIPES:
        raise UncheckableCommand("has too many parts")
    source, root = _parse_keeping_dashes(command.encode())
    if root.has_error or source[: root.start_byte].strip(b" \t\n") or source[root.end_byte :].strip(b" \t\n"):
        raise UncheckableCommand
    if root.descendant_count > MAX_NODES:
        raise UncheckableCommand("has too many parts")
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise UncheckableCommand("is nested too deeply")
        if not _agrees_with_shell(node, source):
            raise UncheckableCommand
        pending += ((child, depth + 1) for child in node.children)
    return root


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def is_statement(node: Node) -> bool:
    return node.type.endswith(("_statement", "command")) or node.type in _OTHER_STATEMENTS


def is_literal_heredoc(node: Node) -> bool:
    return any(child.type == "heredoc_start" and re.search(r"""['"\\]""", text_of(child)) for child in node.children)


def _parse_keeping_dashes(source: bytes) -> tuple[bytes, Node]:
    """The grammar drops the dash of `python - <<EOF`, but keeps it once it is escaped."""
    parser = Parser(_BASH)
    root = parser.parse(source).root_node

    def escape(dash: re.Match[bytes]) -> bytes:
        around = root.descendant_for_byte_range(*dash.span())
        return rb"\-" if around and around.type in _ONE_LINE else dash[0]

    escaped = re.sub(rb"(?<= )-(?= +(?:<<|\d+[<>]))", escape, source)
    return escaped, root if escaped == source else parser.parse(escaped).root_node


def _agrees_with_shell(node: Node, source: bytes) -> bool:
    """The grammar skips some characters and joins some lines where a shell does not. This detects those cases."""
    match node.type:
        case "word" | "regex" | "extglob_pattern":
            inside_expansion = node.parent is not None and node.parent.type == "expansion"
            active = r"`|[$<>]\(" if inside_expansion or node.type != "word" else r"""[ \t\n`$'"();&|<>]|\\$"""
            return not re.search(active, re.sub(r"\\[^\n]", "_", text_of(node)))
        case "comment":
            return node.start_byte == 0 or source[node.start_byte - 1] in b" \t\n;"
        case "command_substitution" if text_of(node).lstrip().startswith("`"):
            if re.search(r"[\\`#]", text_of(node).strip()[1:-1]):
                return False
        case "file_redirect" if re.search(rb"(\s\d+|\})\Z", source[max(0, node.start_byte - 12) : node.start_byte]):
            return False
        case "heredoc_redirect":
            return _heredoc_agrees_with_shell(node, source)
        case "``":
            return False
    return node.type in _FREE_TEXT or _gaps_are_blank(node, source)


def _gaps_are_blank(node: Node, source: bytes) -> bool:
    blank = _BLANK_IN_LINE if node.type in _ONE_LINE else _BLANK
    end, previous = node.start_byte, None
    for child in node.children:
        gap = source[end : child.start_byte]
        if not blank.fullmatch(gap) or (gap and node.type in ("concatenation", "simple_expansion")):
            return False
        splits_a_word = previous is not None and previous.is_named and not gap and "redirect" not in child.type
        if splits_a_word and node.type == "command":
            return False
        end, previous = child.end_byte, child
    return previous is None or bool(blank.fullmatch(source[end : node.end_byte]))


def _heredoc_agrees_with_shell(node: Node, source: bytes) -> bool:
    parts = {child.type: child for child in node.children}
    if not {"heredoc_start", "heredoc_end"} <= parts.keys():
        return False
    if not (start := re.fullmatch(r"""(['"]?)\\?([\w.-]+)\1""", text_of(parts["heredoc_start"]))):
        return False
    end = parts["heredoc_end"].end_byte
    first, *lines = source[parts["heredoc_start"].end_byte : end].decode().split("\n")
    lines = [line.lstrip("\t") for line in lines] if "<<-" in parts else lines
    ends_at_delimiter = lines[-1:] == [start[2]] and start[2] not in lines[:-1]
    if first.endswith("\\") or not ends_at_delimiter or source[end : end + 1].strip(b"\n)"):
        return False
    if is_literal_heredoc(node):
        return True
    body = re.sub(r"\\[^\n]", "", "\n".join(lines))
    parsed = sum(text_of(child).count("$(") for child in parts.get("heredoc_body", node).children if child.children)
    return "`" not in body and "\\\n" not in body and body.count("$(") <= parsed
