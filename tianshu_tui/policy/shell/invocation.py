"""One program started by a command: how it is written, and what it would do."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from tianshu_tui.base.values import Value

Word = str | None  # None stands for any number of words that are only known once the command runs.
Words = tuple[Word, ...]


class Matched(str):
    """A word that a glob gave. Its place among its neighbours depends on the locale."""


class Invocation(Value):
    words: Words  # With the leading assignments.
    folder: Path | None  # None if only known once the command runs.
    inputs: Words = ()  # Redirected from.
    outputs: Words = ()  # Redirected to.
    fed: str | None = None  # The text of its heredoc.
    uses_variable: bool = False  # One that might hold a secret.


@dataclass(slots=True)
class Conduct:
    """Paths are as written, so relative to `folder`."""

    folder: Path | None
    read_only: bool = False
    allowed_as: list[Words] = field(default_factory=list)  # What an allow rule may match, outermost first.
    known_as: list[Words] = field(default_factory=list)  # What a deny or ask rule may match.
    prefix: tuple[str, ...] = ()  # What may be allowed for the session.
    hazards: set[str] = field(default_factory=set)  # Why it is hard to undo.
    prints_secrets: str = ""  # Why it might, whichever files it reads.
    prints_variable: bool = False  # One that might hold a secret. The sandbox withholds those that look it.
    lists: list[Word] = field(default_factory=list)  # Shows their names or sizes only.
    reads: list[Word] = field(default_factory=list)
    searches: list["Search"] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)  # Arguments of an unknown program, which may be paths.
    changes: list[Word] = field(default_factory=list)
    moves_folders: bool = False  # What it changes, it changes with all that is inside.
    outputs: list[Word] = field(default_factory=list)


class Walk(Value):
    """Every file below a folder is read, but for those that the patterns leave out."""

    start: str
    follow: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    exclude_folders: tuple[str, ...] = ()


class Listing(Value):
    """The files that this read-only command names are read."""

    words: tuple[str, ...]
    from_repository: bool = False  # Its names start at the top of the git repository.


Search = Walk | Listing


def program_of(word: Word) -> str:
    """`/usr/bin/git` and `GIT.EXE` are git, where it is a matter of being careful."""
    return PureWindowsPath(word or "").name.lower().removesuffix(".exe")


def known(words: Words) -> tuple[str, ...]:
    return tuple(word for word in words if word is not None)
