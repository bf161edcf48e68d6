"""The screen for a request that needs the whole window."""

from textual.app import ComposeResult
from textual.screen import Screen

from tianshu_tui.protocol.events import DiffOffered, SessionsOffered
from tianshu_tui.protocol.ops import Response
from tianshu_tui.widgets.diff_review import DiffReview
from tianshu_tui.widgets.page import Page
from tianshu_tui.widgets.session_picker import SessionPicker


class PageScreen(Screen[Response], inherit_bindings=False):
    AUTO_FOCUS = "Page"

    def __init__(self, request: DiffOffered | SessionsOffered) -> None:
        super().__init__()
        self._page = DiffReview(request) if isinstance(request, DiffOffered) else SessionPicker(request)

    def compose(self) -> ComposeResult:
        yield self._page

    def on_resize(self) -> None:
        self._page.paint()

    def on_page_answered(self, answered: Page.Answered) -> None:
        self.dismiss(answered.op)
