"""A tool turns its input into an `Action`, which says what it would do before anything is done."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import field
from pydantic import ConfigDict

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.parsing import InputModel
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Entry, Image
from tianshu_tui.protocol.events import Emit


class ToolInput(InputModel):
    """A tool's arguments, as a pydantic model whose docstring is the tool's description.

    An old session goes on showing the model the old schema, so a later version may only add optional fields.
    """

    model_config = ConfigDict(extra="forbid")


class Command(Value):
    text: str
    cwd: Path
    outside_sandbox: bool = False


class Link(Value):
    """Another name for a file, which the policy judges too."""

    name: Path
    target: Path


class Site(Value):
    host: str  # In lower-case ASCII.
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (80, 443) else f"{host}:{self.port}"


class Effects(Value):
    """Paths are absolute, with links resolved. Reading a folder means listing or searching it."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    runs: Command | None = None
    fetches: Site | None = None
    links: tuple[Link, ...] = ()  # The names by which the call gave its paths, where those were links.
    mcp_server: str = ""

    @property
    def only_reads(self) -> bool:
        return bool(self.reads) and self == Effects(reads=self.reads, links=self.links)


class Output(Value):
    """Becomes the call's `ToolResult`. The `facts` are logged right behind it."""

    text: str
    summary: str = ""
    failed: bool = False
    diff: str = ""
    images: tuple[Image, ...] = ()
    facts: tuple[Entry, ...] = ()
    originals: tuple[tuple[Path, bytes | None], ...] = ()  # What a file tool's files held before; never logged.
    exit_code: int | None = None  # Of a command that ended by itself.
    job: int | None = None  # The background command that it is about.


class Interrupted(BaseException):
    """Raised in place of a cancellation by an action that has something to show for its time."""

    def __init__(self, output: Output) -> None:
        self.output = output


class CallContext(Value):
    call_id: str
    emit: Emit
    artifacts: Path  # This session's folder for long output and images; it may not exist yet.
    may_read: Callable[[Path], bool]  # Whether a file that a search comes across may be shown to the model.
    masker: Masker = field(default_factory=Masker)  # For what goes to an artifact or a terminal rather than the log.
    own: bool = False  # The user's own command: it keeps their editor, and its full screens are theirs alone.
    sandboxed: bool = False  # Where the call's command is to run.


class Action(Value):
    title: str
    effects: Effects
    run: Callable[[CallContext], Awaitable[Output]]
    preview: Callable[[], Awaitable[str]] | None = None  # The diff to approve; changes nothing.
    resolve: "Callable[[], Awaitable[Action]] | None" = None

    @classmethod
    def deferred(cls, title: str, reads: Effects, resolve: "Callable[[], Awaitable[Action]]") -> "Action":
        """For a tool that must read to learn what it would change. The policy judges the reading, then the outcome."""

        async def run(_: CallContext) -> Output:
            raise AssertionError("Only the action that it resolves to can run.")

        return cls(title, reads, run, resolve=resolve)


InputT = TypeVar("InputT", bound=ToolInput)


class Tool(Value, Generic[InputT]):
    """`plan` runs before the policy has been asked, so it may resolve paths but reads and changes nothing."""

    name: str
    input: type[InputT]
    plan: Callable[[InputT], Action]


AnyTool = Tool[Any]
