"""What a terminal and a server say to each other during a turn. Add fields with defaults, and rename nothing."""

from typing import Annotated

from msgspec import Meta, field

from tianshu_tui.base.values import Tagged, Value
from tianshu_tui.protocol.entries import Json, Message, Prefix, ToolCall
from tianshu_tui.protocol.errors import ProviderFault
from tianshu_tui.protocol.seams import Part

KEY_HEADER = "Tianshu-Key"  # 32 bytes in hex, new for each turn.
PING_SECONDS = 5  # The longest that a stream is silent.


class OfferedProvider(Value):
    name: str
    label: str
    rows: dict[str, Json]  # By model id: windows, limits and prices, as in the catalog.
    searches: bool = False


class Lineup(Value):
    default: str
    providers: tuple[OfferedProvider, ...]
    fallback: str | None = None


class Search(Value):
    model: str
    query: Annotated[str, Meta(max_length=1000)]


class Step(Value):
    """A request, as its difference from the one before. The first on a stream is the whole."""

    number: Annotated[int, Meta(ge=1, le=10**8)]
    model: str
    effort: str | None = None
    prefix: Prefix | None = None
    kept: Annotated[int, Meta(ge=0)] = 0  # So many of the earlier messages come before `messages`.
    messages: tuple[Message, ...] = ()
    pictures: dict[str, tuple[str, str]] = field(default_factory=dict)  # By an image's `path`: media type, base64.


class Wanted(Tagged):
    """One call of the step's reply. Its type informs; the terminal's policy goes by what the call would really do."""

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
    """Carries the fingerprint of the body that the provider was sent, as its difference from the one before."""

    kept: int
    segments: tuple[tuple[str, int], ...]


class StepFailed(Tagged):
    fault: ProviderFault
    message: str


ServerEvent = Part | Wanted | ReadWanted | WriteWanted | EditWanted | CommandWanted | McpWanted | StepEnded | StepFailed


class Pending(Value):
    """With no events and nobody working, the step has to be posted again, whole."""

    events: tuple[ServerEvent, ...] = ()
    working: bool = False
