"""The three output formats. Stdout holds the result alone; progress goes to stderr."""

import contextlib
import math
import os
import sys

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import escape_controls, one_line
from tianshu_tui.headless.result import RunResult
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import Compacted, Delegated, GoalChanged, Reply, ToolResult, TurnJudged
from tianshu_tui.protocol.events import Announced, Event, RetryScheduled, TextStreamed

_LINE_BREAKS = {mark.encode(): b"\\u%04x" % ord(mark) for mark in "\x85\u2028\u2029"}
TITLE_CHARACTERS = 200


class Printer:
    """Prints progress on stderr."""

    def show(self, event: Event) -> None:
        match event:
            case ToolResult():
                title = one_line(event.title[:TITLE_CHARACTERS])
                error = "" if event.status == "ok" else event.output[:1000].partition("\n")[0]
                note(" ".join(filter(None, [f"[{event.tool}]", title, "-", event.summary or error or "ok"])))
            case Compacted() | TurnJudged() | GoalChanged() if headline(event):
                note(headline(event))
            case Delegated() if event.state != "queued":
                note(f"[subagent {event.number}] {one_line(event.title[:TITLE_CHARACTERS])} - {event.state}")
            case RetryScheduled():
                note(f"{event.reason} Retry {event.attempt} of {event.attempts} in {math.ceil(event.seconds)} s.")
            case Announced(level="info"):
                note(event.text)
            case Announced(level="warning"):
                note(f"Warning: {event.text}")

    def finish(self, result: RunResult) -> None:
        if error := result.exit_status[1]:
            note(f"Error: {error}")


class TextPrinter(Printer):
    """A terminal sees the text as it streams. A pipe gets only the final answer, so a retry repeats nothing."""

    def __init__(self) -> None:
        self.streams = sys.stdout.isatty()
        self._mid_line = False

    def show(self, event: Event) -> None:
        if not self.streams:
            if isinstance(event, Reply) and event.calls and event.text.strip():
                note(event.text.strip())
        elif isinstance(event, TextStreamed):
            _write(escape_controls(event.text).encode())
            self._mid_line = not event.text.endswith("\n")
        elif isinstance(event, Announced) and event.level == "output":
            _write(f"{escape_controls(event.text)}\n".encode())
        elif isinstance(event, Reply | RetryScheduled) and self._mid_line:
            _write(b"\n")
            self._mid_line = False
        super().show(event)

    def finish(self, result: RunResult) -> None:
        if result.answer and not self.streams:
            _write(escape_controls(result.answer).removesuffix("\n").encode() + b"\n")
        super().finish(result)


class JsonPrinter(Printer):
    def finish(self, result: RunResult) -> None:
        super().finish(result)
        _write_json(result.to_json())


class StreamJsonPrinter(Printer):
    def show(self, event: Event) -> None:
        _write_json(event)

    def finish(self, result: RunResult) -> None:
        super().finish(result)
        _write_json({"type": "result", **result.to_json()})


PRINTERS: dict[str, type[Printer]] = {"text": TextPrinter, "json": JsonPrinter, "stream-json": StreamJsonPrinter}


def note(text: str) -> None:
    """Prints a line on stderr. Progress is not worth failing for, so a closed or full stderr is ignored."""
    if sys.stderr:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{escape_controls(text)}\n".encode())


def _write_json(value: object) -> None:
    line = dumps(value)
    # These characters are legal inside a JSON string, but many line readers split on them.
    for mark, escape in _LINE_BREAKS.items():
        line = line.replace(mark, escape)
    _write(line + b"\n")


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
