"""Divides what a session has spent among the kinds of content that its requests carried and produced."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.prompt.tokens import estimate_tokens, tokens_in
from tianshu_tui.protocol.entries import (
    USER_COMMAND_TOOL,
    Compacted,
    Entry,
    Message,
    Notice,
    Prefix,
    Reply,
    Spent,
    ToolResult,
    Usage,
    UserMessage,
)
from tianshu_tui.providers.models import Models
from tianshu_tui.session.ledger import WARMING
from tianshu_tui.session.log import Record

_RESULT_KINDS = {
    "read_file": "Files read",
    **dict.fromkeys(("grep", "glob", "ls", "search_code", "lsp"), "Search results"),
    **dict.fromkeys(("bash", "git", "run_tests", "job", USER_COMMAND_TOOL), "Command output"),
}
_PURPOSES = {WARMING: "Keeping the cache warm", "summary": "Summaries", "cut short": "Answers cut short"}


class _Contents(Value):
    """The estimated tokens of each kind in the context, at one record of the log."""

    prefix: Counter[str]
    history: Counter[str]
    sent: Counter[str]  # What the last step's request held, and so what the cache can hold.

    def after(self, entry: Entry) -> "_Contents":
        match entry:
            case Prefix():
                instructions = sum(tokens_in(notice.text) for notice in entry.includes)
                ours = estimate_tokens(entry) - instructions
                prefix = Counter({"System prompt and tools": ours, "Instructions": instructions})
                return _Contents(prefix, self.history, prefix)
            case Compacted():
                return _Contents(self.prefix, sum(map(_kinds_in, entry.messages), Counter()), self.prefix)
            case Reply():
                return _Contents(self.prefix, self.history + _kinds_in(entry), self.prefix + self.history)
            case UserMessage() | Notice() | ToolResult():
                return replace(self, history=self.history + _kinds_in(entry))
        return self


def cost_by_kind(records: Iterable[Record], models: Models) -> dict[str, float]:
    """Takes the records of every branch, oldest first. The costs add up to the session's, in the user's currency."""
    empty = _Contents(Counter(), Counter(), Counter())
    contents: dict[int, _Contents] = {}
    costs: dict[str, float] = {}
    for record in records:
        before, entry = contents.get(record.parent, empty), record.entry
        contents[record.id] = before.after(entry)
        if not (isinstance(entry, Reply | Spent) and entry.usage.input_tokens):
            continue
        if isinstance(entry, Spent):
            weights = {_PURPOSES.get(entry.purpose, "Subagents and other requests"): 1.0}
        else:
            weights = _weights(before, entry, record.at, models)
        for kind, cost in _divide(models.charge(entry.model, entry.usage, record.at), weights).items():
            costs[kind] = costs.get(kind, 0.0) + cost
    return {kind: cost for kind, cost in sorted(costs.items(), key=lambda item: -item[1]) if cost}


def _weights(contents: _Contents, reply: Reply, at: float, models: Models) -> dict[str, float]:
    """Cached tokens are the oldest ones. Where the prices are not known, every token weighs the same."""
    usage, whole = reply.usage, contents.prefix + contents.history
    hit_share = min(1.0, usage.cached_tokens / usage.input_tokens * whole.total() / (contents.sent.total() or 1))
    new = {kind: tokens - contents.sent[kind] * hit_share for kind, tokens in whole.items()}
    parts: list[tuple[Usage, Mapping[str, float]]] = [
        (Usage(usage.cached_tokens, usage.cached_tokens), contents.sent),
        (Usage(usage.input_tokens - usage.cached_tokens, written_tokens=usage.written_tokens), new),
        (Usage(output_tokens=usage.output_tokens), _kinds_in(reply)),
    ]
    prices = [models.listed_cost(reply.model, part, at) for part, _ in parts]
    weights: dict[str, float] = {}
    for (part, kinds), price in zip(parts, prices, strict=True):
        for kind, weight in _divide(price if any(prices) else part.input_tokens + part.output_tokens, kinds).items():
            weights[kind] = weights.get(kind, 0.0) + weight
    return weights


def _divide(amount: float, weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {kind: amount * weight / total for kind, weight in weights.items()} if total > 0 else {}


def _kinds_in(message: Message) -> Counter[str]:
    tokens = estimate_tokens(message)
    if isinstance(message, Reply):
        thinking, calls = tokens_in(message.thinking), sum(tokens_in(call.arguments) for call in message.calls)
        return Counter({"Thinking": thinking, "Edits and other calls": calls, "Replies": tokens - thinking - calls})
    if isinstance(message, ToolResult):
        return Counter({_RESULT_KINDS.get(message.tool, "Other tool results"): tokens})
    return Counter({"Your messages" if isinstance(message, UserMessage) else "Notices": tokens})
