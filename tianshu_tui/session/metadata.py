"""Derives the metadata that session lists show, such as the title, from a session's log."""

import re
from collections import deque

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Delegated, Entry, ModelChosen, Reply, Spent, TurnEnded, UserMessage

TITLE_CHARACTERS = 80
PROMPTS_KEPT = 20
PROMPT_CHARACTERS = 160
ANSWER_CHARACTERS = 400


class SessionMetadata(Value):
    """Stored beside the log, from which it can always be rebuilt."""

    title: str = ""
    model: str = ""
    turns: int = 0
    ended: str = ""  # The last turn's outcome, or "running".
    folder: str = ""
    prompts: tuple[str, ...] = ()  # The start of each of the latest prompts.
    answer: str = ""  # The start of the last answer.


class MetadataBuilder:
    def __init__(self, title: str = "") -> None:
        self.title = title
        self.model = ""
        self.turns = 0
        self.ended = ""
        self._prompts: deque[str] = deque(maxlen=PROMPTS_KEPT)
        self._answer = ""
        self._fallback_title = ""  # For a session that has no prompt, but has run a command such as /review.

    def apply(self, entry: Entry) -> None:
        match entry:
            case UserMessage():
                self.title = self.title or _title_of(_request_of(entry))
                self.turns += self.ended != "running"
                self.ended, self._answer = "running", ""
                self._prompts.append(_first_characters(entry.shown, PROMPT_CHARACTERS))
            case Reply() if entry.text:
                self._answer = entry.text
            case Delegated():
                self._fallback_title = self._fallback_title or _first_characters(entry.title, TITLE_CHARACTERS)
            case Spent():
                self._fallback_title = self._fallback_title or entry.purpose
            case ModelChosen():
                self.model = entry.model
            case TurnEnded():
                self.ended = entry.outcome

    def meta(self, folder: str) -> SessionMetadata:
        title, answer = self.title or self._fallback_title, _first_characters(self._answer, ANSWER_CHARACTERS)
        return SessionMetadata(title, self.model, self.turns, self.ended, folder, tuple(self._prompts), answer)


def _request_of(message: UserMessage) -> str:
    """Where a command's arguments open the prompt, as with /plan, they say what is wanted without its name."""
    arguments = message.command.partition(" ")[2].strip()
    return arguments if arguments and message.text.startswith(arguments) else message.shown


def _title_of(prompt: str) -> str:
    """The first paragraph, with the next one if it only leads up to that."""
    first = re.split(r"(?<![:\s])[ \t\r]*\n\s*\n", prompt[:1000], maxsplit=1)[0]
    return _first_characters(first, TITLE_CHARACTERS) or _first_characters(prompt, TITLE_CHARACTERS)


def _first_characters(text: str, length: int) -> str:
    return one_line(text[:1000])[:length]
