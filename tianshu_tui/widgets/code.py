"""Highlighted code. Pygments is imported with this module, so import it late."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, String
from rich.style import Style

from tianshu_tui.protocol.text import inert
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import DIM, PLAIN, SYNTAX
from tianshu_tui.widgets.lines import Line, Span, indent, split_lines, wrap_line

# Beyond these a lexer would hold up the screen, so the code is shown plain.
LONGEST_HIGHLIGHTED_CODE = 60_000
LONGEST_HIGHLIGHTED_LINE = 1_000
LONGEST_OPEN_STRING = 30  # In lines.


def highlight(code: str, language: str) -> list[Line]:
    return split_lines(_spans(_tokens(code + "\n", language)))[:-1]


def code_block(code: str, language: str, width: int) -> list[Line]:
    bar = (f"{glyphs().bar} ", DIM)
    rows = [row for line in highlight(code, language) for row in wrap_line(line, width - 2, words=False)]
    return indent(rows, bar, bar)


def settled_length(code: str, language: str) -> int:
    """How much of some growing code looks the same whatever follows: whole lines, outside strings and comments."""
    whole_lines = code[: code.rfind("\n") + 1]
    if whole_lines.count("\n") > LONGEST_OPEN_STRING:
        return len(whole_lines)
    tokens = list(_tokens(whole_lines, language))
    is_open = tokens and (tokens[-1][0] in String or tokens[-1][0] in Comment.Multiline)
    return 0 if is_open else len(whole_lines)


def _tokens(code: str, language: str) -> Iterator[tuple[Any, str]]:
    code = inert(code)
    too_long = len(code) > LONGEST_HIGHLIGHTED_CODE or max(map(len, code.split("\n"))) > LONGEST_HIGHLIGHTED_LINE
    name = language.lower()
    lexer = _lexer(name if name in _languages() and not too_long else "text")
    tokens = list(lexer.get_tokens(code))
    # Some lexers, such as those for console sessions, drop or rewrite what they do not expect.
    return iter(tokens) if "".join(text for _, text in tokens) == code else _lexer("text").get_tokens(code)


def _spans(tokens: Iterator[tuple[Any, str]]) -> Iterator[Span]:
    """Neighbours of one style are joined: each span costs an escape sequence in every frame."""
    run, style = "", PLAIN
    for kind, text in tokens:
        if _style(kind) is not style and not text.isspace():
            yield run, style
            run, style = "", _style(kind)
        run += text
    yield run, style


@cache
def _languages() -> frozenset[str]:
    """Asking Pygments for a name that it lacks makes it search every installed package."""
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(name: str) -> Any:
    return get_lexer_by_name(name, stripnl=False, ensurenl=False)


@cache
def _style(kind: Any) -> Style:
    return SYNTAX.get(".".join(kind)) or (_style(kind.parent) if kind.parent else PLAIN)
