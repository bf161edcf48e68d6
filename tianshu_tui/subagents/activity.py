"""Tracks what a subagent really did, from its log, to check that against what it reports."""

import re
from collections import deque
from pathlib import Path

from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.entries import CheckRan, FileWritten, PermissionDecided, Reply, ToolResult
from tianshu_tui.protocol.events import Event
from tianshu_tui.subagents.orders import Order, OrderResult

_TITLE_CHARACTERS = 100
_PARTIAL_CHARACTERS = 1000
_FILE_NAME = re.compile(r"[\w./-]*\w\.\w+|[\w.-]+/[\w./-]*\w")


class SubagentActivity:
    def __init__(self) -> None:
        self.answer = ""
        self.written: set[Path] = set()
        self.has_changed = False  # Whether it made a call that may have changed anything.
        self.calls: deque[str] = deque(maxlen=5)
        self._last_words = ""
        self._check = ""  # How the last check since the last edit went.
        self._seen_names: set[str] = set()  # The names of the files that its calls came across.

    def apply(self, event: Event) -> None:
        match event:
            case Reply():
                self.answer, self._last_words = event.text, event.text or self._last_words
            case ToolResult():
                title = one_line(event.title[:_TITLE_CHARACTERS])
                self.calls.append(f"{event.tool} {title}{'' if event.status == 'ok' else f' ({event.status})'}")
                if event.status == "ok":
                    self._seen_names |= _names(f"{event.title} {event.output}")
            case PermissionDecided(allowed=True, mutating=True):
                self.has_changed = True
            case FileWritten():
                self.written.add(Path(event.path))
                self._check = ""
            case CheckRan():
                self._check = event.outcome

    @property
    def partial(self) -> str:
        calls = f"Its last calls: {'; '.join(self.calls)}." if self.calls else ""
        words = f"Its last words: {self._last_words[:_PARTIAL_CHARACTERS]}" if self._last_words else ""
        return f"{calls} {words}".strip()

    def counts_as_pass(self, order: Order, result: OrderResult | None) -> bool:
        """Whether the log supports the result. This is what the routing scores count."""
        if result is None:
            return False
        if order.kind == "patch_proposal":
            return result.success and self._check == "passed"
        if order.kind == "verify" and self._check:
            return self._check == ("passed" if result.success else "failed")
        cited = [_names(evidence) for evidence in result.evidence]
        return any(cited) and all(names & self._seen_names for names in cited if names)


def _names(text: str) -> set[str]:
    words = (word for word in text.split() if len(word) < 300)
    return {name.rpartition("/")[2] for word in words for name in _FILE_NAME.findall(word)}
