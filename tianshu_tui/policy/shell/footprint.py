"""Where a command can be expected to write. Unlike the policy's other answers, it is no proof."""

import os
import re
from pathlib import Path

from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.checks import only_checks
from tianshu_tui.policy.shell.invocation import Conduct, program_of
from tianshu_tui.policy.shell.programs import READERS, WRITERS
from tianshu_tui.policy.shell.syntax import Unreadable
from tianshu_tui.protocol.tools import Command

_PLAIN_PROGRAMS = {*WRITERS, "sed", *(name for name, reader in READERS.items() if reader.inert)}


def footprint(command: Command) -> tuple[str, ...] | None:
    """How the paths that it changes begin. None if it may change any, as a script or a build does."""
    try:
        conducts = analyse(command, Path.home(), Disk())
    except Unreadable:
        return None
    if not conducts or not all(map(_names_what_it_changes, conducts)):
        return None
    paths = []
    for conduct in conducts:
        for name in (*conduct.changes, *conduct.outputs):
            # A glob that is still one has lost its matches to the command.
            if name is None or conduct.folder is None or re.search(r"[*?\[]", name):
                return None
            path = conduct.folder / name
            paths += [os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)]
    return tuple(paths)


def _names_what_it_changes(conduct: Conduct) -> bool:
    if conduct.read_only:
        return True
    is_plain = bool(conduct.known_as) and program_of(conduct.known_as[0][0]) in _PLAIN_PROGRAMS
    return is_plain or any(map(only_checks, conduct.known_as))
