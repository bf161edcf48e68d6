"""The activity line above the prompt, and the status bar below it."""

from math import ceil
from pathlib import PurePath
from time import monotonic

from rich.segment import Segment
from textual.strip import Strip

from tianshu_tui.base.text import percent, pluralize
from tianshu_tui.presentation.calls import COMMAND_TOOLS
from tianshu_tui.presentation.status_text import abbreviate_home, duration, hit_rate_tone
from tianshu_tui.protocol.entries import USER_COMMAND_TOOL, Reply, TodoList, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.events import (
    BecameBusy,
    BecameIdle,
    Event,
    FileStreamed,
    PromptReturned,
    RetryScheduled,
    StatusChanged,
    TextStreamed,
    ThinkingStreamed,
    ToolStarted,
)
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, TONES, WARNING
from tianshu_tui.widgets.keys import hint
from tianshu_tui.widgets.line_widget import LineWidget
from tianshu_tui.widgets.lines import Line, Span, clip, justify, shorten, split_lines, width_of, wrap

SPIN_SECONDS = 0.2
WAITING_SHOWN = 3
MIN_LABEL_WIDTH = 20
MAX_TITLE_WIDTH = 56
_MODE_STYLES = {Mode.PLAN: ACCENT, Mode.DEFAULT: PLAIN, Mode.ACCEPT_EDITS: GOOD, Mode.BYPASS: BAD + BOLD}


