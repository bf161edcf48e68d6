"""Finds the part of the history that a provider refuses, by sending it with one part after another made plainer.

A refused request costs nothing. Only the change with which a request succeeds is logged, so a refusal that has
another cause, such as a wrong model id, leaves the history as it was.
"""

import re
from collections.abc import Iterator, Sequence

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import Message, Notice, Reply, Simplified, ToolResult, UserMessage
from tianshu_tui.protocol.errors import ProviderError

MAX_SINGLE_TRIALS = 8
_NAMES_THE_HISTORY = re.compile(
    r"messages?[.\[]\W?\d|input\[\d|content|image|vision|multimodal|tool.?(result|call|use)|function.?(call|name)"
    r"|signature|reasoning|thinking|inspection|sensitive|moderation|policy|flagged|special token|invalid.prompt"
    r"|utf-?8|unicode|web page \(HTTP 40[03]",
    re.IGNORECASE,
)


class RefusedHistory:
    def __init__(self) -> None:
        self.trial: Simplified | None = None  # The change to send the next request with.
        self._trials: Iterator[Simplified] = iter(())
        self._first_error: ProviderError | None = None

    def try_next(self, error: ProviderError, messages: Sequence[Message]) -> None:
        """Raises the first refusal, once there is nothing left to try."""
        if self._first_error is None:
            self._first_error = error
            self._trials = _trials(messages, bool(_NAMES_THE_HISTORY.search(str(error))))
        self.trial = next(self._trials, None)
        if self.trial is None:
            raise self._first_error

    def describe(self, messages: Sequence[Message]) -> str:
        assert self.trial
        message = messages[self.trial.places[0]]
        what = pluralize(len(self.trial.places), "earlier message")
        if len(self.trial.places) == 1 and isinstance(message, ToolResult):
            what = f"the result of {message.tool} {message.title}".rstrip()
        refusal = str(self._first_error).partition(" Check the ")[0]
        return f"{refusal}\nThe session goes on without the {self.trial.part} of {what}."


def _trials(messages: Sequence[Message], names_the_history: bool) -> Iterator[Simplified]:
    """The smallest losses come first."""
    # The provider accepted all that came before its last reply.
    start = next((place for place in reversed(range(len(messages))) if _is_answer(messages[place])), 0)
    prompts = [place for place in range(start, len(messages)) if isinstance(messages[place], UserMessage)]
    unanswered = messages[start : prompts[-1]] if prompts else ()
    if not (names_the_history or any(isinstance(it, UserMessage | ToolResult) for it in unanswered)):
        return  # A refusal that gives no hint is shown first, and looked into if the next prompt meets it too.
    pictured = tuple(i for i, it in enumerate(messages) if isinstance(it, UserMessage | ToolResult) and it.images)
    for places in dict.fromkeys([tuple(place for place in pictured if place >= start), pictured]):
        if places:
            yield Simplified("images", places)
    if reasoned := tuple(i for i, it in enumerate(messages) if isinstance(it, Reply) and (it.thinking or it.native)):
        yield Simplified("reasoning", reasoned)
    # The newest prompt is what the user wants answered, so it is never left out.
    suspects = [i for i in reversed(range(start, len(messages))) if i not in prompts[-1:] and _is_suspect(messages[i])]
    yield from (Simplified("text", (place,)) for place in suspects[:MAX_SINGLE_TRIALS])
    others = [place for place in suspects if not isinstance(messages[place], Reply)]
    for several in dict.fromkeys([tuple(others), tuple(suspects)]):
        if len(several) > 1:
            yield Simplified("text", several)


def _is_answer(message: Message) -> bool:
    return isinstance(message, Reply) and message.stop != "interrupted"


def _is_suspect(message: Message) -> bool:
    """A notice that is no attachment may hold the user's instructions, and the model must not work without those."""
    return not isinstance(message, Notice) or message.topic.startswith("@")
