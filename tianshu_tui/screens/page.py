"""The screen that holds a full-window page: the diff review, or a picker of sessions, prompts or files."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.screen import Screen

from tianshu_tui.protocol.events import DiffOffered, QuestionAsked, RewindOffered, RewindPreviewed, SessionsOffered
from tianshu_tui.protocol.ops import Op
from tianshu_tui.widgets.diff_review import DiffReview
from tianshu_tui.widgets.page import PageWidget
from tianshu_tui.widgets.restore_picker import RestorePicker
from tianshu_tui.widgets.rewind_picker import RewindPicker
from tianshu_tui.widgets.session_picker import SessionPicker


class PageScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "PageWidget"

    def __init__(
        self, request: DiffOffered | SessionsOffered | RewindOffered | QuestionAsked, submit: Callable[[Op], None]
    ) -> None:
        super().__init__()
        self._submit = submit
        match request:
            case DiffOffered():
                self.page: PageWidget = DiffReview(request)
            case SessionsOffered():
                self.page = SessionPicker(request)
            case RewindOffered():
                self.page = RewindPicker(request)
            case QuestionAsked():
                self.page = RestorePicker(request)

    def show(self, preview: RewindPreviewed) -> None:
        if isinstance(self.page, RewindPicker):
            self.page.show(preview)

    def compose(self) -> ComposeResult:
        yield self.page

    def on_resize(self) -> None:
        self.page.paint()

    def on_page_widget_closed(self, closed: PageWidget.Closed) -> None:
        if closed.op:
            self._submit(closed.op)
        self.dismiss()

    def on_rewind_picker_moved(self, moved: RewindPicker.Moved) -> None:
        self._submit(moved.op)
