"""Replaces a file so that a crash or a full disk leaves either the old content or the new."""

import os
from pathlib import Path

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
TEMP_FILE_GLOB = f".tianshu-{'[0-9a-f]' * 12}.tmp"  # Matches the names that `write_temp_file` gives.


def private_opener(name: str, flags: int) -> int:
    """An `opener` whose new files only their owner can read."""
    return os.open(name, flags, PRIVATE_FILE)


def write_temp_file(path: Path, data: bytes, mode: int | None = None, *, durably: bool = True) -> Path:
    """Writes `data` to a new file beside `path`, ready for `os.replace`. Without a `mode`, the umask decides."""
    temp_file = path.with_name(f".tianshu-{os.urandom(6).hex()}.tmp")
    try:
        with open(temp_file, "xb", opener=None if mode is None else private_opener) as file:
            file.write(data)
            file.flush()
            if durably:
                os.fsync(file.fileno())
        if mode is not None:
            temp_file.chmod(mode)
    except BaseException:
        temp_file.unlink(missing_ok=True)
        raise
    return temp_file


def write_atomically(path: Path, data: bytes, mode: int | None = None, *, durably: bool = True) -> None:
    temp_file = write_temp_file(path, data, mode, durably=durably)
    try:
        os.replace(temp_file, path)
    except OSError:
        temp_file.unlink(missing_ok=True)
        raise


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)


def write_private(path: Path, data: bytes, *, durably: bool = True) -> None:
    """Writes a file that only its owner can read. It follows a link, so a config in a dotfiles repository stays put."""
    make_private_folder(path.parent)
    write_atomically(path.resolve(), data, PRIVATE_FILE, durably=durably)
