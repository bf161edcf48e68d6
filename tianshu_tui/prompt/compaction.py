"""Shrinks a history, with methods of rising strength. Each takes messages and returns fewer or shorter ones.

A call and its result are kept or dropped together. Whatever the user has pinned is kept.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import one_line, shorten_line
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.tokens import estimate_tokens
from tianshu_tui.protocol.entries import Message, Notice, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.providers.encoder import BYTES_PER_TOKEN

SUMMARY_TOPIC = "summary"
WORK_TOPIC = "finished work"
MIN_DROPPED_TOKENS = 100
MAX_LISTED_CALLS = 30
ANSWER_CHARACTERS = 200

Group = tuple[Message, ...]  # A prompt, a notice, or a reply with its results.


def message_key(message: Message) -> str:
    """Identifies a message for pinning. The key is the same before and after a compaction."""
    content = message.call_id if isinstance(message, ToolResult) else message.text
    calls = [call.id for call in message.calls] if isinstance(message, Reply) else []
    return hashlib.sha256(dumps([type(message).__name__, content, *calls])).hexdigest()[:16]


def total_tokens(messages: Iterable[Message]) -> int:
    return sum(map(estimate_tokens, messages))


class HistoryShrinker(Value):
    room: int  # The tokens that the history should fit in afterwards.
    pins: Collection[str] = ()
    under_way: Collection[str] = ()  # The keys of the prompts that have not been answered in full.

    def without_stale_output(self, messages: Sequence[Message]) -> list[Message]:
        old, recent = self._split(messages, self.room // 3)
        latest = {message.topic: message for message in messages if isinstance(message, Notice)}
        current = [group for group in old if not self._is_outdated(group, latest)]
        return _flatten([*map(self._drop_output, current), *recent])

    def with_finished_work_collapsed(self, messages: Sequence[Message]) -> list[Message]:
        """Reduces each finished turn to its prompt, a list of its calls, and its answer."""
        old, recent = self._split(messages, self.room // 3)
        kept: list[Group] = []
        steps: list[Group] = []
        opening = _opening_length(old)
        for index, group in enumerate(old):
            first = group[0]
            if isinstance(first, Reply) and not first.calls and steps:
                kept += [*self._collapse(steps), group]
                steps = []
            elif steps or (len(group) > 1 and index >= opening):
                steps.append(group)
            else:
                kept.append(group)
        return _flatten([*kept, *steps, *recent])

    def summarized(self, messages: Sequence[Message], notes: Sequence[Notice], recent_tokens: int) -> list[Message]:
        """Keeps the first exchange, the user's prompts, pins and recent messages. `notes` replace all the rest."""
        old, recent = self._split(messages, recent_tokens)
        prompts = self._prompts_that_fit(old, recent)
        opening = _opening_length(old)

        def is_kept(index: int, group: Group) -> bool:
            is_anchor = index < opening and not isinstance(group[0], UserMessage)
            return self._is_pinned(group) or (is_anchor and total_tokens(self._drop_output(group)) < self.room // 10)

        kept = [
            self._drop_output(group) if is_kept(index, group) else prompts.get(index, ())
            for index, group in enumerate(old)
        ]
        fresh = {message.topic: message for message in (*messages, *notes) if isinstance(message, Notice)}
        kept, recent = ([g for g in part if g and not self._is_outdated(g, fresh)] for part in (kept, recent))
        return _flatten([*kept, tuple(notes), *recent])

    def forced_to_fit(self, messages: Sequence[Message]) -> list[Message]:
        """Drops whatever it must to fit in `room`, so that a summary can be requested after an overflow."""
        shrunk = self.with_finished_work_collapsed(self.without_stale_output(messages))
        groups = [tuple(_truncate(message, self.room // 8) for message in group) for group in _groups(shrunk)]
        excess = total_tokens(chain(*groups)) - self.room
        # The oldest steps go first, and what the user or an earlier summary said goes last.
        for index in sorted(range(len(groups) - 1), key=lambda index: not isinstance(groups[index][0], Reply)):
            if excess > 0:
                excess -= total_tokens(groups[index])
                groups[index] = ()
        return _flatten(groups)

    def _split(self, messages: Sequence[Message], recent_tokens: int) -> tuple[list[Group], list[Group]]:
        """Splits into old and recent groups. The last step is always recent, and is cut if it alone is too large."""
        groups = _groups(messages)
        last_step = max((index for index, group in enumerate(groups) if isinstance(group[0], Reply)), default=0)
        start, total = last_step, total_tokens(chain(*groups[last_step:]))
        while start and (total := total + total_tokens(groups[start - 1])) <= recent_tokens:
            start -= 1
        last_prompt = next((group for group in reversed(groups) if isinstance(group[0], UserMessage)), None)
        recent = [
            group if group is last_prompt else self._truncate_group(group, self.room // 2) for group in groups[start:]
        ]
        return groups[:start], recent

    def _truncate_group(self, group: Group, tokens: int) -> Group:
        if total_tokens(group) <= tokens:
            return group
        if isinstance(group[0], UserMessage):
            # It overflowed the window and was never answered. Kept whole, it would block every later prompt.
            return (_truncate(group[0], tokens),)
        share = max(tokens // len(group), MIN_DROPPED_TOKENS)
        return tuple(message if message_key(message) in self.pins else _truncate(message, share) for message in group)

    def _drop_output(self, group: Group) -> Group:
        def dropped(message: Message) -> Message:
            if not isinstance(message, ToolResult) or estimate_tokens(message) <= MIN_DROPPED_TOKENS:
                return message
            if message_key(message) in self.pins:
                return message
            summary = f" ({message.summary})" if message.summary else ""
            return replace(message, output=f"[Old output dropped{summary}. Call again if you need it.]", images=())

        return tuple(map(dropped, group))

    def _collapse(self, steps: list[Group]) -> Iterator[Group]:
        calls = []
        for group in steps:
            if isinstance(group[0], Reply) and not self._is_pinned(group):
                calls += [_call_line(result) for result in group if isinstance(result, ToolResult)]
            else:
                yield group
        if calls := list(dict.fromkeys(calls)):
            more = f"; and {len(calls) - MAX_LISTED_CALLS} earlier" if len(calls) > MAX_LISTED_CALLS else ""
            yield (Notice(WORK_TOPIC, f"Your calls here were: {'; '.join(calls[-MAX_LISTED_CALLS:])}{more}."),)

    def _prompts_that_fit(self, old: list[Group], recent: list[Group]) -> dict[int, Group]:
        """Prefers unfinished prompts, then the first one, then short ones, which are often standing instructions.

        The start of a prompt's answer is kept with it, or the model would take the prompt for one that still waits.
        """
        prompts = [index for index, group in enumerate(old) if isinstance(group[0], UserMessage)]
        latest = prompts[-1:] if not any(isinstance(group[0], UserMessage) for group in recent) else []
        kept, left = {index: old[index] for index in latest}, self.room
        for index in reversed(prompts):
            if index not in kept and left > MIN_DROPPED_TOKENS and message_key(old[index][0]) in self.under_way:
                kept[index] = (_truncate(old[index][0], left),)
                left -= total_tokens(kept[index])
        left = max(min(left, self.room // 2), self.room // 8)
        answers = _starts_of_answers(old)
        for index in latest:
            kept |= answers.get(index, {})
        for index in [*prompts[:1], *sorted(prompts, key=lambda index: (total_tokens(old[index]), -index))]:
            exchange = {index: old[index]} | answers.get(index, {})
            if index not in kept and (tokens := total_tokens(chain(*exchange.values()))) <= left:
                kept |= exchange
                left -= tokens
        return kept

    def _is_outdated(self, group: Group, latest: dict[str, Notice]) -> bool:
        notice = group[0]
        if not isinstance(notice, Notice) or notice.topic == WORK_TOPIC or self._is_pinned(group):
            return False
        return latest.get(notice.topic, notice) != notice

    def _is_pinned(self, group: Group) -> bool:
        return bool(self.pins) and any(message_key(message) in self.pins for message in group)


def _groups(messages: Sequence[Message]) -> list[Group]:
    groups: list[Group] = []
    for message in messages:
        if isinstance(message, ToolResult):
            groups[-1] += (message,)
        else:
            groups.append((message,))
    return groups


def _flatten(groups: Iterable[Group]) -> list[Message]:
    return list(chain.from_iterable(groups))


def _opening_length(groups: list[Group]) -> int:
    """How many groups lead up to the first prompt and its first reply, which anchor the cache and the task."""
    first = next((index for index, group in enumerate(groups) if isinstance(group[0], UserMessage)), -1)
    answered = first >= 0 and any(isinstance(group[0], Reply) for group in groups[first + 1 : first + 2])
    return first + 1 + answered


def _starts_of_answers(groups: list[Group]) -> dict[int, dict[int, Group]]:
    """For the index of each answered prompt: the index of the reply that ended its turn, and that reply cut short."""
    answers: dict[int, dict[int, Group]] = {}
    waiting: list[int] = []
    for index, (first, *results) in enumerate(groups):
        if isinstance(first, UserMessage):
            waiting.append(index)
        elif isinstance(first, Reply) and not results and first.stop == "complete" and first.text.strip():
            start = replace(first, text=shorten_line(first.text, ANSWER_CHARACTERS), thinking="")
            answers |= {prompt: {index: (start,)} for prompt in waiting}
            waiting = []
    return answers


def _call_line(result: ToolResult) -> str:
    outcome = "" if result.status == "ok" else f" ({result.status})"
    return f"{result.tool} {one_line(result.title[:80])}".strip() + outcome


def _truncate(message: Message, tokens: int) -> Message:
    if estimate_tokens(message) <= tokens:
        return message
    if isinstance(message, ToolResult):
        return replace(message, output=_cut_middle(message.output, tokens), images=())
    if isinstance(message, Reply):
        share = tokens // (len(message.calls) + 1)
        calls = tuple(_truncate_call(call, share) for call in message.calls)
        return replace(message, text=_cut_middle(message.text, share), thinking="", calls=calls)
    return replace(message, text=_cut_middle(message.text, tokens))


def _truncate_call(call: ToolCall, tokens: int) -> ToolCall:
    """Only as a last resort: a model that sees cut arguments in its own calls may imitate them."""
    if len(call.arguments) <= tokens * BYTES_PER_TOKEN:
        return call
    try:
        arguments = json.loads(call.arguments).items()
    except (ValueError, AttributeError, RecursionError):
        arguments = {}.items()
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in arguments}
    return replace(call, arguments=dumps({name: _cut_middle(text, tokens) for name, text in texts.items()}).decode())


def _cut_middle(text: str, tokens: int) -> str:
    data, half = text.encode(errors="replace"), max(tokens, MIN_DROPPED_TOKENS) * BYTES_PER_TOKEN // 2
    if len(data) <= 2 * half:
        return text
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{head}\n[Cut from the history to fit the context window. Work in smaller pieces.]\n{tail}"
