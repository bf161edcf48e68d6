"""The settings with which an agent CLI is started for a task, and its saved session id."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.worker.connection import FORMAT_VERSION, read_versioned

CliName = Literal["claude", "codex"]


class CliConfig(Value):
    agent: CliName
    model: str  # Empty for the CLI's own default.
    folder: Path  # Symlinks are resolved, or codex's sandbox may refuse the folder.
    environment: Mapping[str, str]
    scripts: bool  # Whether the repository's own hooks and settings for the CLI apply.
    session_file: Path  # Where the CLI's id for the session is kept.
    secrets: tuple[Path, ...]  # The worker's own files, which it must not read.

    def relative_path(self, path: str) -> str:
        """The CLIs report absolute paths, but the task's owner knows only those within the repository."""
        return os.path.normpath(path).removeprefix(f"{self.folder}{os.sep}")


def saved_session(file: Path) -> str:
    return str(read_versioned(file).get("session", ""))


def save_session(file: Path, session: str) -> None:
    write_private(file, dumps({"version": FORMAT_VERSION, "session": session}))
