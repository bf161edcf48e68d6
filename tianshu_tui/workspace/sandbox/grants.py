"""What the user has let this project's commands reach: hosts, local ports and `.env`."""

import asyncio
import re
from typing import Literal

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.seams import Asker
from tianshu_tui.protocol.tools import Site

DOTENV = ".env"
_ALLOW, _REFUSE = "Allow for this project", "Refuse"
_REASONS = {_ALLOW: "The user allowed it.", _REFUSE: "The user declined."}


def is_dotenv(path: str) -> bool:
    return bool(re.search(r"/\.env(\.[^/]+)?$", path))


def destination(host: str, port: int) -> str:
    """As it is shown and saved. One grant covers a host's two web ports."""
    return f"{host}:{port}" if host == "localhost" else str(Site(host, port))


class Grants:
    def __init__(self, paths: Paths, asker: Asker) -> None:
        self.refusals: list[str] = []  # Those that the model has not been told of.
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

    async def admit(self, place: str) -> bool:
        """Connections that come together share one question."""
        if place in self.saved():
            return True
        if place not in self.refusals:
            self.refusals.append(place)  # A command may give up before the user has answered.
        if place in self._refused:
            return False
        if place not in self._questions or self._questions[place].done():
            self._questions[place] = asyncio.create_task(self._ask(place))
        return await asyncio.shield(self._questions[place])

    def take_decisions(self) -> tuple[PermissionDecided, ...]:
        """Those that have not been logged yet. They belong to no call, as a job can connect at any time."""
        decisions, self._decisions = self._decisions, []
        return tuple(decisions)

    def withdraw_questions(self) -> None:
        for question in self._questions.values():
            question.cancel()
        self._questions = {}

    async def _ask(self, place: str) -> bool:
        where = f"{place}, a port of this machine" if place.startswith("localhost:") else place
        question = f"A command in the sandbox wants to connect to {where}. It could send your code there."
        answer = await self._asker.ask(question, (_ALLOW, _REFUSE), default=_REFUSE)
        reason = _REASONS.get(answer or "", f"Nobody approved it; `/sandbox allow {place}` would allow it.")
        by: Literal["user", "nobody"] = "user" if answer else "nobody"
        self._decisions.append(PermissionDecided("", "network", place, answer == _ALLOW, by, reason, question=question))
        if answer != _ALLOW:
            self._refused.add(place)
            return False
        self.refusals = [other for other in self.refusals if other != place]
        self.add(place)
        return True
