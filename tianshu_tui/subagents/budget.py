"""A subagent's own limits on steps and cost, inside its parent's budget."""

import asyncio
import time

from tianshu_tui.agent.budget import Budget
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.config.settings import WorkerSettings
from tianshu_tui.protocol.entries import Usage
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.models import money
from tianshu_tui.session.ledger import Ledger


class BatchBudget:
    """Shares the parent's budget among a batch. A request's forecast counts from when it is sent."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._in_flight: dict[object, float] = {}
        self._one_at_a_time = asyncio.Lock()
        self._request_ended = asyncio.Event()
        self._refusal = ""

    async def admit(self, spender: object, model: Model, expected: Usage) -> None:
        self.release(spender)
        cost = model.cost(expected, time.time())
        async with self._one_at_a_time:
            # Forecasts are on the high side, so there may be room once the others' real cost is known.
            while self._in_flight and not self.budget.has_room(cost + sum(self._in_flight.values())):
                self._request_ended.clear()
                await self._request_ended.wait()
            if self._refusal:
                raise TurnStopped("out_of_budget", self._refusal)
            try:
                await self.budget.admit(model, expected)
            except TurnStopped as stop:
                self._refusal = stop.ending.reason  # The user is asked once for all of them.
                raise
            self._in_flight[spender] = cost

    def release(self, spender: object) -> None:
        self._in_flight.pop(spender, None)
        self._request_ended.set()


class SubagentBudget(Budget):
    def __init__(self, batch_budget: BatchBudget, ledger: Ledger, settings: WorkerSettings) -> None:
        super().__init__([], ledger, batch_budget.budget.asker, batch_budget.budget.warn)  # The parent's limits apply.
        self._batch_budget = batch_budget
        self._settings = settings
        self._requests = 0

    async def admit(self, model: Model, expected: Usage) -> None:
        steps, usd = self._settings.max_steps, self._settings.max_cost_usd
        if self._requests >= steps:
            raise TurnStopped("unfinished", f"It reached the limit of {steps} steps, workers.maxSteps.")
        if self._ledger.usage.cost_usd + model.cost(expected, time.time()) > usd:
            raise TurnStopped("unfinished", f"It would pass the limit of {money(usd)}, workers.maxCostUsd.")
        await self._batch_budget.admit(self, model, expected)
        self._requests += 1
