"""What an agent CLI is given to work with."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.worker.connection import FORMAT_VERSION, read_versioned

CliName = Literal["claude", "codex"]


class Assignment(Value):
    agent: CliName
    model: str  # Empty for the CLI's own default.
    folder: Path  # With links resolved, or codex's sandbox may refuse it.
    environment: Mapping[str, str]
    scripts: bool  # Whether the repository's own hooks and settings for the CLI apply.
    session_file: Path  # Where the CLI's id for the session is kept.
    secrets: tuple[Path, ...]  # The worker's own files, which it must not read.

    def label(self, path: str) -> str:
        """The CLIs give whole paths, where the owner knows only the repository's."""
        return os.path.normpath(path).removeprefix(f"{self.folder}{os.sep}")


def saved_session(file: Path) -> str:
    return str(read_versioned(file).get("session", ""))


def save_session(file: Path, session: str) -> None:
    write_private(file, dumps({"version": FORMAT_VERSION, "session": session}))
