"""Estimates token counts for text that no provider has counted yet."""

from typing import assert_never

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Message, Notice, Prefix, Reply, ToolResult, UserMessage
from tianshu_tui.providers.encoder import BYTES_PER_TOKEN, TOKENS_PER_IMAGE, notice_text

TOKENS_PER_MESSAGE = 8


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def estimate_tokens(item: Message | Prefix) -> int:
    match item:
        case Prefix():
            content = tokens_in(item.system) + len(dumps(item.tools)) // BYTES_PER_TOKEN
        case UserMessage():
            content = tokens_in(item.text) + TOKENS_PER_IMAGE * len(item.images)
        case Notice():
            content = tokens_in(notice_text(item))
        case Reply():
            calls = sum(tokens_in(call.id + call.name + call.arguments) + TOKENS_PER_MESSAGE for call in item.calls)
            content = tokens_in(item.text) + tokens_in(item.thinking) + calls
        case ToolResult():
            content = tokens_in(item.call_id + item.output) + TOKENS_PER_IMAGE * len(item.images)
        case _:
            assert_never(item)
    return content + TOKENS_PER_MESSAGE
