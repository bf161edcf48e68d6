"""The list of files on the page for reviewing a diff."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BAD, DIM, GOOD, KEY, PLAIN
from tianshu_tui.widgets.lines import Line, clip, justify, shorten, width_of


class ListedFile(NamedTuple):
    name: str
    hunks: range
    added: int
    removed: int
    is_generated: bool


def list_files(hunks: Sequence[Hunk]) -> list[ListedFile]:
    files: list[ListedFile] = []
    for name, group in groupby(hunks, lambda hunk: hunk.file):
        own, start = list(group), files[-1].hunks.stop if files else 0
        added, removed = (sum(hunk.text.count(f"\n{sign}") for hunk in own) for sign in "+-")
        files.append(ListedFile(name, range(start, start + len(own)), added, removed, own[0].is_generated))
    return files


def file_list(files: Sequence[ListedFile], current: ListedFile, width: int, height: int) -> list[Line]:
    """Draws as many files as fit, around the current one."""
    first = max(min(files.index(current) - height // 2, len(files) - height), 0)
    return [_file_line(file, file is current, width) for file in files[first : first + height]]


def _file_line(file: ListedFile, is_current: bool, width: int) -> Line:
    counts = ((f" +{file.added:,}", file.added, GOOD), (f" -{file.removed:,}", file.removed, BAD))
    right = clip([(text, DIM if file.is_generated else style) for text, count, style in counts if count], width)
    name = shorten(file.name, width - width_of(right) - 2), KEY if is_current else DIM if file.is_generated else PLAIN
    return justify(clip([(f"{glyphs().pointer if is_current else ' '} ", KEY), name], width), right, width)
