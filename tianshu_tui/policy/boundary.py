"""Says which paths are inside the project, and which of them are secret or protected."""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import slug
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.tools import Link

_DEPENDENCY_FOLDERS = re.compile(r"/(site-packages|dist-packages|node_modules|pkg/mod|lib/python3[.\d]*)/")
_HOME_DEPENDENCIES = (
    ".cargo/registry/", ".cargo/git/", ".rustup/toolchains/", ".m2/repository/", ".gradle/caches/modules-2/",
    ".nuget/packages/", ".pub-cache/hosted/", ".gem/ruby/", ".local/share/gem/ruby/",
)  # fmt: skip
_SYSTEM_DEPENDENCIES = (
    "/usr/include/", "/usr/local/include/", "/usr/local/go/", "/usr/lib/go/", "/usr/lib/gcc/", "/usr/lib/ruby/",
    "/var/lib/gems/", "/opt/homebrew/include/", "/opt/homebrew/Cellar/", "/Library/Developer/CommandLineTools/",
    "/usr/bin/", "/usr/local/bin/", "/etc/os-release/", "/usr/lib/os-release/", "/proc/cpuinfo/", "/proc/meminfo/",
)  # fmt: skip


class Boundary(Value, kw_only=True):
    """Every path is absolute, with symlinks resolved."""

    project: Path
    extra: tuple[Path, ...] = ()  # Folders that count as the project.
    readable: tuple[Path, ...] = ()  # Folders outside the project that may be read.
    own: tuple[Path, ...] = ()  # Tianshu's config, credentials and sessions.
    home: Path  # The user's home folder.
    allow_outside: bool = False
    links: tuple[Link, ...] = ()
    granted_secrets: tuple[Path, ...] = ()  # Secret files that the sandbox lets commands use.
    hook_folders: tuple[Path, ...] = ()  # The project's folders of git hooks, which change only with approval.
    toolchains: tuple[Path, ...] = ()  # The libraries and sources of installed compilers and runtimes.
    all_storage: Path | None = None  # Where each project's sandbox keeps its `/tmp` and its caches.

    @property
    def roots(self) -> tuple[Path, ...]:
        return (self.project, *self.extra)

    @property
    def storage(self) -> Path | None:
        return _storage_paths(self.all_storage, self.project)[0] if self.all_storage else None

    @property
    def temp(self) -> Path | None:
        """Where the project's own `/tmp` is on the disk."""
        return _storage_paths(self.all_storage, self.project)[1] if self.all_storage else None

    def is_temp(self, path: Path) -> bool:
        return self.temp is not None and below(path, self.temp) is not None

    def in_private_temp(self, path: Path) -> Path | None:
        """Where a path under `/tmp` leads in the sandbox on Linux. A project or a home folder there stays itself."""
        if sys.platform != "linux" or path.parts[:2] != ("/", "tmp") or not self.temp or is_within(path, self.roots):
            return None
        top, shown = Path(*path.parts[:3]), (*self.roots, *self.readable, *self.own, self.home)
        if len(path.parts) > 2 and any(is_within(folder, [top]) for folder in shown):
            return None
        return self.temp.joinpath(*path.parts[2:])

    def only_in_real_temp(self, path: Path) -> bool:
        """Whether only the machine's own `/tmp` has this name at its top, so that it is the one meant."""
        private = self.in_private_temp(top := Path(*path.parts[:3]))
        return len(path.parts) > 2 and os.path.lexists(top) and not (private and os.path.lexists(private))

    def names_of(self, path: Path) -> list[Path]:
        """The path itself, and its other names through the known symlinks."""
        suffixes = ((link.name, below(path, link.target)) for link in self.links)
        return [path, *(name / rest for name, rest in suffixes if rest is not None)]

    def can_write(self, path: Path) -> bool:
        return self.allow_outside or is_within(path, self.roots) or self.is_temp(path)

    def can_read(self, path: Path) -> bool:
        is_readable = is_within(path, (*self.readable, *self.toolchains)) or self._is_stored(path)
        return self.can_write(path) or is_readable or self._is_dependency(path)

    def is_secret(self, path: Path) -> bool:
        return is_secret(path, below(path, self.home)) or (self._is_own(path) and not is_within(path, self.readable))

    def protection(self, path: Path) -> str:
        """Describes the protected files that the path is among. It is empty for an ordinary path."""
        if self._is_own(path):
            return "Tianshu's own settings"
        if self.is_temp(path):
            return ""
        relative = (below(path, self.project) or path.as_posix()).lower()
        # Windows drops the dots and spaces that end a name.
        names = [name.rstrip(". ") for name in relative.split("/")]
        if ".git" in names:
            return "git's own files"
        return "Tianshu's own settings" if ".tianshu" in names and relative != ".tianshu/notebook.md" else ""

    def shown(self, path: Path) -> str:
        return below(path, self.project) or str(path)

    def _is_stored(self, path: Path) -> bool:
        return self.storage is not None and below(path, self.storage) is not None

    def _is_own(self, path: Path) -> bool:
        if not is_within(path, self.own) or self._is_stored(path):
            return False
        # A project may itself be kept in one of these folders.
        project_is_inside = is_within(self.project, self.own) and self.project not in self.own
        return not (project_is_inside and is_within(path, (self.project,)))

    def _is_dependency(self, path: Path) -> bool:
        text = f"{path.as_posix()}/"
        return (
            bool(_DEPENDENCY_FOLDERS.search(text))
            or text.startswith(_SYSTEM_DEPENDENCIES)
            or f"{below(path, self.home)}/".startswith(_HOME_DEPENDENCIES)
        )


@cache
def _storage_paths(all_storage: Path, project: Path) -> tuple[Path, Path]:
    return all_storage / slug(project), all_storage / slug(project) / "tmp"


def below(path: Path | str, folder: Path | str) -> str | None:
    """None if the path is outside the folder. `Path.relative_to` is too slow to call on every file of a search."""
    text, start = str(path) + os.sep, str(folder).rstrip(os.sep) + os.sep
    if not os.path.normcase(text).startswith(os.path.normcase(start)):
        return None
    return text[len(start) : -1].replace(os.sep, "/")


def is_within(path: Path | str, folders: Iterable[Path | str]) -> bool:
    return any(below(path, folder) is not None for folder in folders)
