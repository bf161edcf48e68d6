"""Where the user writes."""

from collections.abc import Callable

from rich.cells import split_graphemes
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import EditResult, Location

from tianshu_tui.base.text import inert
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, KEY
from tianshu_tui.widgets.keys import keys_of
from tianshu_tui.widgets.painted import Unscrolled, as_shown
from tianshu_tui.widgets.pastes import LABEL, Pastes

PLACEHOLDER = "Ask, or describe a change"
_LEFT_TO_OTHERS = ("copy", "cut", "paste", "select_line", "select_all", "cursor_page_up", "cursor_page_down")


class PromptRow(Unscrolled):
    """Holds the draft, and draws the mark in its margin."""

    def __init__(self, prompt: "PromptBox") -> None:
        super().__init__(prompt)
        self._mark = Strip([Segment(glyphs().user, KEY)])

    def render_lines(self, crop: Region) -> list[Strip]:
        return as_shown([self._mark], crop, self)


class PromptBox(TextArea):
    """Grows with the draft, up to a third of the window."""

    class Sent(Message):
        def __init__(self, text: str, queued: bool) -> None:
            super().__init__()
            self.text, self.queued = text, queued

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.pastes = Pastes()
        self._advice = ""
        # Calls rather than messages, since the keys behind one would overtake a message.
        self.intercept: Callable[[str], bool] = lambda key: False
        self.after_paste: Callable[[str], None] = lambda text: None
        self.after_change: Callable[[], None] = lambda: None

    @property
    def full_text(self) -> str:
        return self.pastes.unfolded(self.text)

    def write(self, text: str) -> None:
        """At the cursor, over any selection."""
        self.replace(self.pastes.folded(_as_draft(text)), *self.selection, maintain_selection_offset=False)

    def rewrite(self, text: str) -> None:
        """Replaces the whole draft, in a way that can be undone."""
        self.history.checkpoint()
        self.replace(self.pastes.refolded(_as_draft(text)), (0, 0), self.document.end, maintain_selection_offset=False)

    def take_back(self, text: str) -> None:
        """It was written before the present draft, so it goes above."""
        self.insert(self.pastes.refolded(_as_draft(text)) + ("\n" if self.text else ""), (0, 0))
        self.move_cursor(self.document.end)

    def advise(self, advice: str) -> None:
        """An empty draft shows it, for as long as the keys come here."""
        self._advice = advice
        self.placeholder = advice if advice and self.has_focus else PLACEHOLDER

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.advise(self._advice)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _LEFT_TO_OTHERS

    def on_mount(self) -> None:
        # Textual's own focusing comes after the keys that were typed during the launch.
        self.screen.set_focus(self, scroll_visible=False)

    async def on_key(self, event: events.Key) -> None:
        if self.intercept(event.key):
            pass
        elif event.key in keys_of("newLine"):
            self.write("\n")
        elif event.is_printable and "alt+" not in event.key:
            return
        # Left to Textual, a bound key acts only after a trip to the app, and the letters behind it overtake it.
        elif bound := self.screen.active_bindings.get(event.key):
            event.stop()
            await self.app.run_action(bound.binding.action, bound.node)
        # Textual would drop an emoji's joiner and the ideographic space, as not printable.
        elif (letter := event.character) and not letter.isascii() and inert(letter) == letter:
            self.write(letter)
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.write(event.text)
        self.after_paste(event.text)

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._fit()
        self.after_change()

    def on_text_area_selection_changed(self, event: TextArea.SelectionChanged) -> None:
        event.stop()
        self.after_change()

    def on_resize(self) -> None:
        self.call_later(self._fit)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for label in LABEL.finditer(line.plain):
            line.stylize(ACCENT, *label.span())
        return line

    def get_cursor_left_location(self) -> Location:
        return self._unit_around(super().get_cursor_left_location())[0]

    def get_cursor_right_location(self) -> Location:
        return self._unit_around(super().get_cursor_right_location())[1]

    def delete(self, start: Location, end: Location, **options: bool) -> EditResult:
        start, end = sorted((start, end))
        return super().delete(self._unit_around(start)[0], self._unit_around(end)[1], **options)

    def _unit_around(self, place: Location) -> tuple[Location, Location]:
        """The ends of the label or the joined character that a place is inside of; else the place itself."""
        row, column = place
        line = self.document.get_line(row)
        spans = [label.span() for label in LABEL.finditer(line)]
        if not line.isascii():
            spans += [(start, end) for start, end, _ in split_graphemes(line)[0]]
        start, end = next(((start, end) for start, end in spans if start < column < end), (column, column))
        return (row, start), (row, end)

    def _fit(self) -> None:
        height = min(self.wrapped_document.height, max(self.screen.size.height // 3, 1))
        if height != self.size.height:
            self.styles.height = height
            self.call_after_refresh(self.scroll_cursor_visible)


def _as_draft(text: str) -> str:
    """Terminals paste line ends as carriage returns."""
    return inert(text.replace("\r\n", "\n").replace("\r", "\n"))
