"""Writes the changes of file tools to disk, either all of them or none."""

import os
import shutil
import stat
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, write_temp_file
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import hunks
from tianshu_tui.workspace.files.known_files import Target
from tianshu_tui.workspace.files.text import decode


class PendingChange(Value):
    target: Target
    before: bytes | None  # None where there is no file.
    after: bytes | None
    moved_from: Target | None = None  # A new file takes this file's mode and owner.


def unified_diff(label: str, before: bytes | None, after: bytes | None) -> str:
    name = label.lstrip("/")
    old_name = "/dev/null" if before is None else f"a/{name}"
    new_name = "/dev/null" if after is None else f"b/{name}"
    old, new = decode(before or b""), decode(after or b"")
    body = hunks(old.content, new.content) if old and new else "Binary files differ\n"
    return f"--- {old_name}\n+++ {new_name}\n{body}"


def check_writable(change: PendingChange) -> None:
    """Replacing a file needs only its folder's permission, so the file's own is checked here."""
    path, label = change.target.path, change.target.label
    if change.before is not None and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise ToolError(f"{label} is read-only, so nothing was changed. Ask the user before lifting that.")


def commit(changes: Sequence[PendingChange]) -> None:
    """Stages all content first, so that a full disk changes nothing. Only renames follow, and they can be undone."""
    # Deletions come last, so a crash may leave a moved file in both places, but never in neither.
    changes = sorted(changes, key=lambda change: change.after is None)
    with ExitStack() as cleanup:
        staged = []
        try:
            for change in changes:
                _make_folder(change.target.path.parent, cleanup)
                backup = None if change is changes[-1] else _stage(change, change.before, cleanup)
                staged.append((_stage(change, change.after, cleanup), backup))
            for change in changes:
                _check_untouched(change)
        except OSError as error:
            raise _failure(change, error, []) from None
        for done, (change, (new, _)) in enumerate(zip(changes, staged, strict=True)):
            try:
                _put(new, change.target.path)
            except OSError as error:
                failed = [changes[at].target.label for at in range(done) if not _restore(staged[at][1], changes[at])]
                raise _failure(change, error, failed) from None


def _make_folder(folder: Path, cleanup: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, cleanup)
        folder.mkdir()
        cleanup.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _stage(change: PendingChange, data: bytes | None, cleanup: ExitStack) -> Path | None:
    if data is None:
        return None
    original = change.moved_from or (None if change.before is None else change.target)
    staged = write_temp_file(change.target.path, data, PRIVATE_FILE if original else None)
    cleanup.callback(staged.unlink, missing_ok=True)
    if original:
        copy_attributes(original.path, staged)
    return staged


def copy_attributes(original: Path, staged: Path) -> None:
    status = original.stat()
    if sys.platform != "win32":
        # Group and owner are set separately, because a user may be allowed to change only the group.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(staged, owner, group)
    staged.chmod(stat.S_IMODE(status.st_mode))
    with suppress(OSError):
        shutil.copystat(original, staged)  # This copies extended attributes and access lists.
    os.utime(staged)


def _check_untouched(change: PendingChange) -> None:
    change.target.confirm()
    path = change.target.path
    if (path.read_bytes() if path.is_file() else None) != change.before:
        raise ToolError(f"{change.target.label} changed just now, so nothing was written. Read it first.")


def _put(staged: Path | None, path: Path) -> None:
    if staged:
        os.replace(staged, path)
    else:
        path.unlink()


def _restore(backup: Path | None, change: PendingChange) -> bool:
    try:
        _put(backup, change.target.path)
    except OSError:
        return False
    return True


def _failure(change: PendingChange, error: OSError, failed: list[str]) -> ToolError:
    outcome = f"These stay changed: {', '.join(failed)}" if failed else "Nothing was changed"
    cause = "a file stands where its folder should be" if isinstance(error, FileExistsError) else error.strerror
    return ToolError(f"Cannot write {change.target.label}: {cause}. {outcome}. Try again once that is put right.")
