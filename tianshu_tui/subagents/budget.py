"""A subagent's own limits on steps and cost, inside its parent's budget."""

import asyncio
import time

from tianshu_tui.agent.budget import Budget, Forecast
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.money import money
from tianshu_tui.config.settings import WorkerSettings
from tianshu_tui.session.ledger import Ledger

SHARE = 0.25  # Of what is free. If one request held all of it, the others could only wait.


class BatchBudget:
    """Shares the parent's budget among a batch. The most that a request can cost is held until it is counted."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._one_at_a_time = asyncio.Lock()
        self._refusal = ""

    async def admit(self, spender: object, forecast: Forecast) -> float:
        self.release(spender)
        async with self._one_at_a_time:
            if self._refusal:
                raise TurnStopped("out_of_budget", self._refusal)
            try:
                free = await self.budget.admit(forecast)
            except TurnStopped as stop:
                self._refusal = stop.ending.reason  # The user is asked once for all of them.
                raise
            usd = min(free, forecast.least_usd + free * SHARE)
            self.budget.hold(spender, min(usd, forecast.most_usd(None)))
            return usd

    def release(self, spender: object) -> None:
        self.budget.release(spender)


class SubagentBudget(Budget):
    def __init__(self, batch_budget: BatchBudget, ledger: Ledger, settings: WorkerSettings) -> None:
        super().__init__([], ledger, batch_budget.budget.asker, batch_budget.budget.warn)  # The parent's limits apply.
        self._batch_budget = batch_budget
        self._settings = settings
        self._requests = 0

    async def admit(self, forecast: Forecast) -> float:
        steps, usd = self._settings.max_steps, self._settings.max_cost_usd
        if self._requests >= steps:
            raise TurnStopped("unfinished", f"It reached the limit of {steps} steps, workers.maxSteps.")
        if self._ledger.usage.cost_usd + forecast.model.cost(forecast.likely, time.time()) > usd:
            raise TurnStopped("unfinished", f"It would pass the limit of {money(usd)}, workers.maxCostUsd.")
        allowed = await self._batch_budget.admit(self, forecast)
        self._requests += 1
        return allowed
