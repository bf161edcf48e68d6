"""The operations ("ops") that a front end submits to an engine."""

from typing import Literal

from tianshu_tui.base.values import Tagged
from tianshu_tui.protocol.drafting import DraftOp
from tianshu_tui.protocol.hunks import HunkDecision
from tianshu_tui.protocol.modes import Mode


class Prompt(Tagged):
    """A message or a slash command. During a turn, a message steers the next step unless it is `queued`."""

    text: str
    queued: bool = False
    verbatim_from: int | None = None  # Text from this index on is quoted, and is not read as a command or an @mention.
    is_goal: bool = False
    is_message: bool = False  # It goes to the model, although it looks like a command.
    automatic: bool = False  # The engine wrote it, because background work ended.
    command: str = ""  # The slash command, as it was typed, that made `text`.

    @property
    def shown(self) -> str:
        return self.command or self.text


class Interrupt(Tagged):
    """Stops the running command or, if there is none or `everything` is set, the turn."""

    everything: bool = False


Verdict = Literal["allow", "allow_session", "skip", "cancel"]


class Approve(Tagged):
    request_id: str
    verdict: Verdict
    reason: str = ""


class Answer(Tagged):
    request_id: str
    text: str | None  # A choice or typed text; None if the question was dismissed.
    edited: str | None = None  # A plan as the user has rewritten it, in place of an answer.
    picked: tuple[int, ...] | None = None  # The positions, among the question's `restores`, of those that go back.


class SettleDiff(Tagged):
    request_id: str
    remarks: tuple[HunkDecision, ...] = ()


class CycleMode(Tagged):
    pass


class SetMode(Tagged):
    mode: Mode


class ResizeTerminal(Tagged):
    """The size of the area in which commands are shown."""

    columns: int
    rows: int


class TypeKeys(Tagged):
    """Sends keys to the running command's terminal. They are never logged."""

    keys: str


class BrowseRewind(Tagged):
    """Asks for the points to rewind to or, given a `name`, for a preview of that one. It waits for a running turn."""

    name: str = ""


class OpenPanel(Tagged):
    name: str  # Empty closes the cockpit.


class Quit(Tagged):
    pass


Response = Approve | Answer | SettleDiff
SessionOp = Prompt | DraftOp | Interrupt | CycleMode | SetMode | ResizeTerminal | TypeKeys | BrowseRewind | OpenPanel
Op = SessionOp | Response | Quit
