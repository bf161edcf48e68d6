"""Highlights code with Pygments."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from rich.style import Style

from tianshu_tui.base.text import escape_controls
from tianshu_tui.styles.palette import PLAIN, SYNTAX
from tianshu_tui.widgets.lexers import lexer_if_loaded
from tianshu_tui.widgets.lines import Line, Span, add_bar, split_lines, wrap_line

# Beyond these sizes a lexer would block the screen, so the code is shown without colour.
MAX_HIGHLIGHTED_CODE = 60_000
MAX_HIGHLIGHTED_LINE = 1_000
MAX_OPEN_STRING = 30  # This one counts lines.

Token = tuple[tuple[str, ...], str]  # A Pygments token type, such as ("Literal", "String"), and the text.


def highlight(code: str, language: str) -> list[Line]:
    return split_lines(_spans(_tokenize(code + "\n", language)))[:-1]


def code_block(code: str, language: str, width: int) -> list[Line]:
    return add_bar(row for line in highlight(code, language) for row in wrap_line(line, width - 2, words=False))


def stable_length(code: str, language: str) -> int:
    """Returns the length of the prefix that later text cannot restyle: whole lines, outside strings and comments."""
    whole_lines = code[: code.rfind("\n") + 1]
    if whole_lines.count("\n") > MAX_OPEN_STRING:
        return len(whole_lines)
    tokens = _tokenize(whole_lines, language)
    is_open = tokens and tokens[-1][0][:2] in (("Literal", "String"), ("Comment", "Multiline"))
    return 0 if is_open else len(whole_lines)


def _tokenize(code: str, language: str) -> list[Token]:
    code = escape_controls(code)
    too_long = len(code) > MAX_HIGHLIGHTED_CODE or max(map(len, code.split("\n"))) > MAX_HIGHLIGHTED_LINE
    lexer = lexer_if_loaded(language) if code and not too_long else None
    return _lex(code, lexer) if lexer else [((), code)]


@lru_cache(2)  # `stable_length` lexes the same lines that are drawn right afterwards.
def _lex(code: str, lexer: Any) -> list[Token]:
    tokens: list[Token] = list(lexer.get_tokens(code))
    # Some lexers, such as those for console sessions, drop or rewrite what they do not expect.
    return tokens if "".join(text for _, text in tokens) == code else [((), code)]


def _spans(tokens: list[Token]) -> Iterator[Span]:
    """Joins adjacent tokens of one style, because each span costs an escape sequence in every frame."""
    run, style = "", PLAIN
    for kind, text in tokens:
        if _style(kind) is not style and not text.isspace():
            yield run, style
            run, style = "", _style(kind)
        run += text
    yield run, style


@cache
def _style(kind: tuple[str, ...]) -> Style:
    return SYNTAX.get(".".join(kind)) or (_style(kind[:-1]) if kind else PLAIN)
