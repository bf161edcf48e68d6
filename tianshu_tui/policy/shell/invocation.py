"""The types that describe one program of a command: how it is invoked, and what effects it would have."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from tianshu_tui.base.values import Value

Word = str | None  # None stands for any number of words that are only known once the command runs.
Words = tuple[Word, ...]


class GlobMatch(str):
    """A word that came from a glob. Its position among the other matches depends on the locale."""


class Invocation(Value):
    words: Words  # They include the leading variable assignments.
    folder: Path | None  # None if only known once the command runs.
    inputs: Words = ()  # The files after `<`.
    outputs: Words = ()  # The files after `>` or `>>`.
    heredoc: str | None = None
    uses_variable: bool = False  # It expands a variable that might hold a secret.


@dataclass(slots=True)
class ProgramEffects:
    """What one program would do. Paths are as written in the command, so they are relative to `folder`."""

    folder: Path | None
    read_only: bool = False
    allow_forms: list[Words] = field(default_factory=list)  # The forms that allow rules match, outermost first.
    deny_forms: list[Words] = field(default_factory=list)  # The forms that deny and ask rules match.
    prefix: tuple[str, ...] = ()  # The command prefix that the user can allow for the session.
    hazards: set[str] = field(default_factory=set)  # Why it is hard to undo.
    prints_secrets: str = ""  # How it might print a secret, other than by reading a file.
    prints_variable: bool = False  # It prints a variable. The sandbox withholds the ones that look secret.
    lists: list[Word] = field(default_factory=list)  # Files of which it shows only names or sizes.
    reads: list[Word] = field(default_factory=list)
    searches: list["FileSearch"] = field(default_factory=list)
    mentions: list[str] = field(default_factory=list)  # Arguments of an unknown program, which may be paths.
    changes: list[Word] = field(default_factory=list)
    recursive: bool = False  # It also changes everything inside the folders in `changes`.
    outputs: list[Word] = field(default_factory=list)


class FolderWalk(Value):
    """A search that reads every file under a folder, except those that the patterns exclude."""

    start: str
    follow: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    exclude_folders: tuple[str, ...] = ()


class ListedFiles(Value):
    """A search that reads the files which the read-only command in `words` lists."""

    words: tuple[str, ...]
    from_repository: bool = False  # The listed names are relative to the repository's root.


FileSearch = FolderWalk | ListedFiles


def program_name(word: Word) -> str:
    """Maps `/usr/bin/git` and `GIT.EXE` to `git`. Use it to find hazards, never to trust a program."""
    return PureWindowsPath(word or "").name.lower().removesuffix(".exe")


def known(words: Words) -> tuple[str, ...]:
    return tuple(word for word in words if word is not None)
