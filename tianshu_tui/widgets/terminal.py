"""The widget that shows a running command's output, and passes keys to the command when it wants input."""

from collections.abc import Callable
from time import monotonic

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip

from tianshu_tui.protocol.entries import USER_COMMAND_TOOL, ToolResult, TurnEnded
from tianshu_tui.protocol.events import Event, TerminalPrinted, TerminalWaiting, ToolStarted
from tianshu_tui.protocol.ops import Op, ResizeTerminal, TypeKeys
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BOLD, DIM, KEY, WARNING
from tianshu_tui.widgets.early_keys import EarlyKeys
from tianshu_tui.widgets.keys import hint, keys_of
from tianshu_tui.widgets.keystrokes import encode_key, encode_paste
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Span, indent
from tianshu_tui.widgets.output_renderer import OutputRenderer
from tianshu_tui.widgets.prompt import PromptBox, Typed
from tianshu_tui.widgets.status import ActivityLine

LINGER_SECONDS = 4.0  # This outlasts the pause between two questions, or after a wrong password.
TYPING_PAUSE_SECONDS = 1.5
RESERVED_ROWS = 6
_COMMAND_TOOLS = ("bash", USER_COMMAND_TOOL)
_APP_KEYS = ("interrupt", "pageUp", "pageDown")  # These stay with the app unless the command is a full-screen program.


