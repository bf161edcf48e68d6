"""The base of the approval and question dialogs: a box above the prompt that never takes a key meant for the draft."""

from dataclasses import dataclass
from time import monotonic

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.protocol.ops import Answer, Approve
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BOLD, DIM, PLAIN
from tianshu_tui.widgets.keys import Hints, hint_lines, scroll_amount
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Line, clip, justify, width_of
from tianshu_tui.widgets.prompt import PromptBox

TYPING_PAUSE_SECONDS = 1.0
RESERVED_ROWS = 6
RESERVED_ROWS_COMPACT = 4  # These are one transcript row, the rule above the prompt, and the status bar.
COMPACT_BELOW_ROWS = 16


class Dialog(LineWidget, can_focus=True):
    """A dialog is `armed` once the user pauses typing. Until then it shows no keys, and typing goes into the draft."""

    colour = ACCENT
    arm_delay_seconds = 0.0  # The dialog waits this long to arm even if the draft is empty.

    @dataclass
    class Answered(Message):
        op: Approve | Answer

    class Escaped(Message):
        """Lets this Esc count as the first of a double Esc."""

    def __init__(self, request_id: str, heading: str, prompt: PromptBox) -> None:
        super().__init__()
        self.request_id = request_id
        self._heading, self._prompt = heading, prompt
        typing = bool(prompt.text) or not isinstance(prompt.app.focused, PromptBox | Dialog | None)
        self._arms_at = monotonic() + (TYPING_PAUSE_SECONDS if typing else self.arm_delay_seconds)
        self.armed = not typing and not self.arm_delay_seconds
        self._answered = False
        self._first_line = 0
        self._page = 1

    @property
    def compact(self) -> bool:
        """In a short window, the dialog takes more of the rows and leaves none blank."""
        return self.screen.size.height < COMPACT_BELOW_ROWS

    def body(self, width: int) -> list[Line]:
        """Returns the lines that scroll."""
        raise NotImplementedError

    def controls(self, width: int, height: int) -> list[Line]:
        """Returns the fixed lines between the body and the key hints."""
        return []

    def keys(self) -> Hints:
        raise NotImplementedError

    def process_key(self, key: events.Key) -> bool:
        """Returns whether the key was handled."""
        raise NotImplementedError

    def cancel(self) -> None:
        raise NotImplementedError

    def escape(self) -> None:
        self.post_message(self.Escaped())
        self.cancel()

    def answer(self, op: Approve | Answer) -> None:
        if not self._answered:
            self._answered = True
            self.post_message(self.Answered(op))

    def on_mount(self) -> None:
        self.paint()
        self._arm_when_due()

    def mark_uncovered(self) -> None:
        """Disarms a dialog that was hidden by an editor, the shell or a page, so that stray keys do not answer it."""
        self._disarm()
        self.paint()

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape":
            self.escape()
        elif not (self.armed and not self._answered and self.process_key(event)):
            if lines := scroll_amount(event.key, self._page):
                self._first_line += lines
            elif event.is_printable or event.key in ("enter", "backspace", "ctrl+j", "shift+enter"):
                self._type_into_draft(event)
            else:
                return
        event.stop()
        self.paint()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self.paste(event.text)
        self.paint()

    def paste(self, text: str) -> None:
        self._prompt.write(text)
        self._disarm()

    def scroll_lines(self, count: int) -> None:
        self._first_line += count
        self.paint()

    def draw(self, width: int) -> list[Strip]:
        inner = width - 4
        gap: list[Line] = [] if self.compact else [[]]
        reserved = RESERVED_ROWS_COMPACT if self.compact else RESERVED_ROWS
        room = self.screen.size.height - reserved - self._prompt.size.height
        footer = [*self.controls(inner, max(room - 7, 2)), *gap, *self._key_lines(inner)]
        body = self.body(inner)
        self._page = max(room - 2 - len(footer), 1)
        self._first_line = max(min(self._first_line, len(body) - self._page), 0)
        shown = body[self._first_line : self._first_line + self._page]
        position = f"{self._first_line + 1}-{self._first_line + len(shown)} of {len(body):,} {glyphs().dot} pgup/pgdn"
        box = self._draw_box([*shown, *footer], position if len(shown) < len(body) else "", width)
        return [Strip(line) for line in (*gap, *box)]

    def _draw_box(self, lines: list[Line], position: str, width: int) -> list[Line]:
        rule, bar, colour = glyphs().rule, glyphs().bar, self.colour
        top_left, top_right, bottom_left, bottom_right = glyphs().corners

        def edge(left: Line, right: Line) -> Line:
            return [*left, Segment(rule * (width - width_of(left) - width_of(right)), colour), *right]

        heading = clip([(f"{top_left}{rule} ", colour), (f"{self._heading} ", BOLD)], width - 1)
        label = clip([(f" {position} " if position else "", PLAIN)], width - 3)
        top = edge(heading, [Segment(top_right, colour)])
        bottom = edge([Segment(bottom_left, colour)], [*label, Segment(rule + bottom_right, colour)])
        rows = [justify([Segment(f"{bar} ", colour), *line], [Segment(bar, colour)], width) for line in lines]
        return [top, *rows, bottom]

    def _key_lines(self, width: int) -> list[Line]:
        if not self.armed:
            return [clip([("Your keys go to the draft until you pause." if self._prompt.text else "", DIM)], width)]
        return hint_lines(self.keys(), width)

    def _type_into_draft(self, event: events.Key) -> None:
        if event.key == "backspace":
            self._prompt.action_delete_left()
        elif event.key != "enter":
            self._prompt.write(event.character if event.is_printable and event.character else "\n")
        if self._prompt.text:
            self._disarm()

    def _disarm(self) -> None:
        self._arms_at = monotonic() + TYPING_PAUSE_SECONDS
        if self.armed:
            self.armed = False
            self._arm_when_due()

    def _arm_when_due(self) -> None:
        if (remaining := self._arms_at - monotonic()) > 0:
            self.set_timer(remaining, self._arm_when_due)
        else:
            self.armed = True
            self.paint()
