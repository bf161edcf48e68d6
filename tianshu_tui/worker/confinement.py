"""Builds the bubblewrap prefixes that limit a command's file access."""

import logging
import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.programs import run_program, try_program

_SYSTEM_PATHS = ("/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd")
_WHOLE_DISK = ("--unshare-user", "--dev-bind", "/", "/")

log = logging.getLogger(__name__)


@cache
def can_confine() -> bool:
    """Whether bubblewrap works on this machine. The first call blocks."""
    if sys.platform != "linux" or not find_program("bwrap"):
        return False
    try:
        run_program(*confinement_prefix([], []), "git", "--version")
    except TianshuError as error:
        log.warning("Git runs unconfined in the tasks' clones. %s", error)
        return False
    return True


def confinement_prefix(writable: Iterable[Path], readable: Iterable[Path]) -> list[str]:
    """The command sees only these paths and the system's programs, even through a symlink, and has no network."""
    prefix = [_bubblewrap(), "--unshare-all", "--cap-drop", "ALL", "--dev", "/dev"]
    # The deepest paths go first, because nothing can be mounted on a symlink in a read-only folder.
    for path in sorted({*map(str, readable), *_program_paths()}, reverse=True):
        prefix += ["--ro-bind-try", path, path]
    for path in map(str, writable):
        prefix += ["--bind", path, path]
    return [*prefix, "--remount-ro", "/"]


def hide_files_prefix(files: Iterable[Path]) -> list[str]:
    """Hides the files from a program that makes its own sandbox. Returns [] if sandboxes cannot nest. It blocks."""
    bwrap = [_bubblewrap(), *_WHOLE_DISK]
    if sys.platform != "linux" or try_program(*bwrap, *bwrap, "true") is None:
        return []
    return [*bwrap, *(word for file in files if file.exists() for word in ("--ro-bind", os.devnull, str(file)))]


def _bubblewrap() -> str:
    return find_program("bwrap") or "bwrap"


def _program_paths() -> list[str]:
    prefix = Path(find_program("git") or os.sep).resolve().parent.parent
    beside_git = (str(prefix / name) for name in ("bin", "lib", "libexec"))
    # A folder on PATH may belong to another user, and be unreadable.
    on_path = filter(os.path.isdir, trusted_environment()["PATH"].split(os.pathsep))
    return [*_SYSTEM_PATHS, *beside_git, *on_path]
