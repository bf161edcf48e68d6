"""The barest Textual app that takes a key: one text area, and nothing behind it."""

from textual.app import App, ComposeResult
from textual.widgets import TextArea


class Empty(App[None]):
    ENABLE_COMMAND_PALETTE = False

    def compose(self) -> ComposeResult:
        area = TextArea(placeholder="Empty")
        area.cursor_blink = False
        yield area


if __name__ == "__main__":
    Empty(ansi_color=True).run()
