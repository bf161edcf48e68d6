"""Opens files safely, and reads one page of a file of any size."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from io import StringIO, TextIOWrapper
from itertools import islice
from typing import BinaryIO, TextIO

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import StopCheck
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.known_files import Target, digest_of
from tianshu_tui.workspace.files.text import BOM, decode, with_lf

WHOLE_FILE_BYTES = 2 * 2**20
PAGE_CHARACTERS = 60_000
CUT_LINE_CHARACTERS = 8_000
_BLOCK = 2**18


class FilePage(Value):
    text: str
    first_line: int
    last_line: int
    more: bool  # Whether more lines follow.
    cut: bool  # Whether the text is only the start of one very long line.
    size: int
    total_lines: int | None  # This and the digest are None for a file over `WHOLE_FILE_BYTES`.
    digest: str | None

    @property
    def whole(self) -> bool:
        return self.first_line == 1 and not self.more and not self.cut


@contextmanager
def open_regular_file(target: Target) -> Iterator[BinaryIO]:
    """Only a regular file is opened: a FIFO would block, and opening a device can act on it."""
    target.confirm()
    try:
        mode = target.path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise ToolError(f"{target.label} is a folder. Name a file in it; glob lists them.")
        if not stat.S_ISREG(mode):
            raise ToolError(f"{target.label} is a pipe, socket or device, not a file. Use a command for it.")
        with target.path.open("rb") as file:
            yield file
    except OSError as error:
        raise read_error(target, error) from None


def read_error(target: Target, error: OSError) -> ToolError:
    if not isinstance(error, FileNotFoundError):
        return ToolError(f"Cannot read {target.label}: {error.strerror}. Check the path and its permissions.")
    similar = []
    with suppress(OSError), os.scandir(target.path.parent) as entries:
        similar = get_close_matches(target.path.name, [entry.name for entry in islice(entries, 2_000)], 3, 0.75)
    advice = f"Its folder has {', '.join(similar)}." if similar else "Find it with glob."
    return ToolError(f"{target.label} does not exist. {advice}")


def format_size(size: int) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return pluralize(size, "byte")


def read_page(file: BinaryIO, label: str, first_line: int, limit: int | None, check: StopCheck) -> FilePage:
    data = file.read(WHOLE_FILE_BYTES + 1)
    size = max(len(data), os.fstat(file.fileno()).st_size)
    whole = len(data) <= WHOLE_FILE_BYTES
    text = decode(data, whole=True) if whole else decode(data[:_BLOCK], whole=False)
    if text is None:
        raise ToolError(f"{label} is a binary file of {format_size(size)}: it holds NUL bytes. Use a command.")
    stream: TextIO
    if whole:
        stream = StringIO(text.content, newline="\n")
        total = text.content.count("\n") + (text.content[-1:] not in ("", "\n"))
    else:
        file.seek(len(BOM.encode(text.encoding)) if text.bom else 0)
        stream, total = TextIOWrapper(file, text.encoding, "replace", newline="\n"), None
    with stream:
        rest, skipped = _from_line(stream, first_line, check)
    if not rest and first_line > 1:
        raise ToolError(f"{label} has only {pluralize(skipped, 'line')}. Use a smaller offset.")
    lines = rest[:PAGE_CHARACTERS].split("\n")
    ends_here = len(rest) <= PAGE_CHARACTERS
    taken = ([f"{line}\n" for line in lines[:-1]] + ([lines[-1]] if ends_here and lines[-1] else []))[:limit]
    cut = bool(rest) and not taken
    shown = rest[:CUT_LINE_CHARACTERS] if cut else "".join(taken)
    last_line = first_line + (0 if cut else len(taken) - 1)
    more = len(shown) < len(rest) if total is None else last_line < total
    digest = digest_of(data) if whole else None
    return FilePage(shown if whole else with_lf(shown), first_line, last_line, more, cut, size, total, digest)


def _from_line(stream: TextIO, line: int, check: StopCheck) -> tuple[str, int]:
    """Returns over a page of text from that line on, if the file has that much, and the number of lines skipped."""
    skipped, unfinished = 0, False
    while block := stream.read(_BLOCK):
        check()
        count = block.count("\n")
        if skipped + count >= line - 1:
            return block.split("\n", line - 1 - skipped)[-1] + stream.read(PAGE_CHARACTERS + 1), line - 1
        skipped, unfinished = skipped + count, not block.endswith("\n")
    return "", skipped + unfinished
