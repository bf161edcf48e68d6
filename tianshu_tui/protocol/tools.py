"""The interface of tools. A tool turns its input into an `Action`, which declares its effects before it runs."""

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
    """A symbolic link by which a call named a file. The policy judges both paths."""

    name: Path
    target: Path


class Site(Value):
    host: str  # In lower-case ASCII.
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (80, 443) else f"{host}:{self.port}"


class Effects(Value):
    """What a call would touch. Paths are absolute, with links resolved. Listing or searching a folder reads it."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    runs: Command | None = None
    fetches: Site | None = None
    links: tuple[Link, ...] = ()
    mcp_server: str = ""

    @property
    def only_reads(self) -> bool:
        return bool(self.reads) and self == Effects(reads=self.reads, links=self.links)


class Output(Value):
    """What an action returns. It becomes the call's `ToolResult`, and the `facts` are logged right after that."""

    text: str
    summary: str = ""
    failed: bool = False
    diff: str = ""
    images: tuple[Image, ...] = ()
    facts: tuple[Entry, ...] = ()
    originals: tuple[tuple[Path, bytes | None], ...] = ()  # The files' bytes before an edit. They are never logged.
    exit_code: int | None = None  # It is set only if a command ended by itself.
    piped_codes: dict[int, int] = field(default_factory=dict)  # Of checks before a pipe, by where they start.
    job: int | None = None  # The number of the background job that the output is about.


class Interrupted(BaseException):
    """An action raises this in place of `CancelledError` when it has partial output to report."""

    def __init__(self, output: Output) -> None:
        self.output = output


class CallContext(Value):
    call_id: str
    emit: Emit
    artifacts: Path  # This session's folder for long output and images; it may not exist yet.
    may_read: Callable[[Path], bool]  # Whether a file that a search comes across may be shown to the model.
    masker: Masker = field(default_factory=Masker)  # It masks text that bypasses the log, such as an artifact's.
    own: bool = False  # The user typed the command, so it keeps their editor, and the model sees no full screen of it.
    sandboxed: bool = False  # Whether the call's command runs in the sandbox.
    read_only: bool = False  # The sandbox then lets it change nothing in the project, and gives it no network.


class Action(Value):
    title: str
    effects: Effects
    run: Callable[[CallContext], Awaitable[Output]]
    preview: Callable[[], Awaitable[str]] | None = None  # It returns the diff to approve, and changes nothing.
    resolve: "Callable[[], Awaitable[Action]] | None" = None

    @classmethod
    def deferred(cls, title: str, reads: Effects, resolve: "Callable[[], Awaitable[Action]]") -> "Action":
        """Makes an action that must read to learn what it would change. The policy judges the read, then the change."""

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
