"""The ops and events of the prompt box: history, completion and images. None reaches the model or the log."""

from typing import Literal

from tianshu_tui.base.values import Tagged, Value


class OpenPrompt(Tagged):
    """Answered by `PromptOpened`."""


class Remember(Tagged):
    """Adds to the project's history of prompts."""

    text: str


class Complete(Tagged):
    """Answered by `Completed`, unless a newer request arrives first."""

    kind: Literal["command", "file"]
    query: str  # What has been typed after the / or the @.


class TakeBack(Tagged):
    """Withdraws the last queued prompt. Answered by `PromptReturned`, or by `NothingWaited` if there is none."""


class PasteImage(Tagged):
    """Answered by `ImagePasted`, if there is an image."""

    pasted: str = ""  # What the terminal pasted for a dropped file; empty for the clipboard.


class PromptOpened(Tagged):
    history: tuple[str, ...]  # Oldest first.
    keys: dict[str, tuple[str, ...]]  # The keys that the user has rebound.


class Completion(Value):
    label: str
    marks: tuple[int, ...] = ()  # Where the typed characters are in the label.
    note: str = ""
    written: str = ""  # What replaces the query and its / or @. It ends in a space unless more must follow directly.
    runs: bool = False  # It is a complete command, which can be run as it is.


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
