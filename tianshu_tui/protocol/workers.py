"""The messages between a worker and its server. The worker sends each request, and may repeat all but a warning."""

from typing import Annotated

from msgspec import Meta, Raw

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import Agent, Preview, TaskEnded, TaskOp, TaskRequest, WorkKept

PROTOCOL = 1  # Increase this only for a change that the other end could not ignore.
MAX_TASKS = 32

Name = Annotated[str, Meta(min_length=1, max_length=200)]


class Enrolment(Value):
    """Registers a worker with its one-time token. The worker saves its secret first, so a lost response is harmless."""

    name: Name
    secret: Annotated[str, Meta(min_length=32, max_length=200)]


class AgentOffer(Value):
    agent: Agent
    models: tuple[str, ...] = ()


class HeldTask(Value):
    """A task whose worktree the worker keeps."""

    task: str
    lease: int  # 0 once the server has its result.
    ops_seen: int = 0
    previews: tuple[Preview, ...] = ()


class Heartbeat(Value):
    """A long poll that renews the leases in `holdings`, and waits for new work."""

    protocol: int
    instance: str  # New for each start, so that a copy of a worker's home is not taken for the worker.
    name: Name
    version: str
    room: int  # How many more tasks it would take.
    agents: tuple[AgentOffer, ...] = ()
    holdings: tuple[HeldTask, ...] = ()
    dialled: tuple[str, ...] = ()  # The ids of the dial requests that it received recently.
    is_first: bool = False  # The server answers the first at once, so that the worker knows that it is connected.
    is_leaving: bool = False  # The last heartbeat is answered at once, and releases the leases that it leaves out.


class Lease(Value):
    task: str
    number: int  # A fencing token: it rises with each lease of the task, and the server accepts only the highest.
    request: TaskRequest  # Its prompt is the one to work on now.
    branch: str
    token: str  # Gives access to the server's models, on the owner's credit, while the lease lasts.
    base: str = ""  # For a follow-up, this and `commit` come from the last result.
    commit: str = ""
    earlier: tuple[tuple[str, str], ...] = ()  # Prompts and answers, for a worker that lacks the session.
    ops_seen: int = 0
    is_contested: bool = False  # The previous lease gave no result, so its worker may still be about to push.
    kept: str = ""  # The commit of a `WorkKept` to go on from.
    only_pushes: bool = False  # No agent is to run.


class ForwardedOp(Value):
    task: str
    number: int
    op: TaskOp


class DialRequest(Value):
    """Asks for a WebSocket to /api/worker/dials/ID, which then carries a terminal, a connection or a diff."""

    id: str
    task: str
    port: int = 0  # The port of a preview, or 0 for the task's terminal.
    origin: str = ""  # The origin of the page that shows the terminal.
    wants_diff: bool = False  # Asks instead for the diff of the work so far, as one JSON string.


class HeartbeatResponse(Value):
    """The server's answer to a heartbeat: what the worker has yet to do."""

    lease_seconds: float
    leases: tuple[Lease, ...] = ()
    ops: tuple[ForwardedOp, ...] = ()
    lost: tuple[str, ...] = ()  # Tasks that were cancelled or reassigned. The worker stops them and reports nothing.
    closed: tuple[str, ...] = ()  # Tasks whose worktree can be removed.
    dials: tuple[DialRequest, ...] = ()


class EventBatch(Value):
    """A lease's events, numbered from 1. The server skips those that it has. An empty batch only confirms the lease."""

    lease: int
    first: int
    events: tuple[Raw, ...] = ()


class TaskWarning(Value):
    """A warning for the transcript, about a script, a push or kept work, which may come after the task's lease."""

    text: Annotated[str, Meta(max_length=4000)]
    if_cancelled: TaskEnded | None = None  # If set, the warning is only for a cancelled task, and corrects its result.
    kept: WorkKept | None = None


class WorkerSummary(Value):
    id: str
    name: str
    version: str
    online: bool
    seen_at: float
    running: int
    agents: tuple[AgentOffer, ...] = ()
