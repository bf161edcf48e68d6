"""What lists of sessions say about one."""

from collections import deque

from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Delegated, Entry, ModelChosen, Reply, Spent, TurnEnded, UserMessage

TITLE_CHARACTERS = 80
PROMPTS_KEPT = 20
PROMPT_CHARACTERS = 160
ANSWER_CHARACTERS = 400


class Meta(Value):
    """A summary for lists. It can always be made again from the log."""

    title: str = ""
    model: str = ""
    turns: int = 0
    ended: str = ""  # The last turn's outcome, or "running".
    folder: str = ""
    prompts: tuple[str, ...] = ()  # How the latest ones begin.
    answer: str = ""  # How the last one begins.


class Tally:
    def __init__(self) -> None:
        self.title = ""
        self.model = ""
        self.turns = 0
        self.ended = ""
        self._prompts: deque[str] = deque(maxlen=PROMPTS_KEPT)
        self._answer = ""
        self._errand = ""  # Names a session in which nothing was asked, but a command such as /review has run.

    def apply(self, entry: Entry) -> None:
        match entry:
            case UserMessage():
                self.title = self.title or _beginning(entry.text, TITLE_CHARACTERS)
                self.turns += self.ended != "running"
                self.ended, self._answer = "running", ""
                self._prompts.append(_beginning(entry.text, PROMPT_CHARACTERS))
            case Reply() if entry.text:
                self._answer = entry.text
            case Delegated():
                self._errand = self._errand or _beginning(entry.title, TITLE_CHARACTERS)
            case Spent():
                self._errand = self._errand or entry.purpose
            case ModelChosen():
                self.model = entry.model
            case TurnEnded():
                self.ended = entry.outcome

    def meta(self, folder: str) -> Meta:
        title, answer = self.title or self._errand, _beginning(self._answer, ANSWER_CHARACTERS)
        return Meta(title, self.model, self.turns, self.ended, folder, tuple(self._prompts), answer)


def _beginning(text: str, length: int) -> str:
    return one_line(text[:1000])[:length]
