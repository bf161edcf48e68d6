"""Predicts which paths a command changes. This is an estimate for checkpoints, and no permission depends on it."""

import os
import re
from pathlib import Path

from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.checks import only_checks
from tianshu_tui.policy.shell.invocation import ProgramEffects, program_name
from tianshu_tui.policy.shell.programs import READ_ONLY, WRITERS
from tianshu_tui.policy.shell.syntax import UncheckableCommand
from tianshu_tui.protocol.tools import Command

_PREDICTABLE_PROGRAMS = {*WRITERS, "sed", *(name for name, reader in READ_ONLY.items() if reader.harmless)}


def predict_changed_paths(command: Command) -> tuple[str, ...] | None:
    """Returns prefixes of the changed paths, or None if any path may change, as with a script or a build."""
    try:
        programs = analyse(command, Path.home())
    except UncheckableCommand:
        return None
    if not programs or not all(map(_has_known_changes, programs)):
        return None
    paths = []
    for effects in programs:
        for name in (*effects.changes, *effects.outputs):
            # An unexpanded glob may have matched files that the command has since removed.
            if name is None or effects.folder is None or re.search(r"[*?\[]", name):
                return None
            path = effects.folder / name
            paths += [os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)]
    return tuple(paths)


def _has_known_changes(effects: ProgramEffects) -> bool:
    if effects.read_only:
        return True
    is_predictable = bool(effects.deny_forms) and program_name(effects.deny_forms[0][0]) in _PREDICTABLE_PROGRAMS
    return is_predictable or any(map(only_checks, effects.deny_forms))
