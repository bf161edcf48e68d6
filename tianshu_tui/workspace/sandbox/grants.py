"""Stores and asks for what this project's sandboxed commands may use: hosts, ports, `.env`, folders, git settings."""

import asyncio
import os
import re
import shlex
from pathlib import Path
from typing import Literal, NamedTuple

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.protocol.tools import Site

DOTENV = ".env"
DOTENV_QUESTION = (
    "A command in the sandbox needs .env. Let commands read it? Its values are masked in their output, but a command "
    "could send them to an allowed host."
)
GIT_PREFIX = "git:"
_ALLOW, _REFUSE = "Allow for this project", "Refuse"
_REASONS = {_ALLOW: "The user allowed it.", _REFUSE: "The user declined."}


class GitSetting(NamedTuple):
    key: str
    value: str

    @property
    def grant(self) -> str:
        return f"{GIT_PREFIX}{self.key}={self.value}"


class FileGrants(Value):
    dotenv: bool = False
    folders: tuple[Path, ...] = ()  # They can be read.
    git_settings: tuple[GitSetting, ...] = ()


def is_dotenv(path: str) -> bool:
    return bool(re.search(r"/\.env(\.[^/]+)?$", path))


def destination(host: str, port: int) -> str:
    """The form in which a grant is shown and saved. One grant covers both port 80 and port 443 of a host."""
    return f"{host}:{port}" if host == "localhost" else str(Site(host, port))


class Grants:
    def __init__(self, paths: Paths, asker: Asker) -> None:
        self.refusals: list[str] = []  # Refused destinations that the model has not been told about yet.
        self._decisions: list[PermissionDecided] = []
        self._paths = paths
        self._asker = asker
        self._refused: dict[str, str] = {}  # Maps a grant to the reason.
        self._saved: tuple[object, list[str]] = (None, [])
        self._questions: dict[str, asyncio.Task[bool]] = {}

    def saved(self) -> list[str]:
        """Another session may have changed the file, so it is read again whenever its time stamp is new."""
        try:
            status = os.stat(self._paths.project_state)
        except OSError:
            return []
        if (version := (status.st_ino, status.st_size, status.st_ctime_ns)) != self._saved[0]:
            self._saved = version, read_project_state(self._paths).sandbox
        return self._saved[1]

    def for_files(self) -> FileGrants:
        saved = self.saved()
        pairs = (grant.removeprefix(GIT_PREFIX).split("=", 1) for grant in saved if grant.startswith(GIT_PREFIX))
        settings = tuple(GitSetting(*pair) for pair in pairs if len(pair) == 2)
        # A folder that has become a link is no longer the one that was allowed.
        folders = tuple(Path(grant) for grant in saved if os.path.isabs(grant) and os.path.realpath(grant) == grant)
        return FileGrants(DOTENV in saved, folders, settings)

    def add(self, grant: str) -> None:
        with editing_project_state(self._paths) as state:
            state.sandbox = sorted({*state.sandbox, grant})

    def remove(self, grant: str) -> None:
        with editing_project_state(self._paths) as state:
            state.sandbox = sorted({*state.sandbox} - {grant})

    async def admit(self, dest: str) -> bool:
        """Returns whether commands may connect, and asks the user if needed. Concurrent calls share one question."""
        if dest in self.saved():
            return True
        if dest not in self.refusals:
            self.refusals.append(dest)  # A command may give up before the user has answered.
        if dest in self._refused:
            return False
        if dest not in self._questions or self._questions[dest].done():
            self._questions[dest] = asyncio.create_task(self._ask_to_connect(dest))
        return await asyncio.shield(self._questions[dest])

    def take_decisions(self) -> tuple[PermissionDecided, ...]:
        """Returns the decisions not logged yet. They belong to no tool call, as a job can connect at any time."""
        decisions, self._decisions = self._decisions, []
        return tuple(decisions)

    def cancel_questions(self) -> None:
        for question in self._questions.values():
            question.cancel()
        self._questions = {}

    async def ask(self, grant: str, question: str, kind: str = "sandbox") -> bool:
        """A yes is kept for the project, and a no until Tianshu exits."""
        if grant in self.saved() or grant in self._refused:
            return grant in self.saved()
        answer = await self._asker.ask(question, (_ALLOW, _REFUSE), default=_REFUSE)
        reason = _REASONS.get(
            answer or "", f"Nobody approved it; `/sandbox allow {shlex.quote(grant)}` would allow it."
        )
        by: Literal["user", "nobody"] = "user" if answer else "nobody"
        self._decisions.append(PermissionDecided("", kind, grant, answer == _ALLOW, by, reason, question=question))
        if answer == _ALLOW:
            self.add(grant)
        else:
            self._refused[grant] = reason
        return answer == _ALLOW

    def why_not(self, grant: str) -> str:
        return self._refused[grant]

    async def _ask_to_connect(self, dest: str) -> bool:
        where = f"{dest}, a port of this machine" if dest.startswith("localhost:") else dest
        question = f"A command in the sandbox wants to connect to {where}. It could send your code there."
        if allowed := await self.ask(dest, question, "network"):
            self.refusals = [other for other in self.refusals if other != dest]
        return allowed
