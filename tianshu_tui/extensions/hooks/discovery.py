"""Finds installed plugins. This runs at every start, so it reads a few small files and imports nothing."""

import os
import sys
from contextlib import suppress

GROUP = "tianshu.plugins"


def plugin_distributions() -> list[str]:
    """Returns the metadata folders of the packages that have an entry point in our group."""
    found: list[str] = []
    # `python -m` puts the working folder on the path, but a cloned project must not count as an installed package.
    for folder in dict.fromkeys(filter(os.path.isdir, sys.path)):
        with suppress(OSError):
            if not os.path.samefile(folder, os.curdir):
                names = sorted(name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info")))
                found += filter(_has_plugin, (os.path.join(folder, name) for name in names))
    return found


def _has_plugin(distribution: str) -> bool:
    try:
        with open(os.path.join(distribution, "entry_points.txt"), "rb", buffering=0) as file:
            return f"[{GROUP}]".encode() in file.read()
    except OSError:
        return False
