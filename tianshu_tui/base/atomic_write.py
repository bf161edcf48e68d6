"""Replacing a file so that a crash or a full disk leaves either the old content or the new."""

import os
from pathlib import Path

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
STAGED = f".tianshu-{'[0-9a-f]' * 12}.tmp"  # The names that `stage` gives, as a glob.


def private(name: str, flags: int) -> int:
    """An `opener` whose new files only their owner can read."""
    return os.open(name, flags, PRIVATE_FILE)


def stage(path: Path, data: bytes, mode: int | None = None, *, durably: bool = True) -> Path:
    """Writes `data` to a new file beside `path`, ready for `os.replace`. Without a `mode`, the umask decides."""
    staged = path.with_name(f".tianshu-{os.urandom(6).hex()}.tmp")
    try:
        with open(staged, "xb", opener=None if mode is None else private) as file:
            file.write(data)
            file.flush()
            if durably:
                os.fsync(file.fileno())
        if mode is not None:
            staged.chmod(mode)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise
    return staged


def write_whole(path: Path, data: bytes, mode: int | None = None, *, durably: bool = True) -> None:
    staged = stage(path, data, mode, durably=durably)
    try:
        os.replace(staged, path)
    except OSError:
        staged.unlink(missing_ok=True)
        raise


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)


def write_private(path: Path, data: bytes, *, durably: bool = True) -> None:
    """Follows a link, so that a config kept in a dotfiles repository stays there."""
    make_private_folder(path.parent)
    write_whole(path.resolve(), data, PRIVATE_FILE, durably=durably)
