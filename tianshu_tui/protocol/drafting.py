"""The ops and events that serve a draft while it is being written. None of them reaches the model or the log."""

from typing import Literal

from tianshu_tui.base.values import Tagged, Value


class OpenPrompt(Tagged):
    """Answered by `PromptOpened`."""


class Remember(Tagged):
    """Adds to the project's history of prompts."""

    text: str


class Complete(Tagged):
    """Answered by `Completed`, unless a newer one overtakes it."""

    kind: Literal["command", "file"]
    query: str  # What has been typed behind the / or the @.


class TakeBack(Tagged):
    """The last prompt that still waits comes back as `PromptReturned`; else the answer is `NothingWaited`."""


class PasteImage(Tagged):
    """Answered by `ImagePasted`, if there is an image."""

    pasted: str = ""  # What the terminal pasted for a dropped file; empty for the clipboard.


class PromptOpened(Tagged):
    history: tuple[str, ...]  # Oldest first.
    keys: dict[str, tuple[str, ...]]  # Those that the user has rebound.


class Completion(Value):
    label: str
    marks: tuple[int, ...] = ()  # Where the typed characters are in the label.
    note: str = ""
    written: str = ""  # What replaces the query and its / or @. It ends in a space unless more must follow directly.
    runs: bool = False  # It is a whole command.


class Completed(Tagged):
    request: Complete
    completions: tuple[Completion, ...]


class ImagePasted(Tagged):
    pasted: str
    label: str


class NothingWaited(Tagged):
    pass


DraftOp = OpenPrompt | Remember | Complete | TakeBack | PasteImage
DraftEvent = PromptOpened | Completed | ImagePasted | NothingWaited
