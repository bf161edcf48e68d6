"""The ops and events that serve a draft while it is being written. None of them reaches the model or the log."""

import re
from dataclasses import dataclass
from typing import Literal

# It stands for a pasted image by the start of its artifact's name, and so outlasts a rewind or a restart.
IMAGE_LABEL = re.compile(r"\[Image ([0-9a-f]{8})\]")


@dataclass(frozen=True, slots=True)
class OpenPrompt:
    """Answered by `PromptOpened`."""


@dataclass(frozen=True, slots=True)
class Remember:
    """Adds to the project's history of prompts."""

    text: str


@dataclass(frozen=True, slots=True)
class Complete:
    """Answered by `Completed`, unless a newer one overtakes it."""

    kind: Literal["command", "file"]
    query: str  # What has been typed behind the / or the @.


@dataclass(frozen=True, slots=True)
class TakeBack:
    """The last prompt that still waits comes back as `PromptReturned`; else the answer is `NothingWaited`."""


@dataclass(frozen=True, slots=True)
class PasteImage:
    """Answered by `ImagePasted`, if there is an image."""

    pasted: str = ""  # What the terminal pasted for a dropped file; empty for the clipboard.


@dataclass(frozen=True, slots=True)
class PromptOpened:
    history: tuple[str, ...]  # Oldest first.
    keys: dict[str, tuple[str, ...]]  # Those that the user has rebound.


@dataclass(frozen=True, slots=True)
class Completion:
    label: str
    marks: tuple[int, ...] = ()  # Where the typed characters are in the label.
    note: str = ""
    written: str = ""  # What replaces the query and its / or @. It ends in a space unless more must follow directly.
    runs: bool = False  # It is a whole command.


@dataclass(frozen=True, slots=True)
class Completed:
    request: Complete
    completions: tuple[Completion, ...]


@dataclass(frozen=True, slots=True)
class ImagePasted:
    pasted: str
    label: str


@dataclass(frozen=True, slots=True)
class NothingWaited:
    pass


DraftOp = OpenPrompt | Remember | Complete | TakeBack | PasteImage
DraftEvent = PromptOpened | Completed | ImagePasted | NothingWaited
