"""Turns a layout into bubblewrap's options: those for a view, which commands share, and those for one command.

A view has the whole folder of scripts. Each command covers it up, and mounts what it needs from there.
"""

import os
from pathlib import Path

from tianshu_tui.policy.boundary import is_within
from tianshu_tui.workspace.sandbox.layout import PathAccess, PathLayout

# The session keeps a copy of the root here, over a folder that it has no use for. The copy is made before the overlays
# are mounted, as a view would otherwise have each of them twice, and every mount slows each command down.
PLAIN_ROOT = "/sys"
_EMPTY_FOLDER = ("--perms", "0555", "--tmpfs")


def mount_options(layout: PathLayout, cwd: Path, private_temp: str, scripts: str) -> tuple[list[str], list[str]]:
    """Returns the options for the view, and those for the command."""
    view = ["--ro-bind", PLAIN_ROOT, "/"]
    # A folder cannot be renamed while something is mounted on it, even where a later mount covers that up.
    view += [arg for folder in layout.pinned() for arg in ("--tmpfs", folder)]
    view += ["--dev-bind", "/dev", "/dev", "--proc", "/proc", "--bind", private_temp, "/tmp"]
    command = ["--bind", "/", "/", "--dev", "/dev", *_EMPTY_FOLDER, scripts]
    entries: dict[str, PathAccess] = {**dict(layout.entries()), scripts: "write"}
    del entries[os.path.realpath("/tmp")]
    # The path to a project under /tmp must not pass through folders that a command can replace with symlinks.
    tmp_parents = {"/".join(path.split("/")[:3]) for path in entries if is_within(path, ["/tmp"])}
    emptied = []
    for path, access in sorted((dict.fromkeys(tmp_parents, "hidden") | entries).items()):
        if access != "hidden":
            source = layout.private_sources[path] if access == "private" else layout.substitutes.get(path, path)
            options = command if source.startswith(f"{scripts}/") else view
            options += ["--ro-bind" if access == "read" else "--bind", source, path]
        elif os.path.isdir(path):
            view += [*_EMPTY_FOLDER, path]
            emptied.append(path)
        else:
            view += ["--ro-bind", os.devnull, path]  # Devices are off on such a mount, so opening it is denied.
    view += ["--dir", str(cwd)] if layout.access(str(cwd)) == "hidden" else []
    # A write to a hidden folder must fail, not vanish.
    return view + [arg for path in emptied for arg in ("--remount-ro", path)], command
