"""Separates thinking from the answer, for servers that leave both in the content."""

import re

_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought")} | {"[THINK]": "[/THINK]"}


class ThinkTags:
    """Only a tag that opens the reply counts, so that an answer can speak of these tags."""

    def __init__(self, text: list[str], thinking: list[str]) -> None:
        self._text, self._thinking = text, thinking
        self._held = ""  # It may be the start of a tag.
        self._closing = ""
        self._is_answering = False
        self.around: list[str] = []  # What stood before and after the thinking, to send it back as it came.

    def feed(self, piece: str) -> None:
        if self._is_answering:
            self._text.append(piece)
            return
        self._held += piece
        if not self.around:
            self._look_for_opening()
        if self._closing:
            self._look_for_closing()
        if self.around and not self._closing and (answer := self._held.lstrip()):
            self.around[1] += self._held.removesuffix(answer)
            self._begin_answer(answer)

    def finish(self) -> None:
        if self._held:
            (self._thinking if self._closing else self._text).append(self._held)
        if self.around or self._thinking:
            return
        # Some templates write the opening tag themselves, so the reply has only the closing one.
        thought, *rest = re.split(r"(?m)(^</think>\n+)", "".join(self._text), maxsplit=1)
        if rest and "<think>" not in thought and thought.count("```") % 2 == 0:
            self._thinking.append(thought)
            self._text[:], self.around = [rest[1]], ["<think>", rest[0]]

    def _look_for_opening(self) -> None:
        start = self._held.lstrip()
        if tag := next(filter(start.startswith, _TAGS), None):
            self._held, self._closing, self.around = start.removeprefix(tag), _TAGS[tag], [tag, _TAGS[tag]]
        elif not any(tag.startswith(start) for tag in _TAGS):
            self._begin_answer(self._held)

    def _look_for_closing(self) -> None:
        thought, found, rest = self._held.partition(self._closing)
        if found:
            self._closing = ""
        else:
            thought, rest = thought[: -len(self._closing)], thought[-len(self._closing) :]
        self._thinking.append(thought)
        self._held = rest

    def _begin_answer(self, text: str) -> None:
        self._text.append(text)
        self._held, self._is_answering = "", True
