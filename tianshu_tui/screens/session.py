"""The main screen: the transcript, the running command, any dialog, the prompt and the status bar."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from time import monotonic
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip

from tianshu_tui.protocol.drafting import PromptOpened
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import (
    Announced,
    ApprovalRequested,
    BecameIdle,
    DiffOffered,
    Event,
    PanelChanged,
    QuestionAsked,
    RequestWithdrawn,
    RewindOffered,
    RewindPreviewed,
    SessionGlimpsed,
    SessionOpened,
    SessionsOffered,
    StatusChanged,
)
from tianshu_tui.protocol.ops import Answer, BrowseRewind, CycleMode, Interrupt, Op, Prompt, Quit
from tianshu_tui.screens.composer import Composer
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.widgets import lexers
from tianshu_tui.widgets.keys import binding
from tianshu_tui.widgets.line_widget import NonScrolling, crop_rows
from tianshu_tui.widgets.prompt import PromptBox, PromptRow
from tianshu_tui.widgets.status import SPIN_SECONDS, ActivityLine, StatusBar
from tianshu_tui.widgets.transcript import TranscriptView

if TYPE_CHECKING:
    from tianshu_tui.screens.page import PageScreen
    from tianshu_tui.widgets.cockpit import CockpitPane
    from tianshu_tui.widgets.dialog import Dialog
    from tianshu_tui.widgets.question import QuestionDialog
    from tianshu_tui.widgets.terminal import TerminalPane

FRAME_SECONDS = 1 / 20
DEBOUNCE_SECONDS = 0.008  # Events come in bursts, and waiting this long lets one frame show a whole burst.
DOUBLE_ESCAPE_SECONDS = 0.5


class SessionScreen(Screen[None], NonScrolling, inherit_bindings=False):
    AUTO_FOCUS = "PromptBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        binding("interrupt", "interrupt"),
        binding("clearOrQuit", "clear_or_quit"),
        binding("cycleMode", "cycle_mode"),
        binding("pageUp", "page(-1)"),
        binding("pageDown", "page(1)"),
        binding("follow", "follow"),
        binding("terminal", "toggle_keyboard"),
        binding("cockpit", "toggle_cockpit"),
    ]

    def __init__(self, submit: Callable[[Op], None], set_title: Callable[[str], None]) -> None:
        super().__init__()
        self._submit, self._set_title = submit, set_title
        self.transcript, self.prompt = TranscriptView(), PromptBox()
        self.dialog: Dialog | None = None
        self._page: PageScreen | None = None
        self._activity, self._status_bar = ActivityLine(), StatusBar()
        self._terminal: TerminalPane | None = None
        self._cockpit: CockpitPane | None = None
        self._composer = Composer(self.prompt, submit, self.show, below_menu=self._activity)
        self._requests: list[ApprovalRequested | QuestionAsked] = []
        self._early_commands: list[str] | None = []  # These were sent before the first session opened.
        self._needs_paint = asyncio.Event()
        self._escaped_at = float("-inf")
        self._is_stopping = False

    def compose(self) -> ComposeResult:
        # Setting the final heights now means that the first frame is laid out only once.
        self._activity.styles.height = self._status_bar.styles.height = 2
        yield self.transcript
        yield self._activity
        yield PromptRow(self.prompt)
        yield self._status_bar

    def render_lines(self, crop: Region) -> list[Strip]:
        return crop_rows([], crop, self)  # Textual renders the screen in every frame, although widgets cover it.

    def on_mount(self) -> None:
        lexers.on_request = self._needs_paint.set
        self.run_worker(self._paint_frames())

    def on_screen_resume(self) -> None:
        if self.dialog:
            self.dialog.mark_uncovered()

    def on_resize(self) -> None:
        if self._cockpit:
            self._cockpit.fit_to_window()
        self._needs_paint.set()
        if self.dialog:
            self.call_after_refresh(self.dialog.paint)

    @property
    def terminal(self) -> "TerminalPane":
        if self._terminal is None:
            from tianshu_tui.widgets.terminal import TerminalPane

            self._terminal = TerminalPane(self._submit, self.prompt, self._activity)
            self.mount(self._terminal, after=self._cockpit or self.transcript)
        return self._terminal

    @property
    def window_title(self) -> str:
        """The state comes first, because a terminal's tab shows only the start."""
        status, waits = self._status_bar.status, self.dialog or (self._terminal and self._terminal.is_waiting)
        state = "Needs you" if waits else "Working" if self._activity.busy else ""
        name = status.title[:60] or PurePath(status.folder).name if status else ""
        return f" {glyphs().dot} ".join(filter(None, (state, name, "Tianshu")))

    @property
    def unsent_text(self) -> str:
        """The draft, and what was typed for it but is still held back."""
        return self.prompt.full_text + (self._terminal.held_text if self._terminal else "")

    @property
    def command_has_keys(self) -> bool:
        return self._terminal is not None and self.focused is self._terminal

    @property
    def cockpit(self) -> "CockpitPane":
        if self._cockpit is None:
            from tianshu_tui.widgets.cockpit import CockpitPane

            self._cockpit = CockpitPane(self._submit, self.prompt, self.transcript)
            self.mount(self._cockpit, after=self.transcript)
        return self._cockpit

    def show(self, event: Event) -> None:
        """Passes the event to the widgets. The next frame draws it."""
        if not self.is_running:  # After a crash, the engine keeps running while the widgets are removed.
            return
        self.transcript.add(event)
        self._activity.show(event)
        self._composer.show(event)
        self._needs_paint.set()
        if not isinstance(event, SessionGlimpsed):  # The preview is drawn sooner without the terminal widget.
            self.terminal.show(event)
        self._is_stopping &= not isinstance(event, BecameIdle)
        match event:
            case PanelChanged():
                self.cockpit.show(event)
            case StatusChanged():
                before = self._status_bar.status
                self._status_bar.show(event)
                if event.currency != (before.currency if before else "USD"):
                    self.transcript.clear_line_cache()
            case ApprovalRequested() | QuestionAsked(restores=()):
                self._requests.append(event)
                self._open_dialog()
            case RewindOffered() if not self.is_active:
                pass  # A third Esc requested the picker while it was already open.
            case DiffOffered() | SessionsOffered() | RewindOffered() | QuestionAsked():
                from tianshu_tui.screens.page import PageScreen

                self._page = PageScreen(event, self._submit)
                self.app.push_screen(self._page)
            case RewindPreviewed() if self._page and self._page.is_current:
                self._page.show(event)
            case RequestWithdrawn(request_id):
                self._close_request(request_id)
            case PromptOpened(keys=rebound) if rebound:
                self.transcript.clear_line_cache()  # The cached lines may name the old keys.
            case TurnEnded() | BecameIdle() | SessionGlimpsed():
                self._paint()  # The end of a turn or a session is drawn without waiting for the next frame.
            case SessionOpened():
                self._activity.owns_turn = not event.is_task
                self.transcript.scroll_to_end()
                for command in self._early_commands or ():
                    self.transcript.content.echo(command)
                self._early_commands = None
                self._paint()

    def on_prompt_box_sent(self, sent: PromptBox.Sent) -> None:
        if sent.text.startswith("/"):
            self.transcript.content.echo(sent.text)
            if self._early_commands is not None:
                self._early_commands.append(sent.text)
        else:
            self._activity.add_waiting(sent.text, queued=sent.queued)
        self._submit(Prompt(sent.text, sent.queued, is_message=sent.text.startswith(" /")))
        if self._terminal:
            self._terminal.focus_if_waiting()
        self.action_follow()

    def on_dialog_answered(self, answered: "Dialog.Answered") -> None:
        self._submit(answered.op)
        self._close_request(answered.op.request_id)

    def on_question_dialog_editor_wanted(self, wanted: "QuestionDialog.EditorWanted") -> None:
        from tianshu_tui.screens.editor import EditorFailed, edit_text

        async def edit() -> None:
            try:
                document = await edit_text(self.app, wanted.question.question, "plan")
            except EditorFailed as problem:
                self.show(Announced(str(problem), "warning"))
            else:
                self._submit(Answer(wanted.question.request_id, None, document))
                self._close_request(wanted.question.request_id)

        self.run_worker(edit())

    def on_dialog_escaped(self) -> None:
        self._escaped_at = monotonic()

    def on_paste(self, event: events.Paste) -> None:
        """A file dropped on a window that is not in front arrives while nothing has the focus."""
        (self.dialog or self.prompt).on_paste(event)

    def on_transcript_view_scrolled(self) -> None:
        self._needs_paint.set()

    def on_terminal_pane_changed(self) -> None:
        self._needs_paint.set()

    def action_toggle_keyboard(self) -> None:
        self.terminal.toggle_keyboard()

    def action_toggle_cockpit(self) -> None:
        self.cockpit.toggle()

    def action_interrupt(self) -> None:
        before, self._escaped_at = self._escaped_at, monotonic()
        self._submit(Interrupt(everything=(double := self._escaped_at - before <= DOUBLE_ESCAPE_SECONDS)))
        if double:
            self._submit(BrowseRewind())

    def action_clear_or_quit(self) -> None:
        """A second press quits even if the turn has not stopped yet, so that a turn that hangs cannot trap the user."""
        activity, status = self._activity, self._status_bar.status
        if self.prompt.text:
            self.prompt.clear()
        elif (activity.busy or activity.waiting) and activity.owns_turn and not self._is_stopping:
            self._is_stopping = True
            self._submit(Interrupt(everything=True))
        elif activity.owns_turn and status and status.jobs and not self.dialog:
            self._submit(Prompt("/exit"))  # It asks first.
        else:
            self._submit(Quit())

    def action_cycle_mode(self) -> None:
        self._submit(CycleMode())

    def action_page(self, count: int) -> None:
        self.transcript.scroll_lines(count * max(self.transcript.outer_size.height - 2, 1))

    def action_follow(self) -> None:
        self.transcript.scroll_to_end()
        self._needs_paint.set()

    def lay_out_again(self) -> None:
        """Redraws what is cached, after a change of colours."""
        self.transcript.clear_line_cache()
        self._needs_paint.set()
        for widget in (self.dialog, self._page.page if self._page and self._page.is_current else None):
            if widget and widget.is_mounted:
                widget.clear_line_cache()
                widget.paint()

    def restore_focus(self) -> None:
        self.set_focus(self.dialog or self.prompt, scroll_visible=False)

    def _open_dialog(self) -> None:
        from tianshu_tui.widgets.approval import ApprovalDialog
        from tianshu_tui.widgets.question import QuestionDialog

        if self.dialog is None and self._requests:
            match self._requests[0]:
                case ApprovalRequested() as request:
                    self.dialog = ApprovalDialog(request, self.prompt)
                case question:
                    self.dialog = QuestionDialog(question, self.prompt)
            self.mount(self.dialog, before=self._activity)
        self._activity.has_dialog = self.dialog is not None
        self.prompt.can_focus = self.dialog is None  # A click on the prompt would take the focus from the dialog.
        self.restore_focus()
        self._needs_paint.set()

    def _close_request(self, request_id: str) -> None:
        self._requests = [request for request in self._requests if request.request_id != request_id]
        if self.dialog and self.dialog.request_id == request_id:
            closed, self.dialog = self.dialog, None
            self._open_dialog()
            closed.remove()

    def _paint(self) -> None:
        if not self.is_running:  # Textual takes the widgets away before it stops the screen's workers.
            return
        if self._terminal:
            self._terminal.paint()
        self.transcript.paint()
        self._activity.scrolled_up = not self.transcript.is_at_end
        self._activity.paint()
        self._set_title(self.window_title)

    async def _paint_frames(self) -> None:
        """Draws frames while something changes. Slow frames lower the rate, to leave time for key presses."""
        while True:
            if not self._needs_paint.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(SPIN_SECONDS if self._activity.is_spinning else None):
                        await self._needs_paint.wait()
                await asyncio.sleep(DEBOUNCE_SECONDS)
            started = monotonic()
            self._needs_paint.clear()
            self._paint()
            await asyncio.sleep(min(max(FRAME_SECONDS, (monotonic() - started) * 3), SPIN_SECONDS))
            if lexers.requested:
                await asyncio.to_thread(lexers.load, *lexers.requested)
                self.lay_out_again()
