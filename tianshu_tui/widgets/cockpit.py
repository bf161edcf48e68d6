"""The cockpit's panels. They sit beside the transcript in a wide window, and replace it in a narrow one."""

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from tianshu_tui.protocol.events import PanelChanged
from tianshu_tui.protocol.ops import Op, OpenPanel
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, CURSOR, DIM, KEY, PLAIN
from tianshu_tui.widgets.keys import hint, hint_spans, keys_of, scroll_amount
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Line, clip, justify, width_of, wrap
from tianshu_tui.widgets.panel_sections import section_lines
from tianshu_tui.widgets.prompt import PromptBox

WIDE_COLUMNS = 120
PANE_COLUMNS = (54, 72)  # These are the minimum and the maximum.


class CockpitPane(LineWidget, can_focus=True):
    """While the pane has the focus, arrow keys control it, and typing moves the focus back to the prompt."""

    FOCUS_ON_CLICK = False

    def __init__(self, submit: Callable[[Op], None], prompt: PromptBox, transcript: Widget) -> None:
        super().__init__()
        self.display = False
        self.add_class("yields-keyboard")
        self._submit, self._prompt, self._transcript = submit, prompt, transcript
        self._panel: PanelChanged | None = None
        self._requested = "summary"  # This differs from `_panel` until the engine has answered.
        self._first_line = 0
        self._tabs: dict[tuple[int, int], str] = {}  # This maps a cell's (x, y) to its panel's name.

    def show(self, panel: PanelChanged) -> None:
        before, self._panel = self._panel, panel if panel.name else None
        if self._panel and (before is None or before.name != panel.name):
            self._requested, self._first_line = panel.name, 0
            self._update_placement()
            if self.screen.focused is self._prompt:
                self._focus_on(self)
        elif self._panel is None:
            self._release_focus()
            self._update_placement()
        self.paint()

    def toggle(self) -> None:
        self._submit(OpenPanel("" if self._panel else self._requested))

    def fit_to_window(self) -> None:
        self._update_placement()
        self._close_if_covering()

    def _update_placement(self) -> None:
        columns, styles = self.screen.size.width, self.styles
        self.display = self._panel is not None
        self._transcript.display = self._is_beside or not self.display
        styles.split = "right" if self._is_beside else "none"
        styles.width = min(max(columns * 3 // 8, PANE_COLUMNS[0]), PANE_COLUMNS[1]) if self._is_beside else "100%"
        styles.height = "100%" if self._is_beside else "1fr"

    def on_key(self, event: events.Key) -> None:
        if self.screen.focused is not self:  # The key was queued here before the focus moved.
            self._prompt.post_message(events.Key(event.key, event.character))
        elif event.key in (*keys_of("nextPanel"), *keys_of("previousPanel")):
            self._switch_panel(1 if event.key in keys_of("nextPanel") else -1)
        elif lines := scroll_amount(event.key, max(self.size.height - 4, 1)):
            self.scroll_lines(lines)
        elif event.key in keys_of("interrupt"):
            self._release_focus()
            self._submit(OpenPanel(""))
        elif event.is_printable or event.key in ("enter", "backspace"):
            self._forward_to_prompt(events.Key(event.key, event.character))
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._forward_to_prompt(events.Paste(event.text))

    def on_click(self, event: events.Click) -> None:
        if name := self._tabs.get((event.x, event.y)):
            self._submit(OpenPanel(name))
        if self.screen.focused is self._prompt:
            self._focus_on(self)

    def on_focus(self) -> None:
        self.paint()

    def on_blur(self) -> None:
        self._close_if_covering()
        self.paint()

    def scroll_lines(self, count: int) -> None:
        self._first_line = max(self._first_line + count, 0)
        self.paint()

    def resize_to(self, height: int) -> None:
        self.refresh()

    def draw(self, width: int) -> list[Strip]:
        if self._panel is None:
            return []
        inner = max(width - 3, 10)
        tabs = self._tab_lines(self._panel, inner)
        room = max(self.size.height - len(tabs) - 1, 1)
        body: list[Line] = []
        for section in self._panel.items:
            body.append([])
            body += section_lines(section, inner, room - len(body))
            if len(body) > self._first_line + room:
                break
        self._first_line = max(min(self._first_line, len(body) - room), 0)
        shown = body[self._first_line : self._first_line + room]
        lines = [*tabs, *shown, *[[]] * (room - len(shown)), self._footer(len(body) > self._first_line + room, inner)]
        edge = Segment(f"{glyphs().bar} " if self._is_beside else "  ", DIM)
        return [Strip([edge, *line]) for line in lines]

    @property
    def _is_beside(self) -> bool:
        return self.screen.size.width >= WIDE_COLUMNS

    def _tab_lines(self, panel: PanelChanged, width: int) -> list[Line]:
        chosen = CURSOR + (KEY if self.screen.focused is self else BOLD)
        gap = "  " if sum(len(name) + 2 for name in panel.names) <= width + 2 else " "
        spans = [span for name in panel.names for span in ((name, chosen if name == panel.name else DIM), (gap, PLAIN))]
        lines = wrap(spans[:-1], width)
        self._tabs = {
            (2 + width_of(line[:index]) + x, y): segment.text
            for y, line in enumerate(lines)
            for index, segment in enumerate(line)
            for x in range(len(segment.text.strip()))
        }
        return lines

    def _footer(self, more: bool, width: int) -> Line:
        keys = [(hint("cockpit"), "close")]
        if self.screen.focused is self:
            keys = [(f"{hint('previousPanel')}/{hint('nextPanel')}", "panel"), (hint("interrupt"), "close")]
        below = [Segment(f"{glyphs().below} more" if more else "", DIM)]
        return justify(clip(hint_spans(keys), width - 7), below, width)

    def _switch_panel(self, step: int) -> None:
        if panel := self._panel:
            self._requested = panel.names[(panel.names.index(self._requested) + step) % len(panel.names)]
            self._submit(OpenPanel(self._requested))

    def _forward_to_prompt(self, event: events.Key | events.Paste) -> None:
        self._release_focus()
        self._prompt.post_message(event)

    def _close_if_covering(self) -> None:
        """Closes a pane that hides the transcript once the focus leaves, since the user then needs the transcript."""
        if self._panel and not self._is_beside and self.screen.focused not in (None, self):
            self._submit(OpenPanel(""))

    def _release_focus(self) -> None:
        if self.screen.focused is self:
            self._focus_on(self._prompt)

    def _focus_on(self, widget: Widget) -> None:
        self.screen.set_focus(widget, scroll_visible=False)
