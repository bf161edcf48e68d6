"""Runs orders in parallel until the batch's policy has an outcome."""

import asyncio
from collections.abc import Sequence

from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.base.values import Value
from tianshu_tui.subagents.batch_policies import BatchOutcome, decide
from tianshu_tui.subagents.inputs import Policy
from tianshu_tui.subagents.order_run import OrderRun
from tianshu_tui.subagents.orders import OrderReport


class Batch(Value):
    reports: tuple[OrderReport, ...]  # In the order of the orders.
    decision: BatchOutcome


class BatchStopped(asyncio.CancelledError):
    """The user stopped the turn. Every subagent has ended."""

    def __init__(self, reports: tuple[OrderReport, ...]) -> None:
        self.reports = reports


async def run_batch(members: Sequence[OrderRun], policy: Policy) -> Batch:
    tasks = [asyncio.create_task(member.carry_out()) for member in members]

    async def cancel_all(why: str) -> None:
        for member in members:
            member.cancel(why)
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        decision = await _wait_for_outcome(tasks, policy)
        await defer_cancellation(cancel_all("It was no longer needed."))
    except BaseException as error:
        await cancel_all("The user stopped the turn.")
        if isinstance(error, asyncio.CancelledError):
            raise BatchStopped(tuple(member.report for member in members)) from None
        raise
    return Batch(tuple(member.report for member in members), decision)


async def _wait_for_outcome(tasks: Sequence[asyncio.Task[OrderReport]], policy: Policy) -> BatchOutcome:
    reports: list[OrderReport] = []
    pending = set(tasks)
    while (decision := decide(policy, reports, len(pending))) is None:
        done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        reports += [task.result() for task in tasks if task in done]
    return decision
