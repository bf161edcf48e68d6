"""Writes a line for each turn that changed something. The lines derive from the log, so they follow a rewind."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.base.atomic_write import write_atomically
from tianshu_tui.base.text import escape_controls, one_line
from tianshu_tui.knowledge.memory.redaction import redact
from tianshu_tui.protocol.entries import FilesChanged, TurnEnded, UserMessage
from tianshu_tui.rewind.checkpoints.versions import unescape_path
from tianshu_tui.session.log import Record
from tianshu_tui.workspace.search.ignoring import IgnoreRules, ignore_lines

TAIL_LINES = 6
LINE_CHARACTERS = 300
PROMPT_CHARACTERS = 120
LISTED_FILES = 4

_HEADER = b"<!-- tianshu-notebook 1 -->\n"
# This .gitignore ignores itself, and leaves the folder's settings, skills and commands to be committed.
_IGNORE = b"/.gitignore\n/notebook.md\n"


class Notebook:
    """Its methods raise `OSError`."""

    def __init__(self, project: Path) -> None:
        self.path = project / ".tianshu" / "notebook.md"
        self._ignore = self.path.with_name(".gitignore")
        self._project = project

    def lines_for(self, records: Sequence[Record]) -> list[str]:
        """Returns a line for each turn in `records` whose changes have not been reverted."""
        reverted = {at for record in records if isinstance(record.entry, FilesChanged) for at in record.entry.reverses}
        turns: list[tuple[float, str, dict[str, None]]] = []
        in_turn = False
        for record in records:
            match record.entry:
                case UserMessage(text=prompt) if not in_turn:
                    turns.append((record.at, prompt, {}))
                    in_turn = True
                case TurnEnded():
                    in_turn = False
                case FilesChanged(by="tool" | "command", changes=changes) if turns and record.id not in reverted:
                    turns[-1][2].update(dict.fromkeys(unescape_path(change.path) for change in changes))
        return [self._line(at, prompt, list(paths)) for at, prompt, paths in turns if paths]

    def tail(self) -> list[str]:
        if not self.path.is_file() or self._has_symlink():
            return []
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 4 * TAIL_LINES * LINE_CHARACTERS))
            lines = file.read().decode("utf-8-sig", "replace").splitlines()
        return [redact(line)[:LINE_CHARACTERS] for line in lines if line.startswith("- ")][-TAIL_LINES:]

    def add(self, lines: Sequence[str]) -> None:
        if not lines or self._has_symlink():
            return
        self.path.parent.mkdir(exist_ok=True)
        if not IgnoreRules(ignore_lines(self._ignore)).is_ignored(self.path.name, False):
            _append(self._ignore, b"/notebook.md\n" if self._ignore.exists() else _IGNORE)
        header = b"" if self.path.exists() else _HEADER
        _append(self.path, header + "".join(f"{line}\n" for line in lines).encode())

    def remove(self, lines: Sequence[str]) -> None:
        """Removing the last line also deletes the files that were created for the notebook."""
        if not lines or not self.path.is_file() or self._has_symlink():
            return
        gone, rest = [line.encode() for line in lines], []
        for line in reversed(self.path.read_bytes().splitlines(keepends=True)):
            if line.rstrip() in gone:
                gone.remove(line.rstrip())
            else:
                rest.append(line)
        if (kept := b"".join(reversed(rest))) != _HEADER:
            write_atomically(self.path, kept, durably=False)
            return
        self.path.unlink()
        if self._ignore.is_file() and self._ignore.read_bytes() == _IGNORE:
            self._ignore.unlink()
        if not os.listdir(self.path.parent):
            self.path.parent.rmdir()

    def _line(self, at: float, prompt: str, paths: list[str]) -> str:
        asked = redact(one_line(prompt[: 10 * PROMPT_CHARACTERS]))
        if len(asked) > PROMPT_CHARACTERS:
            asked = f"{asked[:PROMPT_CHARACTERS]}…"
        names = ", ".join(path.removeprefix(f"{self._project}{os.sep}") for path in paths[:LISTED_FILES])
        more = f" and {len(paths) - LISTED_FILES} more" if len(paths) > LISTED_FILES else ""
        line = f'- {time.strftime("%Y-%m-%d %H:%M", time.localtime(at))} "{asked}": {names}{more}'
        return escape_controls(line).replace("\n", " ").rstrip()

    def _has_symlink(self) -> bool:
        """A symlink in a cloned repository must not make us read or write elsewhere."""
        return any(path.is_symlink() for path in (self.path.parent, self.path, self._ignore))


def _append(path: Path, data: bytes) -> None:
    with path.open("a+b") as file:
        file.seek(max(0, file.tell() - 1))
        file.write(data if file.read(1) in (b"", b"\n") else b"\n" + data)
