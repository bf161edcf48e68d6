"""What a worker and its server say to each other. The worker always calls, and may repeat all but a complaint."""

from typing import Annotated

from msgspec import Meta, Raw

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import Agent, Preview, TaskEnded, TaskOp, TaskRequest

PROTOCOL = 1  # Raised only for a change that the other end could not ignore.
MAX_TASKS = 32

Name = Annotated[str, Meta(min_length=1, max_length=200)]


class Enrolment(Value):
    """Spends the one-time token. The worker chooses and saves its secret first, so a lost answer loses nothing."""

    name: Name
    secret: Annotated[str, Meta(min_length=32, max_length=200)]


class AgentOffer(Value):
    agent: Agent
    models: tuple[str, ...] = ()


class Holding(Value):
    """A task whose worktree the worker keeps."""

    task: str
    lease: int  # 0 once the server has its result.
    ops_seen: int = 0
    previews: tuple[Preview, ...] = ()


class Heartbeat(Value):
    """Renews the leases that it names, and waits for orders."""

    protocol: int
    instance: str  # New for each start, so that a copy of a worker's home is not taken for the worker.
    name: Name
    version: str
    room: int  # How many more tasks it would take.
    agents: tuple[AgentOffer, ...] = ()
    holdings: tuple[Holding, ...] = ()
    dialled: tuple[str, ...] = ()  # The dials that it has lately been given.
    is_first: bool = False  # It is answered at once, so that the worker knows that it is heard.
    is_leaving: bool = False  # Its last: it is answered at once, and gives back the leases that it does not name.


class Lease(Value):
    task: str
    number: int  # The fence: it rises with each lease, and only the highest is heard.
    request: TaskRequest  # Its prompt is the one to work on now.
    branch: str
    token: str  # Good for the server's models, on the owner's credit, while the lease lasts.
    base: str = ""  # Of the last result, for a follow-up.
    commit: str = ""
    earlier: tuple[tuple[str, str], ...] = ()  # Prompts and answers, for a worker that lacks the session.
    ops_seen: int = 0
    is_contested: bool = False  # The lease before it gave no result, so that one's worker may be about to push.


class Forwarded(Value):
    task: str
    number: int
    op: TaskOp


class Dial(Value):
    """Asks for a WebSocket to /api/worker/dials/ID, which then carries a terminal, a connection or a diff."""

    id: str
    task: str
    port: int = 0  # Of a preview. Without one, the task's terminal.
    origin: str = ""  # Of the page that shows the terminal.
    wants_diff: bool = False  # In place of either: the work so far, as one JSON string.


class Orders(Value):
    """What the heartbeat shows that the worker has yet to do."""

    lease_seconds: float
    leases: tuple[Lease, ...] = ()
    ops: tuple[Forwarded, ...] = ()
    lost: tuple[str, ...] = ()  # Cancelled or given to another: stop, and report nothing more.
    closed: tuple[str, ...] = ()  # The worktree is no longer wanted.
    dials: tuple[Dial, ...] = ()


class Report(Value):
    """A lease's events count from 1. The server keeps those that it lacks; with none, it only confirms the lease."""

    lease: int
    first: int
    events: tuple[Raw, ...] = ()


class Complaint(Value):
    """For the transcript, about a script or a push that ends when the task may have no lease."""

    text: Annotated[str, Meta(max_length=4000)]
    if_cancelled: TaskEnded | None = None  # Then it is only for a cancelled task, whose result this corrects.


class WorkerSummary(Value):
    id: str
    name: str
    version: str
    online: bool
    seen_at: float
    running: int
    agents: tuple[AgentOffer, ...] = ()
