"""Splits a file at its definitions. One pattern serves every language, because a missed split costs little."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from stat import S_ISREG

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.files.text import read_text

MAX_FILE_BYTES = 512 * 1024
MIN_LINES = 6
MAX_LINES = 80
_MINIFIED_LINE = 400  # A file whose average line is longer counts as minified.
_GENERATED = re.compile(r"([.-]min\.(js|css)|\.(map|lock|svg)|-lock\.(json|yaml)|^go\.sum)$")
_DEFINITION = re.compile(
    r"""
    \s{0,8}((export|default|pub(\(\w+\))?|public|private|protected|static|abstract|final|async|unsafe)\s+)*
      (def|class|function|func|fn|fun|impl|trait|struct|enum|interface|type|module|object|sub)[\s<*]
    | \s{0,8}(public|private|protected)\s[^=;]*\(              # A method in Java or C#.
    | (export\s+)?(const|let)\s+\w+[^=]*=.*(=>|function)       # A function in a variable.
    | [A-Za-z_][\w:<>,*&\ ]*\([^;]*[{),]\s*$                   # A function in C or a shell.
    | \s{2,4}(?!(if|for|while|switch|catch)\b)(async\s)?\w+\(.*\).*\{$   # A method in JavaScript.
    """,
    re.VERBOSE,
)
_HEADING = re.compile(r"#{1,4} ")
_PREAMBLE = ("@", "#", "//", "/*", "*")


class Chunk(Value):
    first_line: int
    last_line: int
    heading: str  # The first line of each definition in it.
    text: str


def source_of(path: Path) -> str:
    """Returns "" for a file that is binary, minified, generated, huge or gone."""
    try:
        status = path.stat()
        if _GENERATED.search(path.name) or not S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return ""
        text = read_text(path, status.st_size + 1)  # A read allocates all that it is asked for.
    except OSError:
        return ""
    is_minified = len(text) > _MINIFIED_LINE * (text.count("\n") + 3) and path.suffix not in (".md", ".txt")
    return "" if is_minified else text


def chunks(name: str, text: str) -> Iterator[Chunk]:
    """Every line is in exactly one chunk. A definition keeps the comments and decorators above it."""
    lines = text.removesuffix("\n").split("\n") if text else []
    pattern = _HEADING if name.endswith((".md", ".mdx")) else _DEFINITION
    headings = {0: ""}
    last = 0
    for number, line in enumerate(lines):
        if line and pattern.match(line, 0, 200):
            start = number
            while start > last and lines[start - 1].lstrip().startswith(_PREAMBLE):
                start -= 1
            last = start if start - last >= MIN_LINES else last
            headings[last] = f"{headings.get(last, '')} {line[:200]}"
    for start, end in pairwise([*headings, len(lines)]):
        for first in range(start, end, MAX_LINES):
            stop = min(first + MAX_LINES, end)
            yield Chunk(first + 1, stop, headings[start].strip(), "\n".join(lines[first:stop]))
