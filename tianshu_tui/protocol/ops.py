"""What a front end asks of an engine."""

from dataclasses import dataclass
from typing import Literal

from tianshu_tui.protocol.drafting import DraftOp
from tianshu_tui.protocol.hunks import Remark


@dataclass(frozen=True, slots=True)
class Prompt:
    """A message or a slash command. During a turn, a message steers the next step unless it is `queued`."""

    text: str
    queued: bool = False
    verbatim_from: int | None = None  # From here on it quotes outside text, in which nothing is a mention.


@dataclass(frozen=True, slots=True)
class Interrupt:
    """Stops the running command or, if there is none or `everything` is set, the turn."""

    everything: bool = False


Verdict = Literal["allow", "allow_session", "skip", "cancel"]


@dataclass(frozen=True, slots=True)
class Approve:
    request_id: str
    verdict: Verdict
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Answer:
    request_id: str
    text: str | None  # A choice or typed text; None if the question was dismissed.


@dataclass(frozen=True, slots=True)
class SettleDiff:
    request_id: str
    remarks: tuple[Remark, ...] = ()


@dataclass(frozen=True, slots=True)
class CycleMode:
    pass


@dataclass(frozen=True, slots=True)
class ResizeTerminal:
    """The size of the area in which commands are shown."""

    columns: int
    rows: int


@dataclass(frozen=True, slots=True)
class TypeKeys:
    """For the running command's terminal. They are never logged."""

    keys: str


@dataclass(frozen=True, slots=True)
class BrowseRewind:
    """Asks, once no turn is running, for the points to go back to; with one's name, for its preview."""

    name: str = ""


@dataclass(frozen=True, slots=True)
class OpenPanel:
    name: str  # Empty closes the cockpit.


@dataclass(frozen=True, slots=True)
class Quit:
    pass


Response = Approve | Answer | SettleDiff
SessionOp = Prompt | DraftOp | Interrupt | CycleMode | ResizeTerminal | TypeKeys | BrowseRewind | OpenPanel
Op = SessionOp | Response | Quit
