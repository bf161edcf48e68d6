"""What the user has let this project's commands reach: hosts, local ports and `.env`."""

import asyncio
import re

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.protocol.seams import Asker
from tianshu_tui.protocol.tools import Site

DOTENV = ".env"
_ALLOW, _REFUSE = "Allow for this project", "Refuse"


def is_dotenv(path: str) -> bool:
    return bool(re.search(r"/\.env(\.[^/]+)?$", path))


def destination(host: str, port: int) -> str:
    """As it is shown and saved. One grant covers a host's two web ports."""
    return f"{host}:{port}" if host == "localhost" else str(Site(host, port))


class Grants:
    def __init__(self, paths: Paths, asker: Asker) -> None:
        self.refusals: list[str] = []  # Those that the model has not been told of.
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

    def withdraw_questions(self) -> None:
        for question in self._questions.values():
            question.cancel()
        self._questions = {}

    async def _ask(self, place: str) -> bool:
        where = f"{place}, a port of this machine" if place.startswith("localhost:") else place
        question = f"A command in the sandbox wants to connect to {where}. It could send your code there."
        if await self._asker.ask(question, (_ALLOW, _REFUSE), default=_REFUSE) != _ALLOW:
            self._refused.add(place)
            return False
        self.refusals = [other for other in self.refusals if other != place]
        self.add(place)
        return True
