"""Runs orders together until their policy is settled."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from tianshu_tui.base.threads import to_the_end
from tianshu_tui.base.values import Value
from tianshu_tui.subagents.orders import Report
from tianshu_tui.subagents.policies import Decision, decide
from tianshu_tui.subagents.tool import Policy


class Assignment(Protocol):
    async def carry_out(self) -> Report:
        """Always gives a report. Raises `CancelledError` only if the user asked it to stop everything."""

    def cancel(self, why: str) -> None: ...

    @property
    def report(self) -> Report: ...


class Batch(Value):
    reports: tuple[Report, ...]  # In the order of the orders.
    decision: Decision


class BatchStopped(asyncio.CancelledError):
    """The user stopped the turn. Every subagent has ended."""

    def __init__(self, reports: tuple[Report, ...]) -> None:
        self.reports = reports


async def run_batch(assignments: Sequence[Assignment], policy: Policy) -> Batch:
    tasks = [asyncio.create_task(assignment.carry_out()) for assignment in assignments]

    async def call_off(why: str) -> None:
        for assignment in assignments:
            assignment.cancel(why)
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        decision = await _settled(tasks, policy)
        await to_the_end(call_off("It was no longer needed."))
    except BaseException as error:
        await call_off("The user stopped the turn.")
        if isinstance(error, asyncio.CancelledError):
            raise BatchStopped(tuple(assignment.report for assignment in assignments)) from None
        raise
    return Batch(tuple(assignment.report for assignment in assignments), decision)


async def _settled(tasks: Sequence[asyncio.Task[Report]], policy: Policy) -> Decision:
    reports: list[Report] = []
    pending = set(tasks)
    while (decision := decide(policy, reports, len(pending))) is None:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        reports += [task.result() for task in tasks if task in done]
    return decision
