"""Notices when the model repeats itself. A repeat counts only while nothing new has happened."""

import os
import re
from collections import Counter
from typing import NamedTuple

from tianshu_tui.base.text import one_line
from tianshu_tui.protocol.entries import Entry, FilesChanged, FileSeen, Reply, ToolResult, UserMessage

# What differs between two runs that did the same: durations, clock times, addresses and the names of artifacts.
_INCIDENTAL = re.compile(r"\b(?:\d[\d.]{0,12} ?m?s\b|\d\d:\d\d:[\d.]+|0x[0-9a-f]{6,}|output-[0-9a-f]{8}|pytest-\d+)")
_WORD = re.compile(r"exit \d+|\w+")
_LONG_WAIT = re.compile(r'"action":\s*"wait"(?!.*"wait_s")|"wait_s":\s*[1-9]\d|\bsleep [1-9]\d')
_SEARCH = re.compile(r"\b(grep|pgrep|rg|which|command -v|test -\w)\b|\[ -\w ")
_SHOWN = 100


class Repeat(NamedTuple):
    times: int
    what: str


class LoopDetector:
    """A view of the log since the last prompt."""

    def __init__(self) -> None:
        self._arguments: dict[str, str] = {}
        self._step: list[tuple[ToolResult, str]] = []  # Each result, and the text by which repeats are compared.
        self._start_over()

    def _start_over(self) -> None:
        self._seen: set[int] = set()
        self._counts: Counter[int] = Counter()
        self._versions: set[tuple[str, str]] = set()
        self._restored: Counter[tuple[str, str]] = Counter()
        self._undone = 0
        self._undone_by = ""
        self._changed = False

    def apply(self, entry: Entry) -> None:
        match entry:
            case UserMessage():
                self._step = []
                self._start_over()
            case Reply():
                self._arguments, self._step = {call.id: call.arguments for call in entry.calls}, []
            case ToolResult():
                self._step.append((entry, entry.output))
            case FileSeen() if self._step and self._step[-1][0].tool == "read_file":
                # A repeated read alternates between a reference and the text, so compare the file's digest.
                self._step[-1] = (self._step[-1][0], entry.digest)
            case FilesChanged():
                versions = {(change.path, change.after) for change in entry.changes}
                if not versions <= self._versions:
                    self._restored.clear()
                    self._undone, self._changed = 0, True
                elif entry.by == "tool":
                    self._undo(versions)
                self._versions |= versions | {(change.path, change.before) for change in entry.changes}

    def _undo(self, versions: set[tuple[str, str]]) -> None:
        """Undoing several edits is normal. It is a loop only once the same version is restored a second time."""
        self._restored.update(versions)
        if again := [path for path, version in versions if self._restored[path, version] > 1]:
            self._undone = max(self._undone, 2) + 1
            self._undone_by = os.path.basename(min(again))

    @property
    def has_failures(self) -> bool:
        """Whether the step repeats a failure, which is no loop if a command changed files on the way."""
        return any(result.status == "failed" and self._counts[self._key(result, text)] for result, text in self._step)

    def review(self) -> Repeat | None:
        """Returns the most repeated call of the last step. Call it exactly once after each step."""
        results = {self._key(result, text): result for result, text in self._step if not self._is_polling(result)}
        # Changed files are progress, unless the same failing command changed them, such as by rewriting a report.
        tried = {hash(self._arguments.get(result.call_id)) for result in results.values() if result.status != "ok"}
        if not results.keys() <= self._seen or (self._changed and not tried <= self._seen):
            self._counts.clear()
        self._seen |= results.keys() | tried
        self._counts.update(results.keys())
        repeats = [Repeat(self._counts[key], _described(result)) for key, result in results.items()]
        if self._undone_by:
            repeats.append(Repeat(self._undone, f"edits to {self._undone_by} undid each other"))
        self._step, self._undone_by, self._changed = [], "", False
        return max(repeats, default=None)

    def _key(self, result: ToolResult, outcome: str) -> int:
        arguments = self._arguments.get(result.call_id, "")
        outcome = _INCIDENTAL.sub("", outcome)
        found_nothing = result.output == "[exit 1]" and _SEARCH.search(result.title)
        if result.status == "ok" or found_nothing:
            return hash((result.tool, arguments, outcome))
        # An error often quotes the arguments, so those words are ignored.
        quoted = set(_WORD.findall(arguments))
        return hash((result.tool, *(word for word in _WORD.findall(outcome) if word not in quoted)))

    def _is_polling(self, result: ToolResult) -> bool:
        if result.status != "ok" or not (result.tool == "bash" or result.summary == "running"):
            return False
        printed = result.tool == "job" and not result.output.startswith("[job ")
        return printed or _LONG_WAIT.search(self._arguments.get(result.call_id, "")) is not None


def _described(result: ToolResult) -> str:
    call = one_line(f"{result.tool} {result.title[:_SHOWN]}")
    if result.status == "ok":
        return f"`{call}` gave the same result"
    error = result.output.strip().partition("\n")[0][:_SHOWN]
    return f"`{call}` failed the same way ({error.rstrip('.')})"
