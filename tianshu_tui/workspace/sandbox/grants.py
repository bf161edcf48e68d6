"""Stores and asks for what this project's sandboxed commands may access: hosts, local ports and `.env`."""

import asyncio
import re
from typing import Literal

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.protocol.tools import Site

DOTENV = ".env"
_ALLOW, _REFUSE = "Allow for this project", "Refuse"
_REASONS = {_ALLOW: "The user allowed it.", _REFUSE: "The user declined."}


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
        self._refused: set[str] = set()
        self._questions: dict[str, asyncio.Task[bool]] = {}

    def saved(self) -> list[str]:
        return read_project_state(self._paths).sandbox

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
            self._questions[dest] = asyncio.create_task(self._ask(dest))
        return await asyncio.shield(self._questions[dest])

    def take_decisions(self) -> tuple[PermissionDecided, ...]:
        """Returns the decisions not logged yet. They belong to no tool call, as a job can connect at any time."""
        decisions, self._decisions = self._decisions, []
        return tuple(decisions)

    def cancel_questions(self) -> None:
        for question in self._questions.values():
            question.cancel()
        self._questions = {}

    async def _ask(self, dest: str) -> bool:
        where = f"{dest}, a port of this machine" if dest.startswith("localhost:") else dest
        question = f"A command in the sandbox wants to connect to {where}. It could send your code there."
        answer = await self._asker.ask(question, (_ALLOW, _REFUSE), default=_REFUSE)
        reason = _REASONS.get(answer or "", f"Nobody approved it; `/sandbox allow {dest}` would allow it.")
        by: Literal["user", "nobody"] = "user" if answer else "nobody"
        self._decisions.append(PermissionDecided("", "network", dest, answer == _ALLOW, by, reason, question=question))
        if answer != _ALLOW:
            self._refused.add(dest)
            return False
        self.refusals = [other for other in self.refusals if other != dest]
        self.add(dest)
        return True
