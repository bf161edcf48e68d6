"""The session log's entries. Class and field names are the stored format: add fields with defaults, rename none."""

from typing import Any, Literal

from msgspec import field

from tianshu_tui.base.values import Tagged, Value

Json = dict[str, Any]


class ToolSpec(Value):
    name: str
    description: str
    schema: Json


class Notice(Tagged):
    """Context for the model. It supersedes the last notice on the same topic."""

    topic: str
    text: str


class Prefix(Tagged):
    """The system prompt and tools that begin every request. They stay the same, so that the provider caches them."""

    system: str
    tools: tuple[ToolSpec, ...]
    includes: tuple[Notice, ...] = ()  # Notices that are part of `system`, and are not sent again until they change.
    joins_notices: bool = False  # Whether a prompt and its notices are sent as one message. Older sessions did not.


class ModelChosen(Tagged):
    model: str  # provider/id
    effort: str | None = None
    by_name: bool = False  # The user asked for it, as opposed to getting the default.


class Image(Value):
    """An image file. It is never changed once written, so that a request can be repeated byte for byte."""

    path: str
    media_type: str


class UserMessage(Tagged):
    text: str
    images: tuple[Image, ...] = ()
    automatic: bool = False  # Nobody typed it: background work ended, and that started the turn.
    command: str = ""  # The slash command, as it was typed, that made `text`.

    @property
    def shown(self) -> str:
        """What people see, and get back to edit. The model gets `text`."""
        return self.command or self.text


class ToolCall(Value):
    id: str
    name: str
    arguments: str  # Exactly as the model wrote them, valid JSON or not.


class Usage(Value):
    input_tokens: int = 0  # The whole prompt: cached and written tokens are part of it.
    cached_tokens: int = 0
    written_tokens: int = 0
    output_tokens: int = 0  # Reasoning included.
    cost_usd: float = 0.0
    estimated: bool = False  # The provider gave no counts. A sum is estimated only if all of its parts are.

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.written_tokens + other.written_tokens,
            self.output_tokens + other.output_tokens,
            self.cost_usd + other.cost_usd,
            all(part.estimated for part in (self, other) if part.input_tokens) and (self.estimated or other.estimated),
        )

    @property
    def hit_rate(self) -> float | None:
        return self.cached_tokens / self.input_tokens if self.input_tokens and not self.estimated else None


class Reply(Tagged):
    """One answer of the model. It has `calls` only if `stop` is "complete"."""

    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["complete", "output_limit", "filtered", "interrupted"] = "complete"
    model: str = ""  # provider/id
    usage: Usage = Usage()
    native: tuple[Json, ...] = ()  # Provider data that only this model can read back, such as signed reasoning.
    was_repeating: bool = False  # It was cut off for that, and only its start is kept.


USER_COMMAND_TOOL = "shell"  # The `tool` in the result of a `!command` that the user typed.
CallStatus = Literal["ok", "failed", "refused", "interrupted"]


class ToolResult(Tagged):
    """The model gets `output` and `images`; the other fields are for people."""

    call_id: str
    tool: str
    output: str
    status: CallStatus = "ok"
    title: str = ""  # What the call was about: a path, a pattern, a command.
    summary: str = ""  # A few words on how it went: "120 lines", "exit 1".
    diff: str = ""
    images: tuple[Image, ...] = ()


LineRanges = tuple[tuple[int, int], ...]  # The first and the last line of each, counted from 1.


class FileSeen(Tagged):
    """The model knows this version of a file, because it read or wrote it."""

    path: str
    digest: str
    call_id: str = ""
    shown: Literal["nothing", "text", "diff"] = "nothing"  # How that call's result shows the lines given below.
    first_line: int = 0
    last_line: int = 0
    known: LineRanges | None = None  # Without a `first_line`, the lines that the model knows. None means all.


class FileWritten(Tagged):
    """A file tool created, changed or deleted this file."""

    path: str


class FileChange(Value):
    """`before` and `after` each hold a file mode and the id of a saved copy, or are empty if there is no file."""

    path: str  # Absolute. A percent sign, and a byte that is not UTF-8, are written as in a URL.
    before: str
    after: str


class FilesChanged(Tagged):
    """What the agent did to the disk. The user's own changes are never logged."""

    by: Literal["tool", "command", "unsure", "rewind"]  # "unsure" means either a command or the user.
    changes: tuple[FileChange, ...]
    reverses: tuple[int, ...] = ()  # The records that a rewind took back.
    reason: str = ""  # Why it is unsure, if there is more to say.
    folders: tuple[FileChange, ...] = ()  # These have permissions in place of a copy.


class OtherFilesChanged(Tagged):
    """Like `FilesChanged`, for what is not the project's work: ignored files, or those in one of git's folders."""

    by: Literal["command", "unsure", "rewind"]
    changes: tuple[FileChange, ...]
    git_folder: str = ""
    reason: str = ""


class Checkpoint(Tagged):
    """The state of the disk before a change, for recovery after a crash. An empty one marks the change as finished."""

    tree: str = ""  # Not empty while a snapshot is saved to compare with.
    files: dict[str, str] = field(default_factory=dict)


class Irreversible(Tagged):
    """Describes a change that a rewind to before this entry cannot undo."""

    text: str
    is_fault: bool = False  # A checkpoint should have covered it, but failed.
    names: tuple[str, ...] = ()  # The files that the text is about.


