"""Quotes the lines that a search cites, so that the session's model need not read them again."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.files.reading import open_regular_file

MAX_RANGE_LINES = 40
MAX_LINES = 200
_LINE_CHARACTERS = 300
_CITATION = re.compile(r"`?([^`:]+):(\d{1,9})(?:\s?[-–]\s?(\d{1,9}))?")


def with_quotes(evidence: Sequence[str], files: Files, may_read: Callable[[Path], bool]) -> list[str]:
    """The lines come from the disk, so they are exact and cost the subagent no output. This blocks."""
    lines, room = [], MAX_LINES
    for citation in evidence:
        lines.append(citation)
        if not (match := _CITATION.match(citation)):
            continue
        first = max(int(match[2]), 1)
        wanted = max(int(match[3] or first) - first + 1, 1)
        with suppress(ToolError, OSError):
            if may_read((target := files.target(match[1])).path):
                count = min(wanted, MAX_RANGE_LINES, room)
                with open_regular_file(target) as file:
                    quoted = [line.decode(errors="replace") for line in islice(file, first - 1, first - 1 + count)]
                lines += [f"  {line.rstrip()[:_LINE_CHARACTERS]}" for line in quoted]
                room -= len(quoted)
                if len(quoted) == count < wanted:
                    lines.append(f"  [read_file has the rest, from line {first + count}]")
    return lines
