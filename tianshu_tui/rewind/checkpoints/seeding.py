"""A first snapshot borrows the project's own index and objects, so that it need not read every file."""

import os
import re
import shutil
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.rewind.checkpoints.repository import Repository, link_or_copy
from tianshu_tui.workspace.git.formats import join_lines
from tianshu_tui.workspace.search.ignoring import ignore_lines

_ENTRY = re.compile(r"(\d+) (\w{40}) \d\t([^\0]*)\0.*\n.*\n.*\n.*\n  size: (\d+)\tflags: (\w+)\n")


def git_folders(project: Path) -> tuple[Path, Path]:
    """The work tree's own, and the one that it shares with other work trees. Neither need exist."""
    own = project / ".git"
    if own.is_file():
        own = project / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    pointer = own / "commondir"
    return own, own / os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else own


def seed(store: Repository, project: Path, room: int) -> list[str]:
    """Returns the tracked files that have to be read after all. It only reads the project's repository."""
    own, shared = git_folders(project)
    if not (own / "index").is_file():
        return []
    index = store.folder / "index"
    try:
        # With its time, by which git tells whether a file may have changed just as it was indexed.
        shutil.copy2(own / "index", index)
        index.chmod(PRIVATE_FILE)
        for source in ("", *ignore_lines(shared / "objects/info/alternates")):
            room = _borrow_objects(shared / "objects" / source, store, room)
        doubtful = _unlike_the_disk(store, project, shared)
        if doubtful:
            store.git("update-index", "--force-remove", "-z", "--stdin", stdin=join_lines(doubtful, "\0"))
    except OSError:
        index.unlink(missing_ok=True)
        return []
    return doubtful


def _borrow_objects(source: Path, store: Repository, room: int) -> int:
    """Links outlive the user's `git gc`, which alternates would not. Returns the room that is left."""
    for folder in [source / "pack", *source.glob("??")]:
        make_private_folder(destination := store.folder / "objects" / folder.name)
        for entry in os.scandir(folder):
            if store.stopped or (folder.name == "pack" and not entry.name.endswith((".pack", ".idx"))):
                continue
            try:
                os.link(entry, f"{destination}/{entry.name}")
            except OSError:
                if (size := entry.stat().st_size) <= room:
                    room -= size
                    store.added += size
                    link_or_copy(entry.path, destination / entry.name)
    return room


def _unlike_the_disk(store: Repository, project: Path, shared: Path) -> list[str]:
    """The index has each file's size on disk, which differs from its blob's where git converted line ends."""
    entries = _ENTRY.findall(listing := os.fsdecode(store.git("ls-files", "--stage", "--debug", "-z")))
    if len(entries) != listing.count("\0"):
        raise OSError("The index is listed in an unknown form.")
    blobs = join_lines([entry[1] for entry in entries])
    sizes = store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=blobs).decode().splitlines()
    # Flags mark conflicts, and files that git has been told not to look at.
    doubtful = [
        name
        for (mode, _, name, size, flags), blob_size in zip(entries, sizes, strict=True)
        if size != blob_size or flags != "0" or mode == "160000"
    ]
    rules = [project / entry[2] for entry in entries if entry[2].endswith(".gitattributes")]
    rules += [project / ".gitattributes", shared / "info/attributes"]
    if any(re.search(r"\s(filter|working-tree-encoding)=", line) for path in rules for line in ignore_lines(path)):
        doubtful += _filtered(store, shared, [entry[2] for entry in entries])
    return doubtful


def _filtered(store: Repository, shared: Path, names: list[str]) -> list[str]:
    """A filter may keep a file's size. Asking for attributes runs none."""
    ours = store.folder / "info/attributes"
    neutral = ours.read_bytes()
    try:
        ours.write_bytes(join_lines(ignore_lines(shared / "info/attributes")))
        answer = store.git(
            "check-attr", "-z", "--stdin", "filter", "working-tree-encoding", stdin=join_lines(names, "\0")
        )
    finally:
        ours.write_bytes(neutral)
    fields = os.fsdecode(answer).split("\0")
    return [name for name, value in zip(fields[::3], fields[2::3], strict=False) if value != "unspecified"]
