"""Renders Markdown as styled lines. This module imports markdown-it, so import it late."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markdown_it.tree import SyntaxTreeNode as Node
from rich.segment import Segment
from rich.style import Style

from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BOLD, DIM, HEADING, ITALIC, LINK, PLAIN, STRUCK
from tianshu_tui.widgets.code import code_block
from tianshu_tui.widgets.lines import Line, Span, WrapMarker, indent, split_lines, width_of, wrap
from tianshu_tui.widgets.markdown_parser import parse_markdown

MIN_NESTED_WIDTH = 12
MIN_COLUMN_WIDTH = 8

_EMPHASIS = {"strong": BOLD, "em": ITALIC, "s": STRUCK}


def render_markdown(source: str, width: int) -> list[Line]:
    return _blocks(parse_markdown(source), width)


def render_table_part(source: str, samples: int, with_head: bool, width: int) -> list[Line]:
    """Renders some rows of a long table. The first `samples` rows after the head only set the column widths."""
    table = parse_markdown(source)[0]
    if table.type == "table":
        return _table(table, width, samples, with_head)
    lines = source.split("\n")
    return wrap([("\n".join(lines[: 2 * with_head] + lines[2 + samples :]), PLAIN)], width)


def _blocks(nodes: Sequence[Node], width: int, *, tight: bool = False) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        if lines and not tight:
            lines.append([])
        lines += _block(node, width)
    return lines


def _block(node: Node, width: int) -> list[Line]:
    match node.type:
        case "heading":
            return wrap(_inline(node, HEADING if node.tag in ("h1", "h2") else BOLD), width)
        case "bullet_list" | "ordered_list":
            return _blocks(node.children, width, tight=True)
        case "list_item":
            marker = f"{node.info}{node.markup} " if node.info else f"{glyphs().bullet} "
            return _nested(node, width, (marker, ACCENT), None)
        case "blockquote":
            bar = (f"{glyphs().quote} ", DIM)
            return _nested(node, width, bar, bar)
        case "fence" | "code_block":
            return code_block(node.content.removesuffix("\n"), node.info.strip().partition(" ")[0], width)
        case "table":
            return _table(node, width)
        case "hr":
            return [[Segment(glyphs().rule * width, DIM)]]
        case _:
            return wrap(_inline(node, PLAIN), width)


def _nested(node: Node, width: int, first: Span, rest: Span | None) -> list[Line]:
    tight = any(child.type == "paragraph" and child.hidden for child in node.children)
    if width - len(first[0]) < MIN_NESTED_WIDTH:
        return wrap([first], width) + _blocks(node.children, width, tight=tight)
    return indent(_blocks(node.children, width - len(first[0]), tight=tight) or [[]], first, rest, margin=bool(rest))


def _inline(parent: Node, style: Style) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "text" | "text_special":
                yield node.content, style
            case "code_inline":
                yield node.content, style + ACCENT
            case "softbreak" | "hardbreak":
                yield "\n", style
            case "link" | "image":
                yield from _inline(node, style + LINK)
                if node.markup != "autolink":
                    yield f" ({node.attrs.get('href') or node.attrs.get('src', '')})", DIM
            case kind:
                yield from _inline(node, style + _EMPHASIS.get(kind, PLAIN))


def _table(table: Node, width: int, samples: int = 0, with_head: bool = True) -> list[Line]:
    rows = [row.children for section in table.children for row in section.children]
    cells = [[list(_inline(cell, PLAIN if number else BOLD)) for cell in row] for number, row in enumerate(rows)]
    measured = zip(*cells[: samples + 1 if samples else None], strict=True)
    wanted = [max(2, *(width_of(split_lines(cell)[0]) for cell in column)) for column in measured]
    del cells[1 : samples + 1]
    widths = _column_widths(wanted, width - 3 * (len(wanted) - 1))
    if any(given < min(asked, MIN_COLUMN_WIDTH) for given, asked in zip(widths, wanted, strict=True)):
        return _records(cells, width)[with_head:]
    alignments = [str(cell.attrs.get("style", "")) for cell in rows[0]]
    head, *body = (_table_row(row, widths, alignments) for row in cells)
    rule = glyphs().rule
    divider = [Segment(f"{rule}{glyphs().crossing}{rule}".join(rule * size for size in widths), DIM)]
    return [*([*head, divider] if with_head else []), *(line for row in body for line in row)]


def _column_widths(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get what they want, and the wide ones share the rest."""
    widths = list(wanted)
    for served, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[column] = min(wanted[column], room // (len(wanted) - served))
        room -= widths[column]
    return widths


def _table_row(cells: list[list[Span]], widths: list[int], alignments: list[str]) -> Iterator[Line]:
    for parts in zip_longest(*map(wrap, cells, widths)):
        line: Line = []
        for part, size, alignment in zip(parts, widths, alignments, strict=True):
            spare = size - width_of(part or [])
            left = {"text-align:right": spare, "text-align:center": spare // 2}.get(alignment, 0)
            line += [Segment(f" {glyphs().bar} ", DIM), Segment(" " * left, PLAIN)]
            line += [segment for segment in part or [] if not isinstance(segment, WrapMarker)]
            line.append(Segment(" " * (spare - left), PLAIN))
        yield line[1:]


def _records(cells: list[list[list[Span]]], width: int) -> list[Line]:
    """Renders a table that is too wide for the window as one `heading: value` line for each cell."""
    head, *body = cells
    lines: list[Line] = []
    for row in body or [[[] for _ in head]]:
        lines.append([])
        for name, value in zip(head, row, strict=True):
            lines += wrap([*name, (": ", DIM), *value], width)
    return lines
