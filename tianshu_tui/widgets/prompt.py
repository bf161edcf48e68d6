"""Where the user writes."""

from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea

from tianshu_tui.protocol.text import inert
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import KEY
from tianshu_tui.widgets.keys import bound
from tianshu_tui.widgets.painted import Painted


class PromptMark(Painted):
    def draw(self, width: int) -> list[Strip]:
        return [Strip([Segment(glyphs().user, KEY)])]


class PromptBox(TextArea):
    """Grows with the draft, up to a third of the window."""

    BINDINGS: ClassVar[list[BindingType]] = [
        bound("send", "send"),
        bound("newLine", "new_line"),
    ]

    @dataclass
    class Sent(Message):
        text: str

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False, placeholder="Ask, or describe a change")
        self.cursor_blink = False
        self.match_cursor_bracket = False

    def write(self, text: str) -> None:
        """At the cursor, over any selection."""
        self.replace(_as_draft(text), *self.selection, maintain_selection_offset=False)

    def take_back(self, text: str) -> None:
        """It was written before the present draft, so it goes above."""
        self.insert(_as_draft(text) + ("\n" if self.text else ""), (0, 0))
        self.move_cursor(self.document.end)

    def action_send(self) -> None:
        if text := self.text.lstrip("\n").rstrip():
            self.clear()
            self.post_message(self.Sent(text))

    def action_new_line(self) -> None:
        self.write("\n")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """These keys are the screen's."""
        return action not in ("copy", "cursor_page_up", "cursor_page_down")

    async def on_key(self, event: events.Key) -> None:
        # Left to Textual, a bound key acts only after a trip to the app, and the letters behind it overtake it.
        if not event.is_printable and (bound := self.screen.active_bindings.get(event.key)):
            event.stop()
            event.prevent_default()
            await self.app.run_action(bound.binding.action, bound.node)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.write(event.text)

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._fit()

    def on_resize(self) -> None:
        self.call_later(self._fit)

    def _fit(self) -> None:
        height = min(self.wrapped_document.height, max(self.screen.size.height // 3, 1))
        if height != self.size.height:
            self.styles.height = height
            self.call_after_refresh(self.scroll_cursor_visible)


def _as_draft(text: str) -> str:
    """Terminals paste line ends as carriage returns."""
    return inert(text.replace("\r\n", "\n").replace("\r", "\n"))
