"""The base class of the cockpit's panels, and their helpers."""

from collections.abc import Iterator

from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import Compacted, Message, Prefix, Reply
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.panels import Note, Section
from tianshu_tui.session.log import Record

ROWS_KEPT = 100
NO_REQUEST = Note("No request has been answered in this session yet.")


class Panel:
    about: str  # Shown in the completions of /cockpit.

    def add(self, record: Record) -> None:
        """Gets each record of the branch once, oldest first."""

    def sections(self, engine: EngineState) -> Iterator[Section]:
        """Called several times a second, so its work must not grow with the session."""
        raise NotImplementedError


def sections_of(panel: Panel, engine: EngineState) -> tuple[Section, ...]:
    try:
        return tuple(panel.sections(engine))
    except TianshuError as error:
        return (Note(str(error)),)


class StepClock:
    """Times model requests from the log. A request is sent as soon as its last message has been logged."""

    def __init__(self) -> None:
        self.sent_at = 0.0

    def add(self, record: Record) -> float | None:
        """For a reply, the seconds that it took."""
        seconds = max(record.at - self.sent_at, 0) if isinstance(record.entry, Reply) and self.sent_at else None
        if isinstance(record.entry, Message | Prefix | Compacted):
            self.sent_at = record.at
        return seconds


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"