class ActivityLine(LineWidget):
    """Shows the prompts that are waiting to be sent, and a rule that says what the agent is doing."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[str] = []
        self._queued: set[str] = set()
        self.has_dialog = False
        self.owns_turn = True  # A task's turn runs on a worker, and goes on when the app is closed.
        self.scrolled_up = False
        self.keyboard_label: list[Span] = []  # This says where keys go while a command has or wants them.
        self.keyboard_hint = ""
        self.busy = False
        self._commands: set[str] = set()  # The ids of the running commands.
        self._todo = ""
        self._action = ""
        self._busy_since = 0.0
        self._retry: RetryScheduled | None = None
        self._retry_at = 0.0

    @property
    def is_spinning(self) -> bool:
        return self.busy and not self.has_dialog and not self.keyboard_label

    def add_waiting(self, text: str, *, queued: bool) -> None:
        self.waiting.append(text)
        self._queued = {*self._queued.intersection(self.waiting), text} if queued else self._queued - {text}

    def show(self, event: Event) -> None:
        match event:
            case TextStreamed():
                self._action, self._retry = "Writing", None
            case ThinkingStreamed():
                self._action, self._retry = "Thinking", None
            case FileStreamed():
                self._action, self._retry = "Writing", None
            case TodoList(items):
                doing = [(number, todo.text) for number, todo in enumerate(items, 1) if todo.status == "doing"]
                self._todo = next((f"{number}/{len(items)} {text}" for number, text in doing), "")
            case ToolStarted(call_id, tool, title):
                self._action = "Running" if tool in COMMAND_TOOLS else "Working"
                self._commands |= {call_id} if tool in (*COMMAND_TOOLS, "git") and tool != USER_COMMAND_TOOL else set()
                if tool == USER_COMMAND_TOOL and (own := [text for text in self.waiting if text[1:].strip() == title]):
                    self.waiting.remove(own[0])
            case ToolResult(call_id):
                self._action = "Working"
                self._commands.discard(call_id)
            case Reply():
                self._action, self._retry = "Working", None
            case TurnEnded():
                self._action, self._retry, self._todo, self._commands = "Working", None, "", set()
            case RetryScheduled(seconds=seconds):
                self._action, self._retry, self._retry_at = "Retrying", event, monotonic() + seconds
            case BecameBusy():
                self.busy, self._action, self._busy_since = True, "Working", monotonic()
            case BecameIdle():
                self.busy, self._retry, self.waiting = False, None, []
            case UserMessage(text) | PromptReturned(text) if text in self.waiting:
                self.waiting.remove(text)

    def draw(self, width: int) -> list[Strip]:
        lines: list[Line] = [] if self.has_dialog else [[]]
        if self._retry:
            lines += wrap([(f"{glyphs().warning} {shorten(self._retry.reason, width * 2 - 20)}", WARNING)], width)
        for text in () if self.has_dialog else self.waiting[-WAITING_SHOWN:]:
            why = "queued" if text in self._queued else "waiting"
            lines.append(clip([(f"{glyphs().waiting} {why}: ", DIM), (shorten(text, width - 12), PLAIN)], width))
        return [Strip(line) for line in (*lines, self._rule(width))]

    def _rule(self, width: int) -> Line:
        rule = glyphs().rule
        left = clip([(f"{rule * 2} ", DIM), *label, (" ", DIM)], width) if (label := self._label()) else []
        more = [Segment(f" {glyphs().below} more below ", ACCENT), Segment(rule * 2, DIM)]
        room = width - width_of(left)
        if self.scrolled_up:
            return justify(left, more if width_of(more) <= room else [], width, rule)
        if self._todo and self.is_spinning and room >= MIN_LABEL_WIDTH:
            todo = clip([(f" {glyphs().todos} ", ACCENT), (self._todo, PLAIN)], room - 5)
            return justify(left, [*todo, Segment(f" {rule * 2}", DIM)], width, rule)
        return justify(left, [], width, rule)

    def _label(self) -> list[Span]:
        if not self.is_spinning:
            return [] if self.has_dialog else self.keyboard_label
        now, spinner, dot = monotonic(), glyphs().spinner, glyphs().dot
        action = self._action
        if self._retry:
            countdown = f" in {ceil(self._retry_at - now)}s" if self._retry_at > now else ""
            action += f"{countdown} ({self._retry.attempt} of {self._retry.attempts})"
        stop = f"{hint('interrupt')} to stop"
        if self._commands:
            stop += f" the command, {hint('clearOrQuit')} the turn" if self.owns_turn else " the command"
        glyph = spinner[int((now - self._busy_since) / SPIN_SECONDS) % len(spinner)]
        facts = filter(None, (duration(now - self._busy_since), stop, self.keyboard_hint))
        return [(f"{glyph} {action}", ACCENT), ("".join(f" {dot} {fact}" for fact in facts), DIM)]


class StatusBar(LineWidget):
    def __init__(self) -> None:
        super().__init__()
        self.status: StatusChanged | None = None

    def show(self, status: StatusChanged) -> None:
        self.status = status
        self.paint()

    def draw(self, width: int) -> list[Strip]:
        figures = status_line(self.status, width - 1) if self.status else []
        return [Strip(self._rule(width)), Strip(figures)]

    def _rule(self, width: int) -> Line:
        rule, status = glyphs().rule, self.status
        label: list[Span] = []
        if status and status.goal:
            label = [(f"{rule * 2} ", DIM), (f"{status.goal} ", ACCENT)]
        elif status and (why := status.no_sandbox):
            label = [(f"{rule * 2} ", DIM), (f"no sandbox: {why}", WARNING), (f" {glyphs().dot} see /status ", DIM)]
        right = clip([(f" {status.account} ", PLAIN), (rule * 2, DIM)], width // 2) if status and status.account else []
        left = clip(label, width - width_of(right))
        room = width - width_of(left) - width_of(right) - 2
        if status and status.folder and room >= MIN_LABEL_WIDTH:
            right = [*place_line(status, room - 2), Segment(rule * 2, DIM), *right]
        return justify(left, right, width, rule)


def place_line(status: StatusChanged, width: int) -> Line:
    """Says where the user is. As the window narrows, the folder loses its parents, and the title its end."""
    dot = (f" {glyphs().dot} ", DIM)
    facts = [(" on ", DIM), (shorten(status.branch, max(width // 4, 8)), ACCENT)] if status.branch else []
    facts += [dot, (f"{pluralize(status.jobs, 'job')} running", WARNING)] if status.jobs else []
    folder = abbreviate_home(status.folder)
    if len(folder) > width // 4:
        folder = shorten(PurePath(folder).name, max(width // 4, 8))
    line = clip([(f" {folder}", PLAIN), *facts], width - 1)
    if status.title and (room := width - 1 - width_of(line)) >= 12:
        line += clip([dot, (status.title, DIM)], min(room, MAX_TITLE_WIDTH))
    return [*line, Segment(" ", PLAIN)]


def status_line(status: StatusChanged, width: int) -> Line:
    """Drops the provider's name first as the window narrows, then the labels, then the model."""
    mode: list[Span] = [("  ", PLAIN), (status.mode.value, _MODE_STYLES[status.mode])]
    mode += [] if status.focus is Focus.FULLSTACK else [(f" {status.focus}", ACCENT)]
    short_name = status.model.rpartition("/")[2]
    for model, labelled in ((status.model, True), (short_name, True), (shorten(short_name, 16), False), ("", False)):
        left = split_lines([*mode, (f" {glyphs().dot} {model}" if model else "", DIM)])[0]
        right = split_lines(_figures(status, labelled))[0]
        if width_of(left) + width_of(right) + 2 <= width:
            return justify(left, right, width)
    return clip(mode, width)


def _figures(status: StatusChanged, labelled: bool) -> list[Span]:
    dot, usage = f" {glyphs().dot} ", status.usage
    full = status.context_tokens / status.context_window if status.context_window else 0
    spans = [("context " if labelled else "ctx ", DIM), (f"{full:.0%}", WARNING if full >= 0.8 else PLAIN)]
    if usage.hit_rate is not None:
        hit_rate = (percent(usage.hit_rate), TONES[hit_rate_tone(usage.hit_rate)])
        spans += [(dot + ("cache " if labelled else "hit "), DIM), hit_rate]
    if status.cost:
        spans += [(dot, DIM), (status.cost, PLAIN)]
    return spans
