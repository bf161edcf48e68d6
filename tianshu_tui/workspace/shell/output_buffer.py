"""Stores a command's output: its head and tail for the model, and all of it in a file once it is long."""

import os
from contextlib import suppress
from io import BufferedRandom
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.base.masking import MaskedStream, Masker
from tianshu_tui.base.text import pluralize
from tianshu_tui.workspace.shell.folding import Folder

HEAD_CHARACTERS = 10_000
TAIL_CHARACTERS = 20_000
FILE_BYTES = 32 << 20
_MIN_FOLDED_CHARACTERS = 400  # The note that says so is nearly half as long.
_RECENT_CHARACTERS = 16_000
_FILE_HEAD_BYTES = 1 << 20
_FILE_TAIL_BYTES = 4 << 20
_DROPPED = "\n[… output was dropped here to keep this file small …]\n".encode()


class Excerpt:
    """The head and tail of a text of any length."""

    def __init__(self) -> None:
        self.characters = self.newlines = 0
        self._head = self._tail = ""

    def add(self, text: str) -> None:
        self.characters += len(text)
        self.newlines += text.count("\n")
        room = HEAD_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[max(room, len(text) - TAIL_CHARACTERS) :])[-TAIL_CHARACTERS:]

    def text(self, location_note: str) -> str:
        if self.characters <= HEAD_CHARACTERS + TAIL_CHARACTERS:
            return self._head + self._tail
        # Cut between lines, unless that would cost much of the text.
        head = self._head[: self._head.rfind("\n", HEAD_CHARACTERS // 2) + 1 or None]
        tail = self._tail[self._tail.find("\n", 0, TAIL_CHARACTERS // 2) + 1 :]
        if lines := self.newlines - head.count("\n") - tail.count("\n"):
            amount = pluralize(lines, "line")
        else:
            amount = pluralize(self.characters - len(head) - len(tail), "character")
        head = head.removesuffix("\n")
        return f"{head}\n[… {amount} left out; {location_note}]\n{tail}"


class OutputBuffer:
    def __init__(self, artifacts: Path, *maskers: Masker, folds: bool = False) -> None:
        self._folder = Folder() if folds else None
        self._folded = Excerpt()
        self._masked = [MaskedStream(masker) for masker in maskers]
        self._path = artifacts / f"output-{os.urandom(4).hex()}.txt"
        self._location_note = f"the whole output is in {self._path}"
        self.recent = ""
        self._unread = Excerpt()
        self._unsaved = ""
        self._file: BufferedRandom | None = None
        self._saving = True
        self._is_saved = False

    def add(self, text: str, *, final: bool = False) -> None:
        for stream in self._masked:
            text = stream.feed(text, final=final)
        self._unread.add(text)
        if self._folder:
            self._folded.add(self._folder.feed(text) + (self._folder.flush() if final else ""))
        self.recent = (self.recent + text[-_RECENT_CHARACTERS:])[-_RECENT_CHARACTERS:]
        if not self._saving:
            return
        self._unsaved += text
        if self._file or len(self._unsaved) > HEAD_CHARACTERS + TAIL_CHARACTERS or self._folding_pays:
            try:
                self._save()
                self._is_saved = True
            except OSError as error:
                self._is_saved = False
                self._location_note = f"they could not be saved: {error.strerror}"
                self.close()

    def take(self) -> str:
        """Returns the text added since the last call."""
        if self._folder:
            self._folded.add(self._folder.flush())
        unread, folded, folds = self._unread, self._folded, self._folding_pays and self._is_saved
        self._unread, self._folded = Excerpt(), Excerpt()
        if not folds:
            return unread.text(self._location_note)
        text = folded.text(self._location_note).rstrip("\n")
        return f"{text}\n[Passing, progress and repeated lines are left out; {self._location_note}]"

    @property
    def _folding_pays(self) -> bool:
        return bool(self._folder) and self._unread.characters - self._folded.characters > _MIN_FOLDED_CHARACTERS

    def close(self) -> None:
        self._saving, self._unsaved = False, ""
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _save(self) -> None:
        if not self._file:
            make_private_folder(self._path.parent)
            self._path.touch(PRIVATE_FILE, exist_ok=False)
            self._file = self._path.open("r+b")
        data, self._unsaved = self._unsaved.encode(), ""
        if self._file.tell() + len(data) > FILE_BYTES:
            _drop_middle(self._file)
            self._location_note = f"the start and the last megabytes are in {self._path}"
        self._file.write(data)
        self._file.flush()


def _drop_middle(file: BufferedRandom) -> None:
    file.seek(-_FILE_TAIL_BYTES, os.SEEK_END)
    tail = file.read().decode(errors="ignore").encode()  # Either cut may fall inside a character.
    file.seek(0)
    file.seek(len(file.read(_FILE_HEAD_BYTES).decode(errors="ignore").encode()))
    file.write(_DROPPED + tail)
    file.truncate()