class BranchLeft(Tagged):
    """Marks the tip of a branch that the user rewound from, and may return to."""

    cause: str


class Rewound(Tagged):
    """Its parent is the record that the conversation went back to."""


TodoStatus = Literal["pending", "doing", "done"]


class Todo(Value):
    text: str
    status: TodoStatus = "pending"


class TodoList(Tagged):
    items: tuple[Todo, ...]


class SkillSwitched(Tagged):
    name: str
    state: Literal["loaded", "complete", "off"]  # "off" means that the user turned it off.


class PlanAccepted(Tagged):
    items: tuple[str, ...]
    text: str = ""  # The plan in Markdown, if it says more than its steps.


class Check(Value):
    """A test runner, linter or build, identified independently of how its command was written."""

    runner: str
    targets: tuple[str, ...] = ()  # The files or tests that it is limited to. Empty if it checks everything.
    folder: str = ""


class CheckRan(Tagged):
    title: str
    checks: tuple[Check, ...]
    outcome: Literal["passed", "failed", "blocked", "masked"]  # "masked": a pipe or `|| true` hid its status.
    detail: str
    failures: tuple[str, ...] = ()  # The tests that its output names.
    untested: tuple[str, ...] = ()  # Folders of changed files that have tests, none of which it ran.


class Excused(Tagged):
    """Why the changes so far cannot be checked, in the model's words."""

    reason: str


Proof = Literal["verified", "failed", "blocked", "unverified"]


class TurnJudged(Tagged):
    """Says whether checks verified a turn's changes. It follows the end of a turn that changed files."""

    verdict: Proof
    reason: str
    files: int


GoalState = Literal["active", "met", "unchecked", "unmet", "cancelled"]


class GoalChanged(Tagged):
    text: str
    is_new: bool = True
    state: GoalState = "active"
    reason: str = ""  # Why it ended, or why the model was just told to keep working.
    rounds: int = 0
    idle_rounds: int = 0
    seconds: float = 0.0  # The time spent working on it.


class TeamTask(Value):
    id: str
    text: str
    files: tuple[str, ...]  # The files or folders that it may change, relative to the project.
    after: tuple[str, ...] = ()
    profile: str = ""


class TeamPlanned(Tagged):
    """Replaces the session's last team."""

    items: tuple[TeamTask, ...]


class TeamStarted(Tagged):
    """How the checks came out before the team's first change. None if there were none to run."""

    baseline: CheckRan | None


# A "merged" task is not verified yet. A "failing" one is merged, but checks began to fail after its wave of tasks.
TaskState = Literal["waiting", "merged", "done", "failing", "failed"]


class TaskMoved(Tagged):
    id: str
    state: TaskState
    detail: str = ""
    summary: str = ""  # What its subagent says that it did.


class PermissionDecided(Tagged):
    call_id: str
    tool: str
    title: str
    allowed: bool
    by: Literal["policy", "user", "nobody"]  # "nobody": it would have asked, in a headless run.
    reason: str
    mutating: bool = False
    question: str = ""  # Why the user was asked.


class Spent(Tagged):
    """The usage of a model request outside a turn's steps, such as a summary."""

    purpose: str
    model: str
    usage: Usage


SubagentState = Literal["queued", "running", "done", "failed", "timed out", "cancelled"]


class Delegated(Tagged):
    """A subagent has reached a state. Its requests are logged as `Spent`, with its name as their purpose."""

    number: int
    name: str
    kind: str
    title: str
    model: str
    reason: str  # Why that model was chosen.
    state: SubagentState
    session_id: str = ""
    seconds: float = 0.0
    detail: str = ""
    batch: int = 0  # The number of the first subagent in its batch.


class CacheMissed(Tagged):
    """Says why the request whose usage was logged just before missed the provider's cache."""

    cause: Literal["first request", "compaction", "model switch", "likely expiry", "provider's side", "ours"]
    detail: str = ""


class Pinned(Tagged):
    key: str
    pinned: bool = True


Message = UserMessage | Notice | Reply | ToolResult
CompactionMethod = Literal["dropped stale output", "collapsed finished work", "summarized"]


class Compacted(Tagged):
    """From here on, requests hold `messages` in place of all earlier ones."""

    method: CompactionMethod
    tokens_before: int
    tokens_after: int
    summary: str
    messages: tuple[Message, ...]
    cache_expired: bool = False  # This was done because the cache was gone, and not for lack of room.


class Simplified(Tagged):
    """The provider refused a part of these messages, so from here on requests hold them without it."""

    part: Literal["images", "reasoning", "text"]
    places: tuple[int, ...]  # Their indexes among the conversation's messages.


Outcome = Literal["done", "interrupted", "error", "unfinished", "out_of_budget"]


class TurnEnded(Tagged):
    outcome: Outcome
    reason: str = ""


Entry = (
    Message
    | Prefix
    | ModelChosen
    | Compacted
    | Pinned
    | Simplified
    | Spent
    | Delegated
    | CacheMissed
    | FileSeen
    | FileWritten
    | FilesChanged
    | OtherFilesChanged
    | Checkpoint
    | Irreversible
    | BranchLeft
    | Rewound
    | TodoList
    | PlanAccepted
    | CheckRan
    | Excused
    | TurnJudged
    | GoalChanged
    | TeamPlanned
    | TeamStarted
    | TaskMoved
    | SkillSwitched
    | PermissionDecided
    | TurnEnded
)
