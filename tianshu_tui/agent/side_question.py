"""Asks the model a question beside the conversation. It reads the cache, and only its cost is logged."""

import time
from contextlib import aclosing
from copy import copy

from msgspec.structs import replace

from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Notice, Reply, Spent, ToolResult, UserMessage
from tianshu_tui.protocol.errors import TianshuError

PURPOSE = "side question"
_ORDER = Notice(PURPOSE, "This is a side question. Answer briefly. Call no tool.")


async def ask_aside(requests: Requests, question: str) -> str:
    """A turn may be running, so this has its own connection and its own copy of the conversation."""
    journal, models = requests.journal, requests.models.sibling()
    await requests.models.mask_key(requests.model)
    conversation = _with_question(requests, journal.masker.mask(question))
    warmer = replace(requests.warmer, enabled=False, _task=None)
    aside = replace(requests, conversation=conversation, models=models, warmer=warmer, _cut_at=0)
    reply = Reply()
    requests.warmer.used_at = time.time()  # This request caches the whole history again, so none of it may be dropped.
    try:
        async with aclosing(aside.stream(await aside.prepare(conversation.messages))) as parts:
            async for part in parts:
                if isinstance(part, Reply):
                    reply = part
    except TurnStopped as stop:  # It is the question that the budget stops, and not the turn.
        raise TianshuError(stop.ending.reason) from None
    finally:
        requests.warmer.used_at = time.time()
        models.end_turn()
    journal.record(Spent(PURPOSE, aside.choice.model, reply.usage))
    if reply.calls or not reply.text.strip():
        return f"{reply.text}\n\nThe model cannot answer without its tools. Ask in an ordinary prompt.".strip()
    return reply.text.strip()


def _with_question(requests: Requests, question: str) -> Conversation:
    original = requests.conversation
    conversation = copy(original)
    conversation.messages, conversation.sent_notices = [*original.messages], {**original.sent_notices}
    conversation.unanswered = {**original.unanswered}
    conversation.apply(requests.choice)
    for call in original.unanswered.values():
        conversation.apply(ToolResult(call.id, call.name, "It has not finished yet."))
    if conversation.prefix is None or conversation.cache_is_lost:
        conversation.apply(requests.freeze())
    conversation.apply(_ORDER)
    conversation.apply(UserMessage(question))
    return conversation
