"""Tracks which agents this worker offers, and creates the engine that runs each."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.protocol.interfaces import Engine
from tianshu_tui.protocol.tasks import Agent
from tianshu_tui.protocol.workers import AgentOffer, Lease
from tianshu_tui.worker.agents.cli_config import CliConfig, CliName
from tianshu_tui.worker.agents.discovery import AgentCli, discover, inspect_cli, offers
from tianshu_tui.worker.agents.engine import CliEngine
from tianshu_tui.worker.agents.pool import WarmPool
from tianshu_tui.worker.connection import WorkerConnection, worker_folder
from tianshu_tui.worker.own.engine import OwnEngine
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.worker.tunables import Tunables

FIRST_CHECK_SECONDS = 2
MAX_CHECK_SECONDS = 300


class Engines:
    def __init__(self, connection: WorkerConnection, tunables: Tunables) -> None:
        self._connection = connection
        self._tunables = tunables
        self._own: dict[OpenTask, OwnEngine] = {}
        self._clis: dict[OpenTask, CliEngine] = {}
        self._pool = WarmPool(tunables)
        self._found: dict[CliName, AgentCli] = {}
        self._to_recheck: set[Agent] = set()
        self._recheck_requested = asyncio.Event()

    @property
    def offers(self) -> tuple[AgentOffer, ...]:
        return AgentOffer("tianshu"), *offers(self._found.values())

    async def discover(self) -> None:
        self._found = {cli.agent: cli for cli in await discover(self._tunables)}

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Rechecks CLIs that are unusable or have failed a task. It backs off, since each check starts the CLI."""
        delay = FIRST_CHECK_SECONDS
        while True:
            with suppress(TimeoutError):
                await with_timeout(self._recheck_requested.wait(), delay)
            delay = FIRST_CHECK_SECONDS if self._recheck_requested.is_set() else min(2 * delay, MAX_CHECK_SECONDS)
            self._recheck_requested.clear()
            before, to_recheck, self._to_recheck = self.offers, self._to_recheck, set()
            for agent, cli in self._found.items():
                if cli.problem or agent in to_recheck:
                    self._found[agent] = await inspect_cli(agent, self._tunables)
            if self.offers != before:
                on_change()

    def recheck(self, agent: Agent) -> None:
        """Call this when the agent's task has failed, since its CLI may have been signed out."""
        if agent in self._found:
            self._to_recheck.add(agent)
            self._recheck_requested.set()

    def has_session(self, task: OpenTask, lease: Lease) -> bool:
        """False also if the CLI never got the first prompt, as when it was signed out."""
        return task.record.has_session if lease.request.agent == "tianshu" else _session_file(task).exists()

    @asynccontextmanager
    async def starting(self, task: OpenTask, lease: Lease) -> AsyncIterator[None]:
        """Wraps `for_lease` and the checkout before it, so that our own engine loads during the checkout."""
        if lease.request.agent != "tianshu":
            yield
            return
        if task not in self._own:
            self._own[task] = OwnEngine(self._connection, task)
            task.exit_stack.push_async_callback(lambda: self._own.pop(task).aclose())
        await (engine := self._own[task]).start()
        try:
            yield
        finally:
            await engine.close_if_unused()

    def for_lease(self, task: OpenTask, lease: Lease) -> Engine:
        """The engine's events are read up to `BecameIdle`, and must include a `UserMessage` for each prompt taken.

        Any process that outlives the event iterator must be ended by `task.exit_stack`.
        """
        if lease.request.agent != "tianshu":
            return self._cli(task, lease.request.agent, lease.request.model).reset(lease.earlier)
        self._own[task].begin_lease(lease)
        return self._own[task]

    def _cli(self, task: OpenTask, agent: CliName, model: str) -> CliEngine:
        if task not in self._clis:
            folder, scripts = task.folder.resolve(), self._connection.scripts
            secrets = _secret_files(self._connection.home.resolve())
            config = CliConfig(agent, model, folder, task.environment, scripts, _session_file(task), secrets)
            self._clis[task] = CliEngine(config, self._pool)
            task.exit_stack.push_async_callback(lambda: self._clis.pop(task).aclose())
        return self._clis[task]


def _session_file(task: OpenTask) -> Path:
    return task.state_folder / "cli-session.json"


def _secret_files(home: Path) -> tuple[Path, ...]:
    return home / "credentials.json", worker_folder(home) / "secret.json", worker_folder(home) / "control.json"
