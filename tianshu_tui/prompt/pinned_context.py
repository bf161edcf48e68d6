"""Tracks what must survive a compaction: pins, unfinished prompts, the todo list and the files used."""

from collections.abc import Callable
from pathlib import Path

from tianshu_tui.prompt.compaction import message_key
from tianshu_tui.protocol.entries import Entry, FileSeen, FileWritten, Notice, Pinned, TodoList, TurnEnded, UserMessage

MAX_LISTED_FILES = 40


class PinnedContext:
    def __init__(self, label: Callable[[Path], str]) -> None:
        self.pins: set[str] = set()
        self.under_way: set[str] = set()
        self._label = label
        self._todos = TodoList(())
        self._changed: dict[str, None] = {}  # Ordered by their last use.
        self._read: dict[str, None] = {}

    def apply(self, entry: Entry) -> None:
        match entry:
            case TodoList():
                self._todos = entry
            case FileWritten() | FileSeen():
                paths = self._changed if isinstance(entry, FileWritten) else self._read
                paths[entry.path] = paths.pop(entry.path, None)
            case UserMessage():
                self.under_way.add(message_key(entry))
            case TurnEnded(outcome="done"):
                self.under_way.clear()
            case Pinned():
                (self.pins.add if entry.pinned else self.pins.discard)(entry.key)

    def notices(self) -> list[Notice]:
        todos = "".join(f"\n- [{item.status}] {item.text}" for item in self._todos.items)
        texts = {
            "todo": todos and f"Your todo list:{todos}",
            "files changed": self._listing("Files you changed", list(self._changed)),
            "files read": self._listing("Files you read", [path for path in self._read if path not in self._changed]),
        }
        return [Notice(topic, text) for topic, text in texts.items() if text]

    def _listing(self, heading: str, paths: list[str]) -> str:
        more = f", and {len(paths) - MAX_LISTED_FILES} earlier" if len(paths) > MAX_LISTED_FILES else ""
        names = ", ".join(self._label(Path(path)) for path in paths[-MAX_LISTED_FILES:])
        return names and f"{heading}: {names}{more}"
