"""Reads AGENTS.md and CLAUDE.md: the user's, the project's, nested ones, and the files that they import with `@`."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Entry, FileSeen, Notice, Prefix
from tianshu_tui.workspace.files.text import read_text

TOPIC = "instructions:"
FILE_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
OTHER_AGENTS_FILES = (".claude/CLAUDE.md", ".codex/AGENTS.md")
MAX_BYTES = 128 * 1024  # For one folder's files together with their imports.
MAX_IMPORT_DEPTH = 5

_APPENDED_TOPIC = f"{TOPIC}command line"
_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")


class Instructions:
    """A subfolder's instructions apply from the moment the model touches a file under it."""

    def __init__(self, paths: Paths, appended: str, may_read: Callable[[Path], bool], warn: Callable[[str], None]):
        self._paths = paths
        self._appended = appended
        self._appended_earlier = ""
        self._may_read = may_read
        self._warn = warn
        self._initial_folders = self._folders_down_to(paths.launch)
        self._visited_folders = dict.fromkeys(self._initial_folders)
        self._unread_folders: list[Path] = []

    def apply(self, entry: Entry) -> None:
        for notice in entry.includes if isinstance(entry, Prefix) else [entry]:
            if isinstance(notice, Notice) and notice.topic == _APPENDED_TOPIC:
                self._appended_earlier = notice.text
        if isinstance(entry, FileSeen) and (parent := Path(entry.path).parent) not in self._visited_folders:
            new = [folder for folder in self._folders_down_to(parent) if folder not in self._visited_folders]
            self._visited_folders.update(dict.fromkeys(new))
            self._unread_folders += new

    def standing(self) -> list[Notice]:
        """Returns the instructions for the prefix: the user's, and those of the launch folder and its parents."""
        return self._notices(self._initial_folders)

    def read_all(self) -> list[Notice]:
        self._unread_folders.clear()
        return self._notices(self._visited_folders)

    def read_new(self) -> list[Notice]:
        folders, self._unread_folders = self._unread_folders, []
        return list(self._folder_notices(folders))

    def _notices(self, folders: Iterable[Path]) -> list[Notice]:
        own = _InstructionReader(lambda _: True, self._warn).read(self._user_files())
        notices = [Notice(f"{TOPIC}user", f"# The user's standing instructions\n{own}")] if own else []
        notices += self._folder_notices(folders)
        if appended := self._appended or self._appended_earlier:
            notices.append(Notice(_APPENDED_TOPIC, appended))
        return notices

    def _user_files(self) -> list[Path]:
        ours = [self._paths.home / name for name in FILE_NAMES[:2]]
        theirs = [Path.home() / name for name in OTHER_AGENTS_FILES]
        return [path for path in ours if os.path.isfile(path)] or [path for path in theirs if os.path.isfile(path)][:1]

    def _folder_notices(self, folders: Iterable[Path]) -> Iterator[Notice]:
        project = self._paths.project
        for folder in folders:
            if text := _InstructionReader(self._may_read, self._warn).read(folder / name for name in FILE_NAMES):
                place = "this project" if folder == project else f"{folder.relative_to(project).as_posix()}/"
                yield Notice(f"{TOPIC}{place}", f"# Instructions for {place}\n{text}")

    def _folders_down_to(self, folder: Path) -> list[Path]:
        chain = [*reversed(folder.parents), folder]
        return [each for each in chain if each.is_relative_to(self._paths.project)]


class _InstructionReader:
    """Reads files and their imports, each once, within one budget."""

    def __init__(self, may_read: Callable[[Path], bool], warn: Callable[[str], None]) -> None:
        self._may_read = may_read
        self._warn = warn
        self._seen: set[Path] = set()
        self._bytes_left = MAX_BYTES

    def read(self, files: Iterable[Path]) -> str:
        texts = (text for file in files for text in self._with_imports(file, depth=0))
        return "\n\n".join(dict.fromkeys(filter(None, texts)))

    def _with_imports(self, file: Path, depth: int) -> Iterator[str]:
        if depth > MAX_IMPORT_DEPTH or not os.path.isfile(file) or (real := file.resolve()) in self._seen:
            return
        self._seen.add(real)
        text = self._read_file(real, Path(os.path.realpath(file.parent), file.name))
        yield f"## {file.name}\n{text}" if depth and text else text
        for match in _IMPORT.finditer(_CODE.sub("", text)):
            name = match[1].replace("\\ ", " ").rstrip(".,;:)。，")
            yield from self._with_imports(real.parent / os.path.expanduser(name), depth + 1)

    def _read_file(self, file: Path, name: Path) -> str:
        if not (self._may_read(file) and (name == file or self._may_read(name))):
            self._warn(f"Left {file} out of the instructions: it is a secret, denied, or outside the project.")
            return ""
        try:
            if (size := file.stat().st_size) > self._bytes_left:
                self._warn(f"Left {file} out of the instructions: a folder's may total {MAX_BYTES // 1024} KB.")
                return ""
            self._bytes_left -= size
            if not (text := read_text(file, MAX_BYTES)) and size > len(codecs.BOM_UTF32):
                self._warn(f"Left {file} out of the instructions: it is not a text file.")
            return text.strip()
        except OSError as error:
            self._warn(f"Cannot read the instructions in {file}: {error.strerror}.")
            return ""
