"""The messages between a client and a server during a turn. Add fields with defaults, and rename nothing."""

from typing import Annotated

from msgspec import Meta, field

from tianshu_tui.base.values import Tagged, Value
from tianshu_tui.protocol.entries import Json, Message, Prefix, ToolCall
from tianshu_tui.protocol.errors import ProviderFault
from tianshu_tui.protocol.interfaces import StreamPart

KEY_HEADER = "Tianshu-Key"  # 32 bytes in hex, new for each turn.
PING_SECONDS = 5  # An idle stream sends a ping this often.


class OfferedProvider(Value):
    name: str
    label: str
    rows: dict[str, Json]  # By model id: windows, limits and prices, as in the catalog.
    searches: bool = False


class ServerModelList(Value):
    default: str
    providers: tuple[OfferedProvider, ...]
    fallback: str | None = None


class Search(Value):
    model: str
    query: Annotated[str, Meta(max_length=1000)]


class Step(Value):
    """A model request, sent as its difference from the previous one. The first on a stream is complete."""

    number: Annotated[int, Meta(ge=1, le=10**8)]
    model: str
    effort: str | None = None
    prefix: Prefix | None = None
    kept: Annotated[int, Meta(ge=0)] = 0  # How many of the previous request's messages precede `messages`.
    messages: tuple[Message, ...] = ()
    pictures: dict[str, tuple[str, str]] = field(default_factory=dict)  # By an image's `path`: media type, base64.
    max_tokens: Annotated[int, Meta(ge=1, le=10**8)] | None = None


class Wanted(Tagged):
    """A tool call for the client to run. The subclass is only a hint: the client's policy judges the call itself."""

    call: ToolCall


class ReadWanted(Wanted):
    pass


class WriteWanted(Wanted):
    pass


class EditWanted(Wanted):
    pass


class CommandWanted(Wanted):
    pass


class McpWanted(Wanted):
    pass


class StepEnded(Tagged):
    """Carries the fingerprint of the body that the provider was sent, as its difference from the previous one."""

    kept: int
    segments: tuple[tuple[str, int], ...]


class StepFailed(Tagged):
    fault: ProviderFault
    message: str


ServerEvent = (
    StreamPart | Wanted | ReadWanted | WriteWanted | EditWanted | CommandWanted | McpWanted | StepEnded | StepFailed
)


class PendingEvents(Value):
    """The events that a client missed. If there are none and `working` is false, it posts the whole step again."""

    events: tuple[ServerEvent, ...] = ()
    working: bool = False
