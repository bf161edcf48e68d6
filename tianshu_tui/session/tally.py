"""What lists of sessions say about one."""

from tianshu_tui.protocol.entries import Entry, ModelChosen, TurnEnded, UserMessage
from tianshu_tui.session.store import Meta

TITLE_CHARACTERS = 80


class Tally:
    def __init__(self) -> None:
        self.title = ""
        self.model = ""
        self.turns = 0
        self.ended = ""

    def apply(self, entry: Entry) -> None:
        match entry:
            case UserMessage():
                self.title = self.title or " ".join(entry.text[:1000].split())[:TITLE_CHARACTERS]
                self.turns += self.ended != "running"
                self.ended = "running"
            case ModelChosen():
                self.model = entry.model
            case TurnEnded():
                self.ended = entry.outcome

    def meta(self, folder: str) -> Meta:
        return Meta(self.title, self.model, self.turns, self.ended, folder)
