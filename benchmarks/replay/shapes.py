"""A session's shape: its steps, pauses and sizes, with no text. Sizes are in tokens."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from tianshu_tui.prompt.tokens import tokens_in
from tianshu_tui.protocol.entries import Compacted, Prefix, Reply, ToolResult, UserMessage
from tianshu_tui.session.log import SessionLog

ABRIDGED_READS = ("unchanged", "changes only")  # The summaries of a read that was answered with a reference.


class RecordedCall(Struct):
    kind: str = "other"
    arguments: int = 0
    result: int = 0
    file: int | None = None
    seen: float = 0.0  # The share of a read that was read before.
    failed: bool = False


class RecordedStep(Struct):
    gap: float = 0.0  # Seconds since the step before.
    prompt: int = 0
    thinking: int = 0
    prose: int = 0
    compacted: bool = False
    calls: list[RecordedCall] = []


class Shape(Struct):
    steps: list[RecordedStep]
    instructions: int = 0


def read_shapes(path: Path) -> list[Shape]:
    """Takes a file with one shape a line, or a folder of stored sessions."""
    if path.is_dir():
        logs = sorted([*path.glob("*.jsonl"), *path.glob("*/*.jsonl")])
        shapes = [_shape_of(SessionLog(log, print)) for log in logs if log.name != "cache-log.jsonl"]
    else:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shapes = msgspec.json.Decoder(Shape).decode_lines(data)
    return [shape for shape in shapes if shape.steps]


def _shape_of(log: SessionLog) -> Shape:
    prefix = next((record.entry for record in log.branch() if isinstance(record.entry, Prefix)), Prefix("", ()))
    return Shape(list(_steps_of(log)), sum(tokens_in(notice.text) for notice in prefix.includes))


def _steps_of(log: SessionLog) -> Iterator[RecordedStep]:
    step, last_at = RecordedStep(), None
    calls: dict[str, RecordedCall] = {}
    files: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for record in log.branch():
        match entry := record.entry:
            case UserMessage():
                step.prompt += max(1, tokens_in(entry.text))
            case Compacted() if not entry.cache_expired:
                step.compacted = True
            case Reply():
                calls = {call.id: RecordedCall(arguments=tokens_in(call.arguments)) for call in entry.calls}
                step.gap, step.prose, step.calls = (
                    record.at - (last_at or record.at),
                    tokens_in(entry.text),
                    [*calls.values()],
                )
                # Some providers bill reasoning that they show only a summary of.
                unshown = entry.usage.output_tokens - step.prose - sum(call.arguments for call in step.calls)
                step.thinking = max(tokens_in(entry.thinking), unshown) if entry.thinking else 0
                yield step
                step, last_at = RecordedStep(), record.at
            case ToolResult() if call := calls.get(entry.call_id):
                call.result, call.failed = tokens_in(entry.output), entry.status != "ok"
                if entry.tool == "read_file":
                    call.kind, call.file = "read", files.setdefault(entry.title, len(files))
                    # A plain agent would have got the whole text, which is taken to be as long as the last time.
                    if entry.summary in ABRIDGED_READS and (size := sizes.get(entry.title, 0)) > call.result:
                        call.seen, call.result = 1 - (entry.summary != "unchanged") * call.result / size / 2, size
                    sizes[entry.title] = call.result
