"""Gives a task a git identity on a machine that has none, as on most build servers."""

import os
from functools import cache

from tianshu_tui.worker.programs import try_program

# This differs from the worker's own address, which marks the commits of its results.
_FALLBACK_IDENTITY = {"NAME": "Tianshu", "EMAIL": "agent@tianshu.invalid"}


@cache
def identity_variables() -> dict[str, str]:
    """Returns {} if the worker's user has an identity."""
    if try_program("git", "-C", os.sep, "-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"):
        return {}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _FALLBACK_IDENTITY.items()}
