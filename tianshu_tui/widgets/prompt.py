"""The text area in which the user writes a prompt. Its unsent text is called the draft."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import split_graphemes
from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import EditResult, Location, Selection

from tianshu_tui.base.text import escape_controls
from tianshu_tui.presentation.prompt_syntax import is_slash_command
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, KEY
from tianshu_tui.widgets.keys import keys_of
from tianshu_tui.widgets.line_widget import NonScrolling, crop_rows
from tianshu_tui.widgets.pastes import LABEL, Pastes

Typed = events.Key | events.Paste

PLACEHOLDER = "Ask, or describe a change"
_DISABLED_ACTIONS = ("copy", "cut", "paste", "select_line", "select_all", "cursor_page_up", "cursor_page_down")


class PromptRow(NonScrolling):
    """Holds the prompt box, and draws the prompt symbol to its left."""

    def __init__(self, prompt: "PromptBox") -> None:
        super().__init__(prompt)
        self._mark = Strip([Segment(glyphs().user, KEY)])

    def render_lines(self, crop: Region) -> list[Strip]:
        return crop_rows([self._mark], crop, self)


class PromptBox(TextArea):
    """Grows with the draft, up to a third of the window."""

    @dataclass
    class Sent(Message):
        text: str
        queued: bool

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False, placeholder=PLACEHOLDER)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.pastes = Pastes()
        self._hint = ""
        self._returned: tuple[str, Selection] | None = None  # The draft, while it is only what was handed back.
        # These are callbacks and not messages, because later key presses would be handled before a message.
        self.divert: Callable[[Typed], bool] = lambda typed: False  # True if a running command may want it.
        self.intercept: Callable[[str], bool] = lambda key: False
        self.after_paste: Callable[[str], None] = lambda text: None
        self.after_change: Callable[[], None] = lambda: None
        self.set_aside: Callable[[str], None] = lambda text: None

    @property
    def full_text(self) -> str:
        return self.pastes.expand(self.text)

    def write(self, text: str) -> None:
        """Inserts the text at the cursor, replacing any selection."""
        self._make_way_for(text)
        self.replace(self.pastes.collapse(_clean(text)), *self.selection, maintain_selection_offset=False)

    def rewrite(self, text: str) -> None:
        """Replaces the whole draft, in a way that can be undone."""
        self.history.checkpoint()
        draft = self.pastes.collapse_again(_clean(text))
        self.replace(draft, (0, 0), self.document.end, maintain_selection_offset=False)

    def prepend_draft(self, text: str) -> None:
        """Puts a returned prompt above the current draft, since it was written earlier."""
        has_own_text = bool(self.text) and self._returned != (self.text, self.selection)
        self.insert(self.pastes.collapse_again(_clean(text)) + ("\n" if self.text else ""), (0, 0))
        self.move_cursor(self.document.end)
        self._returned = None if has_own_text else (self.text, self.selection)

    def _make_way_for(self, typed: str) -> None:
        """A returned prompt often comes with a notice that names a command, so a command replaces it if untouched."""
        if self._returned != (self.text, self.selection):
            self._returned = None
        elif is_slash_command(typed):
            self._returned = None
            self.set_aside(self.full_text)
            self.rewrite("")

    def set_hint(self, hint: str) -> None:
        """Sets the placeholder that is shown while the prompt has the focus."""
        self._hint = hint
        self.placeholder = hint if hint and self.has_focus else PLACEHOLDER

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.set_hint(self._hint)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _DISABLED_ACTIONS

    def on_mount(self) -> None:
        # Textual's auto-focus would come too late for keys that were typed during start-up.
        self.screen.set_focus(self, scroll_visible=False)

    async def on_key(self, event: events.Key) -> None:
        if _is_text(event) and self.divert(event):
            event.stop()
            event.prevent_default()
        else:
            await self._handle_key(event)

    async def replay(self, held: list[Typed]) -> None:
        for typed in held:
            if isinstance(typed, events.Paste):
                self._paste(typed.text)
            elif typed.is_printable:
                self.write(typed.character or "")
            else:
                await self._handle_key(typed)

    async def _handle_key(self, event: events.Key) -> None:
        self._make_way_for((event.character or "") if _is_text(event) else "")
        if self.intercept(event.key):
            pass
        elif event.key in keys_of("newLine"):
            self.write("\n")
        elif event.is_printable and "alt+" not in event.key:
            return
        # Textual would run the binding later, through the app's queue, after letters that were typed after it.
        elif active := self.screen.active_bindings.get(event.key):
            event.stop()
            await self.app.run_action(active.binding.action, active.node)
        # Textual would drop an emoji's joiner and the ideographic space, as not printable.
        elif (letter := event.character) and not letter.isascii() and escape_controls(letter) == letter:
            self.write(letter)
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        if not self.divert(event):
            self._paste(event.text)

    def _paste(self, text: str) -> None:
        self.write(text)
        self.after_paste(text)

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._fit_height()
        self.after_change()

    def on_text_area_selection_changed(self, event: TextArea.SelectionChanged) -> None:
        event.stop()
        self.after_change()

    def on_resize(self) -> None:
        self.call_later(self._fit_height)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for label in LABEL.finditer(line.plain):
            line.stylize(ACCENT, *label.span())
        return line

    def get_cursor_left_location(self) -> Location:
        return self._atom_bounds(super().get_cursor_left_location())[0]

    def get_cursor_right_location(self) -> Location:
        return self._atom_bounds(super().get_cursor_right_location())[1]

    def delete(self, start: Location, end: Location, **options: bool) -> EditResult:
        start, end = sorted((start, end))
        return super().delete(self._atom_bounds(start)[0], self._atom_bounds(end)[1], **options)

    def _atom_bounds(self, location: Location) -> tuple[Location, Location]:
        """Returns the ends of the label or grapheme that the location is inside, or else the location twice."""
        row, column = location
        line = self.document.get_line(row)
        spans = [label.span() for label in LABEL.finditer(line)]
        if not line.isascii():
            spans += [(start, end) for start, end, _ in split_graphemes(line)[0]]
        start, end = next(((start, end) for start, end in spans if start < column < end), (column, column))
        return (row, start), (row, end)

    def _fit_height(self) -> None:
        height = min(self.wrapped_document.height, max(self.screen.size.height // 3, 1))
        if height != self.size.height:
            self.styles.height = height
            self.call_after_refresh(self.scroll_cursor_visible)


def _is_text(event: events.Key) -> bool:
    return event.key in ("enter", "backspace") or (event.is_printable and "alt+" not in event.key)


def _clean(text: str) -> str:
    """Normalizes line ends, which terminals paste as carriage returns, and disarms control characters."""
    return escape_controls(text.replace("\r\n", "\n").replace("\r", "\n"))
