"""Where the project ends, and which places in it are not ordinary."""

import os
import re
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.tools import Link

_DEPENDENCIES_ANYWHERE = re.compile(r"/(site-packages|dist-packages|node_modules|pkg/mod|lib/python3[.\d]*)/")
_DEPENDENCIES_AT_HOME = (
    ".cargo/registry/", ".cargo/git/", ".rustup/toolchains/", ".m2/repository/", ".gradle/caches/modules-2/",
    ".nuget/packages/", ".pub-cache/hosted/", ".gem/ruby/", ".local/share/gem/ruby/",
)  # fmt: skip
_DEPENDENCIES_OF_THE_SYSTEM = (
    "/usr/include/", "/usr/local/include/", "/usr/local/go/", "/usr/lib/go/", "/usr/lib/gcc/", "/usr/lib/ruby/",
    "/var/lib/gems/", "/opt/homebrew/include/", "/opt/homebrew/Cellar/", "/Library/Developer/CommandLineTools/",
    "/usr/bin/", "/usr/local/bin/", "/etc/os-release/", "/usr/lib/os-release/", "/proc/cpuinfo/", "/proc/meminfo/",
)  # fmt: skip


class Boundary(Value, kw_only=True):
    """All absolute, with links resolved."""

    project: Path
    extra: tuple[Path, ...] = ()  # Folders that count as the project.
    readable: tuple[Path, ...] = ()  # Folders that can be read as if they did.
    own: tuple[Path, ...] = ()  # Tianshu's config, credentials and sessions.
    home: Path  # The user's.
    allow_outside: bool = False
    links: tuple[Link, ...] = ()

    @property
    def roots(self) -> tuple[Path, ...]:
        return (self.project, *self.extra)

    def names_of(self, path: Path) -> list[Path]:
        """The path itself, and what it is called through the known links."""
        rests = ((link.name, below(path, link.target)) for link in self.links)
        return [path, *(name / rest for name, rest in rests if rest is not None)]

    def can_write(self, path: Path) -> bool:
        return self.allow_outside or within(path, self.roots)

    def can_read(self, path: Path) -> bool:
        return self.can_write(path) or within(path, self.readable) or self._is_dependency(path)

    def is_secret(self, path: Path) -> bool:
        return is_secret(path, below(path, self.home)) or (self._is_own(path) and not within(path, self.readable))

    def protects(self, path: Path) -> str:
        """What a write here would tamper with, if anything."""
        if self._is_own(path):
            return "Tianshu's own settings"
        relative = (below(path, self.project) or path.as_posix()).lower()
        # Windows drops the dots and spaces that end a name.
        names = [name.rstrip(". ") for name in relative.split("/")]
        if ".git" in names:
            return "git's own files"
        return "Tianshu's own settings" if ".tianshu" in names and relative != ".tianshu/notebook.md" else ""

    def shown(self, path: Path) -> str:
        return below(path, self.project) or str(path)

    def _is_own(self, path: Path) -> bool:
        if not within(path, self.own):
            return False
        # A project may itself be kept in one of these folders.
        kept_there = within(self.project, self.own) and self.project not in self.own
        return not (kept_there and within(path, (self.project,)))

    def _is_dependency(self, path: Path) -> bool:
        text = f"{path.as_posix()}/"
        return (
            bool(_DEPENDENCIES_ANYWHERE.search(text))
            or text.startswith(_DEPENDENCIES_OF_THE_SYSTEM)
            or f"{below(path, self.home)}/".startswith(_DEPENDENCIES_AT_HOME)
        )


def below(path: Path, folder: Path) -> str | None:
    """The path from the folder on, with forward slashes. `Path.relative_to` is too slow for every file of a search."""
    text, start = str(path) + os.sep, str(folder).rstrip(os.sep) + os.sep
    if not os.path.normcase(text).startswith(os.path.normcase(start)):
        return None
    return text[len(start) : -1].replace(os.sep, "/")


def within(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(below(path, folder) is not None for folder in folders)
