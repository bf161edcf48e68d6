"""The events that an engine sends to its front end: every log entry, and live updates that are never logged."""

from collections.abc import Callable
from typing import Literal

from tianshu_tui.base.values import Tagged, Value
from tianshu_tui.protocol.drafting import DraftEvent
from tianshu_tui.protocol.entries import Entry, Usage
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.panels import Section, Tone
from tianshu_tui.protocol.sessions import SessionSummary


class SessionOpened(Tagged):
    """Replaces whatever the front end shows."""

    session_id: str
    folder: str
    history: tuple[Entry, ...]
    turn_seconds: tuple[float, ...] = ()  # How long each turn took, one for each `TurnEnded` in the history.
    is_task: bool = False  # Its turns run on a worker, and go on when the front end closes.


class SessionGlimpsed(Tagged):
    """The end of a long session, to show until all of it has been read and `SessionOpened` follows."""

    history: tuple[Entry, ...]


class StatusChanged(Tagged):
    model: str
    mode: Mode
    context_tokens: int
    context_window: int
    usage: Usage  # The session's total.
    cost: str = ""  # The session's cost, in the user's currency; empty if the model has no price.
    no_sandbox: str = ""  # Why commands cannot be sandboxed, in a few words.
    focus: Focus = Focus.FULLSTACK
    goal: str = ""  # The goal's progress, in one line.
    account: str = ""  # The user's name and balance, when turns run on a server.
    currency: str = "USD"  # The currency of the costs in every `Usage`.
    folder: str = ""
    branch: str = ""  # The start of the commit's id, if no branch is checked out.
    title: str = ""
    jobs: int = 0  # How many are running.


class BecameBusy(Tagged):
    pass


class BecameIdle(Tagged):
    """Every prompt submitted so far has been dealt with."""


class TextStreamed(Tagged):
    """The step's `Reply` follows the last piece, and replaces them all."""

    text: str


class ThinkingStreamed(Tagged):
    text: str


class FileStreamed(Tagged):
    """The model is writing out a long call that changes a file. The step's `Reply` follows."""

    title: str  # The file's path.
    lines: int


class RetryScheduled(Tagged):
    """The request failed. The front end discards whatever it had streamed."""

    reason: str
    seconds: float
    attempt: int
    attempts: int
    had_begun: bool = False  # The model was already answering, so the attempt was probably billed.


class ToolStarted(Tagged):
    """A `ToolResult` follows. A call that is malformed or refused gets its result without starting."""

    call_id: str
    tool: str
    title: str


class ToolProgressed(Tagged):
    call_id: str
    text: str


class TerminalPrinted(Tagged):
    """A running command's raw output, escapes and all, for a terminal emulator. A line feed implies a return."""

    call_id: str
    text: str
    skipped: bool = False  # Output came too fast to show, and `text` is only its tail.
    raw: bool = False  # The program has asked that a line feed only move down.


class TerminalWaiting(Tagged):
    """The running command started or stopped waiting for keyboard input."""

    call_id: str
    waiting: bool
    echo: bool  # False where the terminal does not show what is typed, as at a password prompt.


class ApprovalRequested(Tagged):
    request_id: str
    tool: str
    title: str
    reason: str
    command: str = ""
    diff: str = ""
    session_scope: str = ""  # What "allow for this session" would cover; empty where that is not offered.


TypingMode = Literal["never", "shown", "hidden"]  # Whether an answer can be typed, and how it is echoed.


class RestoreChoice(Value):
    """A file, or a part of git's state, that going back would change."""

    name: str  # For a "limit", a sentence that says what cannot go back.
    action: Literal["restore", "remove", "limit"]
    reason: str = ""  # Why it is in doubt, and so stays unless the user picks it.
    diff: str = ""


class QuestionAsked(Tagged):
    request_id: str
    question: str
    choices: tuple[str, ...] = ()
    default: str = ""  # The answer if the user only presses Enter.
    typed: TypingMode = "never"
    is_plan: bool = False  # The question is a Markdown document, which the `Answer` may bring back edited.
    restores: tuple[RestoreChoice, ...] = ()  # A front end may let the user pick among them, and need not.
    title: str = ""  # A heading for the list of `restores`.


class SessionsOffered(Tagged):
    """Asks the user to pick a session. The `Answer` holds its id."""

    request_id: str
    sessions: tuple[SessionSummary, ...]
    current: str
    query: str = ""


class DiffOffered(Tagged):
    """Asks the user to review a diff. The answer is a `SettleDiff`."""

    request_id: str
    title: str
    hunks: tuple[Hunk, ...]


class RewindChoice(Value):
    name: str  # The argument for /rewind and /fork.
    text: str
    at: float


class RewindOffered(Tagged):
    """Lists the rewind points, newest first. It needs no answer: the front end sends a slash command, or nothing."""

    choices: tuple[RewindChoice, ...]


class RewindPreviewed(Tagged):
    name: str
    files: int = 0  # How many would change. The diff may show only the first.
    diff: str = ""
    warnings: tuple[str, ...] = ()


class RequestWithdrawn(Tagged):
    """An approval or a question no longer needs its answer."""

    request_id: str


class Announced(Tagged):
    """Plain text for the user alone, such as a slash command's output."""

    text: str
    level: Literal["output", "info", "warning", "error"] = "info"
    tones: tuple[Tone, ...] = ()  # One tone for each of the first lines.
    is_markdown: bool = False
    is_verbatim: bool = False  # It quotes a program or a file, so its backticks do not mark code.


Theme = Literal["terminal", "dark", "light"]


class AppearanceChanged(Tagged):
    """A field that is None keeps its current value."""

    theme: Theme | None = None
    mouse: bool | None = None


class PanelChanged(Tagged):
    """The current content of the cockpit, which is the app's side panel."""

    name: str  # Empty once it has closed.
    names: tuple[str, ...] = ()
    items: tuple[Section, ...] = ()


class PromptReturned(Tagged):
    """A prompt that never reached the model goes back to the top of the input box. Of several, the last comes first."""

    text: str


class EngineClosed(Tagged):
    """The last event."""

    session_id: str = ""  # Empty if there is nothing to resume.
    error: str = ""
    wants_demo: bool = False


Event = (
    Entry
    | SessionOpened
    | SessionGlimpsed
    | StatusChanged
    | BecameBusy
    | BecameIdle
    | TextStreamed
    | ThinkingStreamed
    | FileStreamed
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

# The fields of entries and events in which secrets are masked. Ids, paths and model names must stay usable.
TEXT_FIELDS = frozenset((
    "text", "thinking", "native", "calls", "arguments", "output", "title", "summary", "diff", "reason", "detail",
    "system", "includes", "items", "messages", "command", "session_scope", "question", "error", "hunks",
    "checks", "runner", "targets", "failures", "untested", "baseline", "restores",
))  # fmt: skip
