"""What an engine tells its front end: each entry as it is logged, and passing facts that are never logged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from tianshu_tui.protocol.drafting import DraftEvent
from tianshu_tui.protocol.entries import Entry, Usage
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.protocol.modes import Mode

if TYPE_CHECKING:
    from tianshu_tui.protocol.panels import Section
from tianshu_tui.protocol.sessions import SessionSummary


@dataclass(frozen=True, slots=True)
class SessionOpened:
    """Replaces whatever the front end shows."""

    session_id: str
    folder: str
    history: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class StatusChanged:
    model: str
    mode: Mode
    context_tokens: int
    context_window: int
    usage: Usage  # The session's total.
    cost: str = ""  # The same, in the user's currency; empty if the model has no price.
    no_sandbox: str = ""  # Why commands cannot be sandboxed, in a few words.


@dataclass(frozen=True, slots=True)
class BecameBusy:
    pass


@dataclass(frozen=True, slots=True)
class BecameIdle:
    """Every prompt submitted so far has been dealt with."""


@dataclass(frozen=True, slots=True)
class TextStreamed:
    """The step's `Reply` follows the last piece, and replaces them all."""

    text: str


@dataclass(frozen=True, slots=True)
class ThinkingStreamed:
    text: str


@dataclass(frozen=True, slots=True)
class RetryScheduled:
    """The request failed. Whatever it had streamed is void."""

    reason: str
    seconds: float
    attempt: int
    attempts: int
    had_begun: bool = False  # The model was already answering, so the attempt was probably billed.


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A `ToolResult` follows. A call that is malformed or refused gets its result without starting."""

    call_id: str
    tool: str
    title: str


@dataclass(frozen=True, slots=True)
class ToolProgressed:
    call_id: str
    text: str


@dataclass(frozen=True, slots=True)
class TerminalPrinted:
    """A running command's raw output, escapes and all, for a terminal emulator. A line feed implies a return."""

    call_id: str
    text: str
    skipped: bool = False  # Output came too fast to show, and `text` is only its tail.
    raw: bool = False  # The program has asked that a line feed only move down.


@dataclass(frozen=True, slots=True)
class TerminalWaiting:
    """The running command began or ceased to wait for keys."""

    call_id: str
    waiting: bool
    echo: bool  # False where the terminal does not show what is typed, as at a password prompt.


@dataclass(frozen=True, slots=True)
class ApprovalRequested:
    request_id: str
    tool: str
    title: str
    reason: str
    command: str = ""
    diff: str = ""
    session_scope: str = ""  # What "allow for this session" would cover; empty where that is not offered.


@dataclass(frozen=True, slots=True)
class QuestionAsked:
    request_id: str
    question: str
    choices: tuple[str, ...] = ()
    default: str = ""  # What Enter alone answers.
    typed: Literal["never", "shown", "hidden"] = "never"  # Whether an answer can be typed, and how it is echoed.


@dataclass(frozen=True, slots=True)
class SessionsOffered:
    """The `Answer` is the id of the one to open."""

    request_id: str
    sessions: tuple[SessionSummary, ...]
    current: str
    query: str = ""


@dataclass(frozen=True, slots=True)
class DiffOffered:
    """Waits for a `SettleDiff`."""

    request_id: str
    title: str
    hunks: tuple[Hunk, ...]


@dataclass(frozen=True, slots=True)
class RewindChoice:
    name: str  # What /rewind and /fork take.
    text: str
    at: float


@dataclass(frozen=True, slots=True)
class RewindOffered:
    """Newest first. It needs no answer: the front end sends a slash command, or nothing."""

    choices: tuple[RewindChoice, ...]


@dataclass(frozen=True, slots=True)
class RewindPreviewed:
    name: str
    files: int = 0  # How many would change. The diff may show only the first.
    diff: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RequestWithdrawn:
    """An approval or a question no longer needs its answer."""

    request_id: str


Tone = Literal["plain", "good", "fair", "poor"]


def tone_of(hit_rate: float | None) -> Tone:
    return "plain" if hit_rate is None else "good" if hit_rate >= 0.8 else "fair" if hit_rate >= 0.4 else "poor"


@dataclass(frozen=True, slots=True)
class Announced:
    """Plain text for the user alone, such as a slash command's output."""

    text: str
    level: Literal["output", "info", "warning", "error"] = "info"
    tones: tuple[Tone, ...] = ()  # Of the first lines, one each.


Theme = Literal["terminal", "dark", "light"]


@dataclass(frozen=True, slots=True)
class AppearanceChanged:
    """What is None stays as it is."""

    theme: Theme | None = None
    mouse: bool | None = None


@dataclass(frozen=True, slots=True)
class PanelChanged:
    """What the cockpit shows now."""

    name: str  # Empty once it has closed.
    names: tuple[str, ...] = ()
    items: "tuple[Section, ...]" = ()


@dataclass(frozen=True, slots=True)
class PromptReturned:
    """A prompt that never reached the model goes back to the top of the input box. Of several, the last comes first."""

    text: str


@dataclass(frozen=True, slots=True)
class EngineClosed:
    """The last event."""

    session_id: str = ""  # Empty if there is nothing to resume.
    error: str = ""
    wants_demo: bool = False


Event = (
    Entry
    | SessionOpened
    | StatusChanged
    | BecameBusy
    | BecameIdle
    | TextStreamed
    | ThinkingStreamed
    | RetryScheduled
    | ToolStarted
    | ToolProgressed
    | TerminalPrinted
    | TerminalWaiting
    | ApprovalRequested
    | QuestionAsked
    | SessionsOffered
    | DiffOffered
    | RewindOffered
    | RewindPreviewed
    | RequestWithdrawn
    | Announced
    | PanelChanged
    | AppearanceChanged
    | PromptReturned
    | DraftEvent
    | EngineClosed
)
Emit = Callable[[Event], None]