class TerminalPane(LineWidget, can_focus=True):
    """The widget grows with the output and hides when the command ends. The command gets keys while it has focus."""

    FOCUS_ON_CLICK = False

    class Changed(Message):
        """Tells the screen to draw another frame."""

    def __init__(self, submit: Callable[[Op], None], prompt: PromptBox, activity: ActivityLine) -> None:
        super().__init__()
        self.display = False
        self._submit, self._prompt, self._activity = submit, prompt, activity
        self._output: OutputRenderer | None = None
        self._sent_size: ResizeTerminal | None = None
        self._waiting = self._secret = self._was_full_screen = False
        self._auto_focused = False  # The widget took the focus by itself, so it also gives it back.
        self._declined = False
        self._mid_line = False
        self._last_active_at = 0.0
        self._early_keys = EarlyKeys(prompt)
        prompt.divert = self._divert

    @property
    def has_keyboard(self) -> bool:
        return self.screen.focused is self

    @property
    def is_waiting(self) -> bool:
        return self._waiting

    @property
    def held_text(self) -> str:
        return self._early_keys.unsent_text

    def show(self, event: Event) -> None:
        match event:
            case ToolStarted(call_id, tool) if tool in _COMMAND_TOOLS:
                self._output_for(call_id)
            case TerminalPrinted(call_id):
                self._output_for(call_id).add(event)
                self._early_keys.command_printed(event.text)
                if self.has_keyboard:
                    self.paint()  # Echoed keys are drawn without waiting for the next frame.
            case TerminalWaiting(call_id, waiting, echo):
                self._output_for(call_id)
                self._set_waiting(waiting, echo)
            case ToolResult(call_id) if self._output and call_id == self._output.call_id:
                self._end_command()
            case TurnEnded() if self._output:
                self._end_command()

    def focus_if_waiting(self) -> None:
        """Gives the focus to a command that is waiting for input, unless the user is busy with something else."""
        focused = self.screen.focused
        free = focused is None or focused is self._prompt or focused.has_class("yields-keyboard")
        if (self._waiting or self._full_screen) and free and not (self._prompt.text or self._declined):
            self._take_focus(automatic=True)

    def toggle_keyboard(self) -> None:
        if self.has_keyboard:
            self._declined = True
            self._release_focus()
        elif self._output:
            self._take_focus(automatic=False)

    def on_click(self) -> None:
        if not self.has_keyboard:
            self.toggle_keyboard()

    def on_focus(self) -> None:
        """Textual restores the focus when the window returns to the front, even if the command has ended since."""
        self._release_focus_when_idle()

    def on_key(self, event: events.Key) -> None:
        output = self._output
        if output and not output.full_screen and any(event.key in keys_of(name) for name in _APP_KEYS):
            return
        event.stop()
        event.prevent_default()
        self._last_active_at = monotonic()
        if not self.has_keyboard:  # The key was queued here before the focus moved.
            self._prompt.post_message(events.Key(event.key, event.character))
        elif event.key in keys_of("terminal") or (output is None and event.key in ("enter", "escape")):
            self.toggle_keyboard()
        elif output:
            self._mid_line = event.key not in ("enter", "ctrl+c", "ctrl+d")
            application_keys = output.emulator is not None and output.emulator.application_keys
            self._send_keys(encode_key(event, application_keys=application_keys))

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        if output := self._output:
            self._last_active_at, self._mid_line = monotonic(), not event.text.endswith(("\r", "\n"))
            bracketed = output.emulator is not None and output.emulator.bracketed_paste
            self._send_keys(encode_paste(event.text, bracketed=bracketed))

    def draw(self, width: int) -> list[Strip]:
        size = self._sync_size()
        output, typing = self._output, self.has_keyboard
        lines = output.lines(size.columns, size.rows, cursor=typing) if output else []
        if self._full_screen != self._was_full_screen:
            self._was_full_screen, self._last_active_at = self._full_screen, monotonic()
            self.focus_if_waiting()
            self._release_focus_when_idle()
            self.post_message(self.Changed())
        self._activity.keyboard_label = self._label()
        self._activity.keyboard_hint = f"{hint('terminal')} to type" if lines else ""
        if typing and not lines:  # A hidden widget would lose the focus.
            return [Strip([Segment("")])]
        bar = (f"  {glyphs().bar} ", KEY if typing else DIM)
        return [Strip(line) for line in indent(lines, bar, bar)]

    @property
    def _full_screen(self) -> bool:
        return self._output is not None and self._output.full_screen

    def _output_for(self, call_id: str) -> OutputRenderer:
        if self._output is None or self._output.call_id != call_id:
            if self.has_keyboard:
                self._end_command()
            self._output = OutputRenderer(call_id, self._send_keys)
        return self._output

    def _divert(self, typed: Typed) -> bool:
        """Keeps out of the draft what was, or may have been, typed at the command's prompt."""
        asks_password = self._waiting and self._secret and not self._declined
        # With the keyboard already here, the key was queued at the prompt before the focus moved.
        if (self.has_keyboard and self._output) or (asks_password and self._early_keys.begins_input(typed)):
            self._pass_on(typed)
            return True
        return bool(self._early_keys or not self._declined) and self._early_keys.hold(typed)

    def _pass_on(self, *keys: Typed) -> None:
        if not self.has_keyboard:
            self._take_focus(automatic=True)
        for typed in keys:
            if isinstance(typed, events.Paste):
                self.on_paste(typed)
            else:
                self.on_key(typed)

    def _send_keys(self, keys: str) -> None:
        if keys:
            self._submit(TypeKeys(keys))

    def _sync_size(self) -> ResizeTerminal:
        window = self.screen.outer_size
        rows = window.height - RESERVED_ROWS if self._full_screen else window.height // 2 - 2
        # The engine never gives a command a terminal smaller than 40 by 5.
        size = ResizeTerminal(max((self._activity.outer_size.width or window.width) - 5, 40), max(rows, 5))
        if size != self._sent_size:
            self._sent_size = size
            self._submit(size)
        return size

    def _label(self) -> list[Span]:
        dot, key = (f" {glyphs().dot} ", DIM), (hint("terminal"), KEY)
        if self.has_keyboard and self._output is None:
            return [("The command ended, so the rest of your hidden input is dropped", WARNING)]
        if self.has_keyboard:
            label = "Your keys go to the command" + (", unseen" if self._secret else "")
            stop = [] if self._full_screen else [dot, (f"{hint('interrupt')} to stop it", DIM)]
            return [(f"{glyphs().pointer} {label}", ACCENT + BOLD), dot, key, (" to leave", DIM), *stop]
        if self._waiting or self._full_screen:
            label = f"{glyphs().warning} The command is waiting for input"
            return [(label, WARNING), dot, key, (" to type", DIM), dot, (f"{hint('interrupt')} to stop it", DIM)]
        return []

    def _set_waiting(self, waiting: bool, echo: bool) -> None:
        self._waiting, self._last_active_at = waiting, monotonic()
        if waiting:
            self._secret = not echo
            if self._early_keys and (self._secret or not self._prompt.text):
                self._pass_on(*self._early_keys.take())
            self._early_keys.release()
            self.focus_if_waiting()
        else:
            self._declined &= self._full_screen
            self._release_focus_when_idle()

    def _take_focus(self, *, automatic: bool) -> None:
        self._auto_focused, self.display = automatic, True
        self.screen.set_focus(self, scroll_visible=False)
        self.post_message(self.Changed())

    def _release_focus(self) -> None:
        self._mid_line = False
        self.screen.set_focus(self._prompt, scroll_visible=False)
        self.post_message(self.Changed())

    def _release_focus_when_idle(self) -> None:
        busy = self._output and (self._waiting or self._full_screen or not self._auto_focused)
        if self.has_keyboard and not busy:
            pause = LINGER_SECONDS if self._output else TYPING_PAUSE_SECONDS
            if (remaining := self._last_active_at + pause - monotonic()) > 0:
                self.set_timer(remaining, self._release_focus_when_idle)
            else:
                self._release_focus()

    def _end_command(self) -> None:
        """Keeps the focus if a password was half typed, so that its rest does not reach the draft and then the log."""
        cut_off = self._secret and self._mid_line
        self._early_keys.release()
        self._output = None
        self._waiting = self._secret = self._declined = False
        if self.has_keyboard and cut_off:
            self._last_active_at = monotonic()
            self._release_focus_when_idle()
        elif self.has_keyboard:
            self._release_focus()
