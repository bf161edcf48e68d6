"""The MCP servers, and the calls to them."""

from collections import Counter, deque
from collections.abc import Iterator

from tianshu_tui.base.text import pluralize
from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel, duration
from tianshu_tui.engine.state import EngineState
from tianshu_tui.extensions.mcp.setup import NO_SERVER, overview
from tianshu_tui.policy.mcp import server_of
from tianshu_tui.protocol.entries import PermissionDecided, ToolResult
from tianshu_tui.protocol.panels import Note, Row, Rows, Section, Tone
from tianshu_tui.session.log import Record

_TONES: dict[str, Tone] = {"connected": "good", "connecting": "fair", "failed": "poor"}


class McpPanel(Panel):
    about = "MCP servers, and the calls to them"

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._calls: deque[Row] = deque(maxlen=ROWS_KEPT)
        self._decided_at = 0.0

    def add(self, record: Record) -> None:
        entry = record.entry
        if isinstance(entry, PermissionDecided):
            self._decided_at = record.at
        elif isinstance(entry, ToolResult) and (server := server_of(entry.tool)):
            self._counts[server] += 1
            figure = duration(max(record.at - self._decided_at, 0)) if entry.status == "ok" else entry.status
            tone: Tone = "plain" if entry.status == "ok" else "poor"
            self._calls.appendleft(Row(server, entry.tool.split("__", 2)[-1], figure, tone))

    def sections(self, engine: EngineState) -> Iterator[Section]:
        if not (servers := list(overview(engine.session.mcp))):
            yield Note(NO_SERVER)
            return
        rows = (
            Row(name, f"{state}, {use}", pluralize(self._counts[name], "call"), _TONES.get(state, "plain"))
            for name, state, use, _ in servers
        )
        yield Rows("Servers", tuple(rows), "/debug mcp says why")
        yield from (Note(problem, name) for name, state, _, problem in servers if state == "failed")
        if self._calls:
            yield Rows("Calls", tuple(self._calls))
