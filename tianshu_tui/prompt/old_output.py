"""Takes old tool output out of a history whose cache is gone, and saves it in files that the model can read."""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.prompt.compaction import message_key
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Message, Reply, ToolResult

RECENT_TOKENS = 2000
SMALLEST_DROPPED_TOKENS = 200  # The note that replaces an output has a price too.
_USERS_WORDS = ("ask_user", "plan_submit")  # These results hold what the user said.


def old_outputs(messages: Sequence[Message], pins: Collection[str]) -> dict[int, ToolResult]:
    """The results that may be dropped, by their index. What the model has not seen yet is never among them."""
    found, later_tokens, was_seen = {}, 0, False
    for index, message in reversed(list(enumerate(messages))):
        was_seen = was_seen or isinstance(message, Reply)
        later_tokens += (tokens := estimate_tokens(message)) if was_seen else 0
        is_old = was_seen and later_tokens > RECENT_TOKENS and tokens > SMALLEST_DROPPED_TOKENS
        if is_old and isinstance(message, ToolResult) and message.tool not in _USERS_WORDS:
            found[index] = message
    return {index: result for index, result in found.items() if message_key(result) not in pins}


def moved_to_file(result: ToolResult, artifacts: Path) -> ToolResult:
    """Raises `OSError` if the text cannot be saved."""
    text = "\n".join([result.output, *(f"[Image: {image.path}]" for image in result.images)]).encode(errors="replace")
    path = artifacts / f"old-{hashlib.sha256(text).hexdigest()[:10]}.txt"
    write_private(path, text, durably=False)
    summary = f" ({result.summary})" if result.summary else ""
    return replace(result, output=f"[Old output dropped{summary}. It is saved in {path}]", images=())
