"""What fills the window until the user answers: a heading, a body and a line of keys."""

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
from tianshu_tui.widgets.field import Field
from tianshu_tui.widgets.keys import keys_of
from tianshu_tui.widgets.lines import Line, clip, spread, width_of, wrap
from tianshu_tui.widgets.painted import Painted

WIDE_COLUMNS = 120


class Page(Painted, can_focus=True):
    """It reads its keys itself. A binding would act only after the keys typed right behind it."""

    @dataclass
    class Answered(Message):
        op: Op | None

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading
        self._answered = False

    def standing(self) -> str:
        """What is shown opposite the heading."""
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def footer(self, width: int) -> list[Line]:
        raise NotImplementedError

    def press(self, key: events.Key) -> None:
        raise NotImplementedError

    def move(self, steps: int) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> None:
        raise NotImplementedError

    def answer(self, op: Op | None) -> None:
        self._answered = True
        self.post_message(self.Answered(op))

    def on_key(self, event: events.Key) -> None:
        event.stop()
        if not self._answered:
            self.press(event)
            self.paint()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.paste(one_line(event.text))
        self.paint()

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)
        self.paint()

    def on_mouse_scroll_down(self) -> None:
        self.move(1)
        self.paint()

    def draw(self, width: int) -> list[Strip]:
        standing = clip([(self.standing(), DIM)], width)
        heading = spread(clip([(self._heading, BOLD)], width - width_of(standing) - 1), standing, width)
        footer = self.footer(width)
        height = max(self.screen.size.height - 3 - len(footer), 1)
        body = self.body(width, height)[:height]
        blank: list[Line] = [[]] * (height - len(body))
        return [Strip(line) for line in (heading, rule(width), *body, *blank, rule(width), *footer)]


def is_key(key: events.Key, *names: str) -> bool:
    return any(key.key in keys_of(name) for name in names)


def cancels(key: events.Key) -> bool:
    return is_key(key, "interrupt", "clearOrQuit")


def edited(text: str, key: events.Key) -> str:
    """With the cursor at its end."""
    typed = Field()
    typed.write(text)
    typed.press(key)
    return typed.text


def field(label: str, text: str, width: int) -> Line:
    """The end of what has been typed."""
    return wrap([(f"{label} ", KEY), (text[-width:], PLAIN), ("\N{NO-BREAK SPACE}", CURSOR)], width)[-1]


def rule(width: int) -> Line:
    return [Segment(glyphs().rule * width, DIM)]


def side_by_side(left: Sequence[Line], right: Sequence[Line], left_width: int) -> list[Line]:
    bar = [Segment(f" {glyphs().bar} ", DIM)]
    return [[*spread(one or [], bar, left_width + 3), *(other or [])] for one, other in zip_longest(left, right)]
