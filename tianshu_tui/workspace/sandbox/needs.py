"""Works out, from what a command printed, whether it needed `.env` or a hidden folder, which the user can allow."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tianshu_tui.config.paths import find_repository_root
from tianshu_tui.policy import disk
from tianshu_tui.policy.boundary import Boundary, below, is_within
from tianshu_tui.workspace.sandbox import home
from tianshu_tui.workspace.sandbox.dotenvs import names_in
from tianshu_tui.workspace.sandbox.layout import PathLayout

_MAX_CHARACTERS = 20_000
_NEARBY = 80
_DENIED = re.compile(r"(?i)permission denied|operation not permitted|EACCES|EPERM|not a (regular )?file")
# These come across every file of a folder, and have no need of this one.
_WALKER = re.compile(r"(\w?grep|rg|ag|find|tar|zip|rsync|du|diff|error: open)\b")
_UNSET = re.compile(
    r"(?i)KeyError|missing|not (set|found|defined|provided)|undefined|required|unset|unbound|must be|is empty"
)
_NOT_FOUND = re.compile(
    r"(?i)no such file|not (found|exist)|ENOENT|(can ?not|can't|could not) (find|open|read|resolve)"
    r"|git repository"
)
_PATH = re.compile(r"""(?<![\w.~/-])(?:file://)?((?:~|\.\.)?/[^\s'"`:,;()\[\]<>]+)""")


def needs_dotenv(output: str, dotenvs: Sequence[str]) -> bool:
    """Most programs silently skip a `.env` that they cannot read, and then complain of one of its variables."""
    output = output[-_MAX_CHARACTERS:]
    denials = [line for line in output.splitlines() if _DENIED.search(line) and not _WALKER.match(line)]
    if any(os.path.basename(path) in line for path in dotenvs for line in denials):
        return True
    # Some libraries report a variable's name in lower case.
    names = {f"(?i:{re.escape(name)})" if "_" in name else re.escape(name) for p in dotenvs for name in names_in(p)}
    found = re.finditer(rf"\b({'|'.join(names)})\b", output) if names else ()
    return any(_UNSET.search(output, max(0, each.start() - _NEARBY), each.end() + _NEARBY) for each in found)


def needed_folder(output: str, cwd: Path, boundary: Boundary) -> Path | None:
    """The repository, or else the folder, of a path that the command missed only because it is hidden."""
    for path in _missed_paths(output, cwd):
        rest = below(path, boundary.home)
        if not (rest and home.is_personal(rest.partition("/")[0]) and os.path.exists(path)):
            continue
        if boundary.can_read(path) or boundary.is_secret(path):
            continue
        folder = path if path.is_dir() else path.parent
        for choice in filter(None, (find_repository_root(folder), folder)):
            if can_be_shown(choice, boundary):
                return choice
    return None


def met_hidden_folder(output: str, boundary: Boundary, layout: PathLayout) -> bool:
    """Whether the sandbox kept the command from a path that an error names. Most missing files are just missing."""

    def is_hidden(path: Path) -> bool:
        return layout.access(str(path)) == "hidden" and not boundary.is_secret(path)

    # A new file can only be denied, and its folder then exists.
    may_be_new = bool(_DENIED.search(output[-_MAX_CHARACTERS:]))
    paths = filter(is_hidden, _missed_paths(output, boundary.project))
    return any(os.path.exists(path.parent if may_be_new else path) for path in paths)


def _missed_paths(output: str, cwd: Path) -> Iterator[Path]:
    lines = (line for line in output[-_MAX_CHARACTERS:].splitlines() if _NOT_FOUND.search(line) or _DENIED.search(line))
    for name in (name for line in lines for name in _PATH.findall(line.replace("\0", ""))):
        yield disk.resolve(cwd / os.path.expanduser(name.rstrip(".")))


def can_be_shown(folder: Path, boundary: Boundary) -> bool:
    holds_private = any(is_within(private, [folder]) for private in (boundary.home, *boundary.own))
    return not (holds_private or boundary.is_secret(folder / "any"))
