"""Starts the snapshot store from the project's own git index and objects, so that it need not read every file."""

import os
import re
import shutil
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder
from tianshu_tui.rewind.checkpoints.store import CheckpointStore, link_or_copy
from tianshu_tui.workspace.git.formats import join_lines
from tianshu_tui.workspace.search.ignoring import ignore_lines

_ENTRY = re.compile(r"(\d+) (\w{40}) \d\t([^\0]*)\0.*\n.*\n.*\n.*\n  size: (\d+)\tflags: (\w+)\n")


def git_folders(project: Path) -> tuple[Path, Path]:
    """Returns the work tree's own git folder and the one shared with other work trees. They may not exist."""
    own = project / ".git"
    if own.is_file():
        own = project / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    pointer = own / "commondir"
    return own, own / os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else own


def import_git_index(store: CheckpointStore, project: Path, free_bytes: int) -> list[str]:
    """Returns the tracked files that must still be read from disk. The project's repository is not changed."""
    own, shared = git_folders(project)
    if not (own / "index").is_file():
        return []
    index = store.folder / "index"
    try:
        # The copy keeps the index's mtime, which git uses to spot files that changed while being indexed.
        shutil.copy2(own / "index", index)
        index.chmod(PRIVATE_FILE)
        for source in ("", *ignore_lines(shared / "objects/info/alternates")):
            free_bytes = _link_objects(shared / "objects" / source, store, free_bytes)
        differing = _differing_from_disk(store, project, shared)
        if differing:
            store.git("update-index", "--force-remove", "-z", "--stdin", stdin=join_lines(differing, "\0"))
    except OSError:
        index.unlink(missing_ok=True)
        return []
    return differing


def _link_objects(source: Path, store: CheckpointStore, free_bytes: int) -> int:
    """Hard links survive the user's `git gc`, which alternates would not. Returns how many bytes remain free."""
    for folder in [source / "pack", *source.glob("??")]:
        make_private_folder(destination := store.folder / "objects" / folder.name)
        for entry in os.scandir(folder):
            if store.stopped or (folder.name == "pack" and not entry.name.endswith((".pack", ".idx"))):
                continue
            try:
                os.link(entry, f"{destination}/{entry.name}")
            except OSError:
                if (size := entry.stat().st_size) <= free_bytes:
                    free_bytes -= size
                    store.added += size
                    link_or_copy(entry.path, destination / entry.name)
    return free_bytes


def _differing_from_disk(store: CheckpointStore, project: Path, shared: Path) -> list[str]:
    """Lists the files whose blob may differ from the bytes on disk, as when git has converted line ends."""
    entries = _ENTRY.findall(listing := os.fsdecode(store.git("ls-files", "--stage", "--debug", "-z")))
    if len(entries) != listing.count("\0"):
        raise OSError("The index is listed in an unknown form.")
    blobs = join_lines([entry[1] for entry in entries])
    sizes = store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=blobs).decode().splitlines()
    # Flags mark conflicts, and files that git has been told not to look at.
    differing = [
        name
        for (mode, _, name, size, flags), blob_size in zip(entries, sizes, strict=True)
        if size != blob_size or flags != "0" or mode == "160000"
    ]
    rules = [project / entry[2] for entry in entries if entry[2].endswith(".gitattributes")]
    rules += [project / ".gitattributes", shared / "info/attributes"]
    if any(re.search(r"\s(filter|working-tree-encoding)=", line) for path in rules for line in ignore_lines(path)):
        differing += _filtered_files(store, shared, [entry[2] for entry in entries])
    return differing


def _filtered_files(store: CheckpointStore, shared: Path, names: list[str]) -> list[str]:
    """Lists the files that go through a filter, which may leave their size unchanged. This runs no filter."""
    attributes = store.folder / "info/attributes"
    original = attributes.read_bytes()
    try:
        attributes.write_bytes(join_lines(ignore_lines(shared / "info/attributes")))
        args = ("check-attr", "-z", "--stdin", "filter", "working-tree-encoding")
        output = store.git(*args, stdin=join_lines(names, "\0"))
    finally:
        attributes.write_bytes(original)
    fields = os.fsdecode(output).split("\0")
    return [name for name, value in zip(fields[::3], fields[2::3], strict=False) if value != "unspecified"]
