"""A map of the context window."""

from collections.abc import Iterator

from tianshu_tui.engine.panels.panel import Panel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.prompt.context_usage import ContextUsage, describe_message
from tianshu_tui.protocol.panels import Map, Note, Row, Rows, Section


class ContextPanel(Panel):
    about = "A map of the window"

    def __init__(self) -> None:
        self._map = ContextUsage()

    def sections(self, engine: EngineState) -> Iterator[Section]:
        conversation, window = engine.session.conversation, engine.model.context_window
        self._map.catch_up(conversation)
        yield Map("Window", tuple(self._map.kinds), window, f"{conversation.tokens:,} of {window:,}")
        if largest := [(number, conversation.messages[number - 1]) for number in self._map.largest]:
            tokens_of = self._map.tokens_of
            rows = (Row(str(number), describe_message(item), f"{tokens_of(item):,}") for number, item in largest)
            yield Rows("Largest items", tuple(rows))
        yield Note(f"It compacts {engine.compaction_label}. /context pin N keeps an item through that.")
