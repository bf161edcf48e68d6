"""Parses the two kinds of patch that models write: the `*** Begin Patch` envelope and unified diffs."""

import re
from itertools import pairwise
from typing import Literal

from msgspec import Struct, field

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.text import with_lf
from tianshu_tui.workspace.git.formats import unquote_name

_SECTION = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*)")
_NUMBERED = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@")
_UNSUPPORTED = re.compile(r"old mode |new file mode (?!100644)|GIT binary patch|Binary files |copy from ")
_FENCE = re.compile(r"```\w*")
_FORMAT_HELP = (
    "Write '*** Begin Patch', then for each file '*** Add File: PATH' with '+' lines, '*** Delete File: PATH', or "
    "'*** Update File: PATH' (then perhaps '*** Move to: PATH') with hunks of ' ', '-' and '+' lines, each opened by "
    "'@@'; then '*** End Patch'."
)


class PatchHunk(Struct):
    lines: list[tuple[str, str]] = field(default_factory=list)  # Pairs of " ", "-" or "+" and a line with its end.
    anchors: list[str] = field(default_factory=list)  # Lines that lead to it, such as a class and a method.
    position: int | None = None  # How many lines came before it in the file that the diff was made from.
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [text for mark, text in self.lines if mark != "+"]

    @property
    def new(self) -> list[str]:
        return [text for mark, text in self.lines if mark != "-"]


class FilePatch(Struct):
    kind: Literal["add", "update", "delete"]
    path: str
    move_to: str | None = None
    hunks: list[PatchHunk] = field(default_factory=list)


def parse_patch(text: str) -> list[FilePatch]:
    lines = with_lf(text).strip("\n").split("\n")
    if _FENCE.fullmatch(lines[0]) and lines[-1] == "```":
        lines = lines[1:-1]
    patches = _parse_envelope(lines) if any(_SECTION.match(line) for line in lines) else _parse_unified(lines)
    if not patches:
        raise ToolError(f"The patch names no file. {_FORMAT_HELP}")
    for patch in patches:
        patch.hunks = [hunk for hunk in patch.hunks if hunk.lines]
        if patch.kind == "update" and not patch.hunks and not patch.move_to:
            raise ToolError(f"The patch has no change for {patch.path}. {_FORMAT_HELP}")
        if patch.kind == "add" and any(hunk.old for hunk in patch.hunks):
            raise ToolError(f"Each line of the new file {patch.path} must start with '+'. Nothing was changed.")
    return patches


def _parse_envelope(lines: list[str]) -> list[FilePatch]:
    markers = [line.rstrip() for line in lines if line.rstrip() in ("*** Begin Patch", "*** End Patch")]
    if markers[-1:] == ["*** Begin Patch"]:
        raise ToolError("The patch has no '*** End Patch' and may be cut short, so nothing was changed. Send it whole.")
    patches: list[FilePatch] = []
    body: list[str] | None = None
    bodies: list[list[str]] = []
    for line in lines:
        if section := _SECTION.match(line):
            kinds: dict[str, Literal["add", "update", "delete"]] = {"A": "add", "U": "update", "D": "delete"}
            patches.append(FilePatch(kinds[section[1][0]], section[2].strip()))
            bodies.append(body := [])
        elif line.rstrip() == "*** End Patch":
            body = None
        elif body is None:
            if line.startswith(("+", "-", "@@")):
                raise _syntax_error(line)
        elif line.startswith("*** Move to:") and patches[-1].kind == "update":
            patches[-1].move_to = line.partition(":")[2].strip()
        else:
            body.append(line)
    for patch, body in zip(patches, bodies, strict=True):
        patch.hunks = _parse_hunks(body, "+" if patch.kind == "add" else " ")
    return patches


def _parse_unified(lines: list[str]) -> list[FilePatch]:
    def is_file_header(at: int) -> bool:
        following = lines[at + 1 : at + 3]
        return len(following) == 2 and following[0].startswith("+++ ") and following[1].startswith("@@")

    starts: list[int] = []
    in_header = False
    for at, line in enumerate(lines):
        if line.startswith("diff ") or (line.startswith("--- ") and not in_header and is_file_header(at)):
            starts.append(at)
            in_header = True
        elif line.startswith("@@"):
            in_header = False
    return [_parse_unified_file(lines[start:end]) for start, end in pairwise([*starts, len(lines)])]


def _parse_unified_file(lines: list[str]) -> FilePatch:
    body = next((at for at, line in enumerate(lines) if line.startswith("@@")), len(lines))
    if unsupported := next(filter(_UNSUPPORTED.match, lines[:body]), None):
        raise ToolError(f"A patch changes only text, not {unsupported!r}. Do that part with a command.")

    def header(start: str) -> str | None:
        values = (line.removeprefix(start).partition("\t")[0] for line in lines[:body] if line.startswith(start))
        return next((unquote_name(value.strip()) for value in values), None)

    hunks = _parse_hunks(lines[body:], " ")
    if source := header("rename from "):
        return FilePatch("update", source, header("rename to "), hunks)
    old, new = header("--- "), header("+++ ")
    if not old or not new:
        # Git gives an empty file no such headers.
        named = re.fullmatch(r"diff --git a/(.+) b/\1", lines[0])
        if not named or not (header("new file mode ") or header("deleted file mode ")):
            raise _syntax_error(lines[0])
        return FilePatch("add" if header("new file mode ") else "delete", named[1])
    if old.startswith(("a/", "/dev/null")) and new.startswith(("b/", "/dev/null")):
        old, new = old.removeprefix("a/"), new.removeprefix("b/")
    if new == "/dev/null":
        return FilePatch("delete", old, hunks=hunks)
    return FilePatch("add" if old == "/dev/null" else "update", new, hunks=hunks)


def _parse_hunks(lines: list[str], blank_mark: str) -> list[PatchHunk]:
    """A hunk's line counts are not used, because models get them wrong."""
    hunks = [PatchHunk()]
    blanks = 0  # Empty lines count only if more of the hunk follows; they have then lost their mark.
    for line in lines:
        hunk = hunks[-1]
        if line.startswith("@@"):
            if hunk.lines:
                hunks.append(hunk := PatchHunk())
            if numbers := _NUMBERED.match(line):
                hunk.position = max(0, int(numbers[1]) - (numbers[2] != "0"))
            elif anchor := line.strip("@ \t"):
                hunk.anchors.append(anchor)
        elif line.startswith((" ", "-", "+")):
            hunk.lines += [*[(blank_mark, "\n")] * blanks, (line[0], f"{line[1:]}\n")]
        elif line.startswith("\\ ") and hunk.lines:
            mark, text = hunk.lines.pop()
            hunk.lines.append((mark, text.removesuffix("\n")))
            hunk.at_end = True
        elif line.rstrip() == "*** End of File":
            hunk.at_end = True
        elif line:
            raise _syntax_error(line)
        blanks = 0 if line else blanks + 1
    return hunks


def _syntax_error(line: str) -> ToolError:
    return ToolError(f"The patch cannot be read at {line[:200]!r}, so nothing was changed. {_FORMAT_HELP}")
