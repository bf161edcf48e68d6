"""Draws the sections of a cockpit panel: rows, charts, maps and notes."""

from itertools import accumulate, cycle
from math import ceil
from typing import assert_never

from rich.cells import cell_len, set_cell_size
from rich.style import Style

from tianshu_tui.protocol.panels import Chart, Map, Note, Row, Rows, Section, Tail, Tone
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, TONES, WARNING
from tianshu_tui.widgets.lines import Line, Span, clip, code_spans, justify, shorten, width_of, wrap

CHART_ROWS = 3
MAP_ROWS = 4
MAX_LABEL_WIDTH = 18


def section_lines(section: Section, width: int, room: int) -> list[Line]:
    """`room` is how many rows are left to see without scrolling."""
    heading = [_with_figure([(section.title, BOLD)], section.figure, DIM, width)] if section.title else []
    match section:
        case Rows():
            return heading + _rows(section.items, width)
        case Chart():
            return heading + _chart(section, width)
        case Map():
            return heading + _map(section, width)
        case Note():
            return heading + wrap(code_spans(section.text, DIM), width)
        case Tail():
            return heading + [clip([(line[: width * 2], PLAIN)], width) for line in section.items[-max(room - 1, 5) :]]
        case _:
            assert_never(section)


def _with_figure(left: list[Span], figure: str, style: Style, width: int) -> Line:
    right = clip([(figure, style)], width * 3 // 4)
    room = width - width_of(right) - bool(figure)
    return justify(clip(left, room), right, width)


def _rows(rows: tuple[Row, ...], width: int) -> list[Line]:
    """Draws rows with their labels, bars and figures each aligned in a column."""
    label_width = min(max((cell_len(row.label) for row in rows), default=0), MAX_LABEL_WIDTH)
    figure_width = max((cell_len(row.figure) for row in rows if row.bar), default=0)
    bars_have_text = any(row.bar and row.text for row in rows)
    lines: list[Line] = []
    for row in rows:
        label = f"{set_cell_size(shorten(row.label, label_width), label_width)}  " if label_width else ""
        room = width - cell_len(label)
        if row.bar:
            room -= figure_width + 1
            text_width = room * 3 // 5 if bars_have_text else 0
            text = set_cell_size(shorten(row.text, max(text_width - 1, 0)), text_width)
            middle = [(text, BAD if row.tone == "poor" else PLAIN), *_bar(row.bar, room - text_width, row.tone)]
        elif label and not (row.label or row.figure):  # This row is a note on the row above.
            lines += [clip([(label, DIM)], width) + line for line in wrap(code_spans(row.text[:400], DIM), room)]
            continue
        else:
            middle = code_spans(shorten(row.text, room - cell_len(row.figure) - bool(row.figure)), TONES[row.tone])
        lines.append(_with_figure([(label, DIM), *middle], row.figure, PLAIN, width))
    return lines


def _bar(span: tuple[float, float], width: int, tone: Tone) -> list[Span]:
    start = min(int(span[0] * width), width - 1)
    end = min(max(round(span[1] * width), start + (span[1] > 0)), width)
    full, empty = glyphs().gauge
    return [(empty * start, DIM), (full * (end - start), _tone_style(tone)), (empty * (width - end), DIM)]


def _chart(chart: Chart, width: int) -> list[Line]:
    """Draws a bar chart. Zero still gets a mark, or a cache miss would look like no request."""
    levels = glyphs().levels
    steps = len(levels) - 1
    styles = [_tone_style(tone) for tone in chart.tones] or [ACCENT] * len(chart.values)
    columns = list(zip(chart.values, styles, strict=True))[-width:]
    thickness = max(min(width // max(len(columns), 1), 3), 1)
    heights = [(max(round(value * CHART_ROWS * steps), 1), style) for value, style in columns]

    def column(height: int) -> str:
        return (levels[min(max(height, 0), steps)] * max(thickness - 1, 1)).ljust(thickness)

    floors = reversed(range(0, CHART_ROWS * steps, steps))
    return [clip([(column(height - floor), style) for height, style in heights], width) for floor in floors]


def _map(section: Map, width: int) -> list[Line]:
    """Draws the parts of a whole as a grid. Each part has a letter as well as a colour."""
    cells, free = width * MAP_ROWS, (glyphs().free, DIM)
    styles = cycle((ACCENT, GOOD, WARNING, Style(color="magenta"), Style(color="blue"), BAD, PLAIN))
    marks = [(chr(ord("a") + number), next(styles) + Style(reverse=True)) for number in range(len(section.items))]
    grid: list[Span] = []
    for mark, end in zip(marks, accumulate(size for _, size in section.items), strict=True):
        grid += [mark] * max(ceil(end * cells / section.whole) - len(grid), 1)
    grid += [free] * (cells - len(grid))
    lines = [clip(grid[start : start + width], width) for start in range(0, cells, width)]
    rest = ("Free", max(section.whole - sum(size for _, size in section.items), 0))
    for mark, (label, size) in zip([*marks, free], [*section.items, rest], strict=True):
        lines.append(_with_figure([mark, (f" {label}", PLAIN)], f"{size:,} {size / section.whole:4.0%}", PLAIN, width))
    return lines


def _tone_style(tone: Tone) -> Style:
    return ACCENT if tone == "plain" else TONES[tone]
