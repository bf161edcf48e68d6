"""The main screen: the transcript, the running command, any dialog, the prompt and the status bar."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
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
from tianshu_tui.protocol.ops import BrowseRewind, CycleMode, Interrupt, Op, Prompt, Quit
from tianshu_tui.screens.composer import Composer
from tianshu_tui.widgets import lexers
from tianshu_tui.widgets.keys import bound
from tianshu_tui.widgets.painted import Unscrolled, as_shown
from tianshu_tui.widgets.prompt import PromptBox, PromptRow
from tianshu_tui.widgets.status import SPIN_SECONDS, Activity, StatusBar
from tianshu_tui.widgets.transcript import Transcript

if TYPE_CHECKING:
    from tianshu_tui.screens.page import PageScreen
    from tianshu_tui.widgets.cockpit import Cockpit
    from tianshu_tui.widgets.dialog import Dialog
    from tianshu_tui.widgets.terminal import Terminal

FRAME_SECONDS = 1 / 20
GATHER_SECONDS = 0.008  # Events come in bursts, and one frame serves a whole burst.
DOUBLE_ESCAPE_SECONDS = 0.5


class SessionScreen(Screen[None], Unscrolled, inherit_bindings=False):
    AUTO_FOCUS = "PromptBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        bound("interrupt", "interrupt"),
        bound("clearOrQuit", "clear_or_quit"),
        bound("cycleMode", "cycle_mode"),
        bound("pageUp", "page(-1)"),
        bound("pageDown", "page(1)"),
        bound("follow", "follow"),
        bound("terminal", "toggle_keyboard"),
        bound("cockpit", "toggle_cockpit"),
    ]

    def __init__(self, submit: Callable[[Op], None]) -> None:
        super().__init__()
        self._submit = submit
        self.transcript, self.prompt = Transcript(), PromptBox()
        self.dialog: Dialog | None = None
        self._page: PageScreen | None = None
        self._activity, self._status_bar = Activity(), StatusBar()
        self._terminal: Terminal | None = None
        self._cockpit: Cockpit | None = None
        self._composer = Composer(self.prompt, submit, self.show, below_menu=self._activity)
        self._requests: list[ApprovalRequested | QuestionAsked] = []
        self._early_commands: list[str] | None = []  # Those sent before the first session opened.
        self._stale = asyncio.Event()
        self._escaped_at = float("-inf")

    def compose(self) -> ComposeResult:
        # Their final heights, so that the first frame is laid out only once.
        self._activity.styles.height = self._status_bar.styles.height = 2
        yield self.transcript
        yield self._activity
        yield PromptRow(self.prompt)
        yield self._status_bar

    def render_lines(self, crop: Region) -> list[Strip]:
        return as_shown([], crop, self)  # Textual asks in every frame, although the widgets cover it all.

    def on_mount(self) -> None:
        self.run_worker(self._paint_frames())

    def on_screen_resume(self) -> None:
        if self.dialog:
            self.dialog.come_into_sight()

    def on_resize(self) -> None:
        if self._cockpit:
            self._cockpit.follow_window()
        self._stale.set()
        if self.dialog:
            self.call_after_refresh(self.dialog.paint)

    @property
    def terminal(self) -> "Terminal":
        if self._terminal is None:
            from tianshu_tui.widgets.terminal import Terminal

            self._terminal = Terminal(self._submit, self.prompt, self._activity)
            self.mount(self._terminal, after=self._cockpit or self.transcript)
        return self._terminal

    @property
    def command_has_keys(self) -> bool:
        return self._terminal is not None and self.focused is self._terminal

    @property
    def cockpit(self) -> "Cockpit":
        if self._cockpit is None:
            from tianshu_tui.widgets.cockpit import Cockpit

            self._cockpit = Cockpit(self._submit, self.prompt, self.transcript)
            self.mount(self._cockpit, after=self.transcript)
        return self._cockpit

    def show(self, event: Event) -> None:
        """Takes note of the event; the next frame draws it."""
        if not self.is_running:  # After a crash, the engine outlasts the widgets.
            return
        self.transcript.fold.add(event)
        self._activity.show(event)
        self._composer.show(event)
        self._stale.set()
        if not isinstance(event, SessionGlimpsed):  # It need not wait for the terminal to be mounted.
            self.terminal.show(event)
        match event:
            case PanelChanged():
                self.cockpit.show(event)
            case StatusChanged():
                self._status_bar.show(event)
            case ApprovalRequested() | QuestionAsked():
                self._requests.append(event)
                self._open_dialog()
            case RewindOffered() if not self.is_active:
                pass  # A third Esc asked for it again.
            case DiffOffered() | SessionsOffered() | RewindOffered():
                from tianshu_tui.screens.page import PageScreen

                self._page = PageScreen(event, self._submit)
                self.app.push_screen(self._page)
            case RewindPreviewed() if self._page and self._page.is_current:
                self._page.show(event)
            case RequestWithdrawn(request_id):
                self._close_request(request_id)
            case PromptOpened(keys=rebound) if rebound:
                self.transcript.forget_layout()  # Its hints name keys.
            case TurnEnded() | BecameIdle() | SessionGlimpsed():
                self._paint()  # The last words of a turn or a session do not wait for the clock.
            case SessionOpened():
                self.transcript.follow()
                for command in self._early_commands or ():
                    self.transcript.fold.echo(command)
                self._early_commands = None
                self._paint()

    def on_prompt_box_sent(self, sent: PromptBox.Sent) -> None:
        if sent.text.startswith("/"):
            self.transcript.fold.echo(sent.text)
            if self._early_commands is not None:
                self._early_commands.append(sent.text)
        else:
            self._activity.expect(sent.text, queued=sent.queued)
        self._submit(Prompt(sent.text, sent.queued))
        if self._terminal:
            self._terminal.offer_keyboard()
        self.action_follow()

    def on_dialog_answered(self, answered: "Dialog.Answered") -> None:
        self._submit(answered.op)
        self._close_request(answered.op.request_id)

    def on_dialog_escaped(self) -> None:
        self._escaped_at = monotonic()

    def on_paste(self, event: events.Paste) -> None:
        """A file dropped on a window that is not in front arrives while nothing has the focus."""
        (self.dialog or self.prompt).on_paste(event)

    def on_transcript_scrolled(self) -> None:
        self._stale.set()

    def on_terminal_changed(self) -> None:
        self._stale.set()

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
        if self.prompt.text:
            self.prompt.clear()
        else:
            self._submit(Quit())

    def action_cycle_mode(self) -> None:
        self._submit(CycleMode())

    def action_page(self, count: int) -> None:
        self.transcript.scroll_pages(count)

    def action_follow(self) -> None:
        self.transcript.follow()
        self._stale.set()

    def give_back_keys(self) -> None:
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
        self._activity.asking = self.dialog is not None
        self.prompt.can_focus = self.dialog is None  # Else a click on it would leave the dialog deaf.
        self.give_back_keys()
        self._stale.set()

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
        self._activity.scrolled_up = not self.transcript.follows
        self._activity.paint()

    async def _paint_frames(self) -> None:
        """The clock stops while nothing changes, and slows down when frames are dear, to leave time for keys."""
        while True:
            if not self._stale.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(SPIN_SECONDS if self._activity.spins else None):
                        await self._stale.wait()
                await asyncio.sleep(GATHER_SECONDS)
            began = monotonic()
            self._stale.clear()
            self._paint()
            await asyncio.sleep(min(max(FRAME_SECONDS, (monotonic() - began) * 3), SPIN_SECONDS))
            if lexers.wanted:
                await asyncio.to_thread(lexers.load, *lexers.wanted)
                self.transcript.forget_layout()
                self._stale.set()
