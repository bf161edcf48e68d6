"""The base of the full-window pages, which have a heading, a body and a footer of key hints."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.ops import Op
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, CURSOR, DIM, KEY, PLAIN
from tianshu_tui.widgets.field import LineInput
from tianshu_tui.widgets.keys import keys_of
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Line, clip, justify, width_of, wrap

WIDE_COLUMNS = 120


class PageWidget(LineWidget, can_focus=True):
    """A page handles keys itself, because a Textual binding would run only after the keys typed right after it."""

    wheel_lines = 1

    @dataclass
    class Closed(Message):
        op: Op | None

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading
        self._answered = False

    def status_text(self) -> str:
        """Returns the text at the right of the heading."""
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def footer(self, width: int) -> list[Line]:
        raise NotImplementedError

    def process_key(self, key: events.Key) -> None:
        raise NotImplementedError

    def move(self, steps: int) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> None:
        raise NotImplementedError

    def answer(self, op: Op | None) -> None:
        self._answered = True
        self.post_message(self.Closed(op))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self._answered:
            self.process_key(event)
            self.paint()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.paste(one_line(event.text))
        self.paint()

    def scroll_lines(self, count: int) -> None:
        self.move(count)
        self.paint()

    def draw(self, width: int) -> list[Strip]:
        status_text = clip([(self.status_text(), DIM)], width)
        heading = justify(clip([(self._heading, BOLD)], width - width_of(status_text) - 1), status_text, width)
        footer = self.footer(width)
        height = max(self.screen.size.height - 3 - len(footer), 1)
        body = self.body(width, height)[:height]
        blank: list[Line] = [[]] * (height - len(body))
        return [Strip(line) for line in (heading, rule(width), *body, *blank, rule(width), *footer)]


def is_key(key: events.Key, *names: str) -> bool:
    return any(key.key in keys_of(name) for name in names)


def is_cancel_key(key: events.Key) -> bool:
    return is_key(key, "interrupt", "clearOrQuit")


def apply_key(text: str, key: events.Key) -> str:
    """Returns the text after the key is applied at its end."""
    typed = LineInput()
    typed.write(text)
    typed.process_key(key)
    return typed.text


def input_line(label: str, text: str, width: int) -> Line:
    """Draws a label and the end of the typed text."""
    return wrap([(f"{label} ", KEY), (text[-width:], PLAIN), ("\N{NO-BREAK SPACE}", CURSOR)], width)[-1]


def rule(width: int) -> Line:
    return [Segment(glyphs().rule * width, DIM)]


def side_by_side(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    bar = [Segment(f" {glyphs().bar} ", DIM)]
    return [[*justify(one or [], bar, left_width + 3), *(other or [])] for one, other in zip_longest(left, right)]
