"""How Tianshu starts git on its own account, outside the sandbox.

A sandboxed command can make a repository, and a repository's config can name programs. A question starts none of them.
"""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.config.programs import find_program, trusted_environment

QUIET = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit")
# A git hook that starts Tianshu has these set, and they would point at the index of the commit being made.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GH_FORCE_TTY", "GPG_TTY")
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
_OWN_FILES_ONLY = "--ignore-submodules=dirty"  # A submodule has a config of its own.
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", _OWN_FILES_ONLY)
# The subcommands that read the files themselves, and so would run filters on them.
_COMPARING = {"status": (_OWN_FILES_ONLY,), "diff": _PLAIN_DIFF, "show": _PLAIN_DIFF, "log": _PLAIN_DIFF}
_FILTERING = (*_COMPARING, "worktree", "read-tree", "cat-file")
_SETTINGS = (f"core.hooksPath={os.devnull}", "log.showSignature=false", "core.quotePath=false", "color.status=false")
_CONFIG_SECONDS = 5


def git_environment(*, offline: bool) -> dict[str, str]:
    """Fetching what a partial clone lacks would start the transport that the repository names."""
    kept = {name: value for name, value in trusted_environment().items() if name not in _DROPPED}
    return kept | _UNATTENDED | ({"GIT_ALLOW_PROTOCOL": ""} if offline else {})


def question(folder: Path, words: Sequence[str]) -> list[str]:
    """What to put after `git`, given the words from the subcommand on. It blocks, and may raise `OSError`."""
    subcommand, *rest = words
    settings = [*_SETTINGS]
    if subcommand in _FILTERING:
        settings += [f"{key}=" for key in _own_filters(folder)]
    options = [word for setting in settings for word in ("-c", setting)]
    return [*QUIET, *options, subcommand, *_COMPARING.get(subcommand, ()), *rest]


def ask(folder: Path, program: str, words: Sequence[str], seconds: float) -> "subprocess.CompletedProcess[bytes]":
    """Puts a question to git or ripgrep. It blocks, and raises `OSError` if there is no answer in time."""
    return _run(folder, program, question(folder, words) if program == "git" else words, seconds)


def _own_filters(folder: Path) -> list[str]:
    listing = _run(folder, "git", [*QUIET, "config", "-z", "--show-scope", "--name-only", "--list"], _CONFIG_SECONDS)
    if listing.returncode:
        raise OSError(f"git cannot list its settings: {listing.stderr.decode(errors='replace').strip()}")
    fields = os.fsdecode(listing.stdout).split("\0")
    own = [key for scope, key in zip(fields[::2], fields[1::2], strict=False) if scope in ("local", "worktree")]
    keys = [key for key in own if key.startswith(("filter.", "lfs.extension."))]
    if odd := next((key for key in keys if "=" in key), None):
        raise OSError(f"git's setting {odd} cannot be turned off for this. Rename that filter.")
    return keys


def _run(folder: Path, program: str, words: Sequence[str], seconds: float) -> "subprocess.CompletedProcess[bytes]":
    if not (path := find_program(program)):
        raise FileNotFoundError(f"{program} is not installed.")
    variables, nothing = git_environment(offline=True), subprocess.DEVNULL
    try:
        return subprocess.run(
            [path, *words], cwd=folder, env=variables, stdin=nothing, capture_output=True, timeout=seconds
        )
    except (ValueError, subprocess.TimeoutExpired) as error:
        raise OSError(str(error)) from None
