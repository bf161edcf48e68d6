"""The symbols that mark each kind of line, in Unicode and ASCII, so that colour is never the only signal."""

import os
import sys

from tianshu_tui.base.values import Value


class Glyphs(Value):
    user: str
    waiting: str
    answer: str
    thinking: str
    running: str
    ok: str
    failed: str
    refused: str
    interrupted: str
    info: str
    warning: str
    error: str
    todos: str
    pending: str
    doing: str
    done: str
    bullet: str
    quote: str
    bar: str
    rule: str
    crossing: str
    corners: tuple[str, str, str, str]  # Top left, top right, bottom left, bottom right.
    dot: str
    ellipsis: str
    pointer: str
    unfolded: str
    edges: tuple[str, str]  # The half rows above and below a tinted band.
    selected: str
    below: str
    arrows: str
    star: str
    spinner: str
    levels: str  # From an empty cell of a chart to a full one.
    gauge: tuple[str, str]  # Full and empty.
    free: str


_UNICODE = Glyphs(
    user="❯", waiting="»", answer="●", thinking="∴",
    running="◌", ok="✓", failed="✗", refused="⊘", interrupted="■",
    info="◇", warning="▲", error="◆",
    todos="≡", pending="○", doing="◐", done="✓",
    bullet="•", quote="▎", bar="│", rule="─", crossing="┼", corners=("╭", "╮", "╰", "╯"), selected="▌",
    dot="·", ellipsis="…", pointer="▸", below="↓", arrows="↑↓", star="✦", spinner="⠋⠙⠸⠴⠦⠇",
    levels=" ▁▂▃▄▅▆▇█", gauge=("━", "┈"), free="·", unfolded="▾", edges=("▄", "▀"),
)  # fmt: skip
_ASCII = Glyphs(
    user=">", waiting="&", answer="*", thinking="~",
    running="o", ok="+", failed="x", refused="/", interrupted="#",
    info="i", warning="!", error="E",
    todos="=", pending="[ ]", doing="[>]", done="[x]",
    bullet="-", quote=">", bar="|", rule="-", crossing="+", corners=("+", "+", "+", "+"), selected="]",
    dot="|", ellipsis="...", pointer=">", below="v", arrows="up/down", star="*", spinner="|/-\\",
    levels=" .:#", gauge=("=", "."), free=".", unfolded="v", edges=("", ""),
)  # fmt: skip


def glyphs() -> Glyphs:
    can_encode = sys.__stderr__ is None or sys.__stderr__.encoding.lower().startswith("utf")
    return _UNICODE if can_encode and os.environ.get("TIANSHU_ASCII", "") in ("", "0") else _ASCII
