"""Tasks that run on a worker. Their events are a stored format: add fields with defaults, and rename nothing."""

from typing import Literal, get_args

from msgspec.structs import replace

from tianshu_tui.base.values import Tagged, Value
from tianshu_tui.protocol.entries import Usage
from tianshu_tui.protocol.events import Event
from tianshu_tui.protocol.ops import Answer, Approve, Interrupt, Prompt

MAX_PROMPT_CHARACTERS = 200_000
MAX_DIFF_BYTES = 2 * 1024 * 1024

Agent = Literal["tianshu", "claude", "codex"]
Ending = Literal["done", "failed", "cancelled"]
State = Literal["queued", "running", "waiting"] | Ending
ENDED = get_args(Ending)

TaskOp = Prompt | Approve | Answer | Interrupt  # A prompt after the task has ended queues it again.


class TaskRequest(Value):
    repo: str
    prompt: str
    base: str = ""  # A branch, tag or commit; else the default branch.
    agent: Agent = "tianshu"
    model: str = ""


class Preview(Value):
    port: int
    name: str
    path: str = "/"
    listening: bool = False


class TaskSummary(Value):
    id: str
    state: State
    title: str  # The start of its first prompt.
    repo: str  # Without a password.
    agent: Agent
    model: str
    branch: str
    worker: str  # The worker's name. Empty until a worker takes the task.
    created_at: float


class Task(TaskSummary):
    prompt: str  # The latest prompt.
    attempts: int = 0  # Attempts at the latest prompt, not counting those that a worker handed back.
    answer: str = ""
    error: str = ""
    warning: str = ""
    commit: str = ""
    pushed: bool = False
    diff: str = ""
    is_open: bool = False  # Its worker keeps the worktree, so a terminal and previews are available.
    previews: tuple[Preview, ...] = ()
    last_event: int = 0  # The number of the latest event. Events with a higher number are new.
    open_prompts: tuple[str, ...] = ()  # What the owner has typed that has no result yet.
    has_unpushed: bool = False  # The diff holds changes that the remote lacks. An open worktree may have more.
    usage: Usage = Usage()  # All that the server has charged for the task.


class TaskBegan(Tagged):
    """The server writes it for each lease. What an earlier lease left unanswered no longer needs an answer."""

    worker: str
    attempt: int


class TaskEnded(Tagged):
    """The only result of a prompt, and the last event of its lease."""

    state: Ending
    answer: str = ""
    error: str = ""
    base: str = ""  # The commit that the branch began at.
    commit: str = ""
    pushed: bool = False
    diff: str = ""  # From `base` to `commit`.
    ops_seen: int = 0  # The number of the last op that the worker handled. A later prompt queues the task again.
    warning: str = ""  # What was left out of the commit.
    prompts: tuple[str, ...] = ()  # The server adds what the owner typed, which the agent may never have received.
    push_error: str = ""  # The end of `error`, if that part is about the push. A later push clears only this part.

    def with_push_error(self, text: str) -> "TaskEnded":
        text = text.strip()
        return replace(self, state="failed", error=f"{self.error}\n{text}".strip(), push_error=text)


class WorkKept(Tagged):
    """The task was closed or cancelled with changes that the remote lacks, and its worker keeps them as a commit."""

    base: str
    commit: str
    after: str  # The commit of the last result.
    diff: str  # From `base` to `commit`.


TaskEvent = Event | TaskBegan | TaskEnded
