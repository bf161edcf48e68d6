"""Parses Markdown as models write it: stars, underscores and pipes that belong to code stay as they are."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node

from tianshu_tui.base.text import escape_controls

_NOT_EMPHASIS = re.compile(
    r"""
      __\w+__ | _+\w+_+(?=\.\w)                      # A name, such as __init__.
    | (?<=[A-Za-z0-9)\]]) \*+ (?=[A-Za-z0-9(])       # Arithmetic, such as 2*3 or x**2.
    | (?<=[/_.-]) \*+ (?=[/._-][\w*{])               # The middle of a glob, such as src/**/a.
    | (?<=/) \* (?=\w*[./]\w|[\s,]|$)                # A star after a folder.
    | \* (?=[._][\w{*])                              # The start of a glob, such as *.py.
    | (?<![\w`]) \*\* (?=/(?:\*|\S*/\*|[^\s*]*(?:\s|$)))  # The start of a deep one, such as **/dist.
    """,
    re.VERBOSE | re.ASCII,
)
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)")
_PIPE = re.compile(r"(?<!\\)\|")


def _literal_marks(state: StateInline, silent: bool) -> bool:
    if not (marks := _NOT_EMPHASIS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += marks[0]
    state.pos = marks.end()
    return True


# A paragraph is parsed alone, so a link's definition could not reach its uses: it is shown as written.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
_PARSER.inline.ruler.before("emphasis", "literal_marks", _literal_marks)


def parse_markdown(source: str) -> list[Node]:
    source = escape_controls(source)
    tokens, lines = _PARSER.parse(source), source.split("\n")
    for start, end in (token.map for token in tokens if token.type == "table_open" and token.map):
        columns = len(re.findall("-+", lines[start + 1].lstrip("> ")))
        lines[start + 2 : end] = [_keep_all_cells(row, columns) for row in lines[start + 2 : end]]
    mended = "\n".join(lines)
    return Node(tokens if mended == source else _PARSER.parse(mended)).children


def _keep_all_cells(row: str, columns: int) -> str:
    """A table drops the cells that its head lacks. So pipes in code are escaped, and then any others too many."""
    row = _CODE_SPAN.sub(lambda span: _PIPE.sub(r"\\|", span[0]), row)
    inner = [pipe.start() for pipe in _PIPE.finditer(row, len(row) - len(row.lstrip("> ")) + 1, len(row.rstrip()) - 1)]
    for at in reversed(inner[columns - 1 :]):
        row = f"{row[:at]}\\{row[at:]}"
    return row
