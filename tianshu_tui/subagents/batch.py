"""Runs orders in parallel until the batch's policy has an outcome."""

import asyncio
from collections.abc import Sequence

from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.base.values import Value
from tianshu_tui.subagents.inputs import Policy
from tianshu_tui.subagents.order_run import OrderRun
from tianshu_tui.subagents.orders import OrderReport

_TIE = 1e-9  # Allows for rounding, so that 0.1 + 0.2 against 0.3 is a tie.


class BatchOutcome(Value):
    succeeded: bool
    headline: str
    accepted: tuple[OrderReport, ...] = ()  # Those whose patches are to be applied.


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


def decide(policy: Policy, reports: Sequence[OrderReport], pending: int) -> BatchOutcome | None:
    """`reports` are in the order in which they came. None while a pending one could change the outcome."""
    good = tuple(report for report in reports if report.succeeded)
    total = len(reports) + pending
    match policy:
        case "primary_decides":
            return None if pending else BatchOutcome(bool(good), f"{len(good)} of {total} succeeded", good)
        case "all_required":
            if bad := next((report for report in reports if not report.succeeded), None):
                return BatchOutcome(False, f"All were required, and {bad.name} did not succeed")
            return None if pending else BatchOutcome(True, f"All {total} succeeded", good)
        case "first_success":
            if good:
                return BatchOutcome(True, f"{good[0].name} succeeded first", good[:1])
            return None if pending else BatchOutcome(False, f"None of {total} succeeded")
        case "majority":
            return _by_count(reports, good, total)
        case "weighted_confidence":
            return _by_weight(reports, good, pending)


def _by_count(reports: Sequence[OrderReport], good: Sequence[OrderReport], total: int) -> BatchOutcome | None:
    """A subagent without a result still counts in the total, so a single answer is not a majority."""
    yes, no = len(good), sum(report.result is not None for report in reports) - len(good)
    votes = f"{yes} for and {no} against, of {total}"
    if 2 * max(yes, no) > total:
        return _vote_outcome("The majority", yes > no, votes, good)
    could_win = 2 * (max(yes, no) + total - len(reports)) > total
    return None if could_win else BatchOutcome(False, f"No majority: {votes}")


def _by_weight(reports: Sequence[OrderReport], good: Sequence[OrderReport], pending: int) -> BatchOutcome | None:
    yes = sum(map(_confidence, good))
    no = sum(_confidence(report) for report in reports if not report.succeeded)
    weights = f"{yes:.2f} for and {no:.2f} against"
    if abs(yes - no) > pending + _TIE:
        return _vote_outcome("Confidence", yes > no, weights, good)
    return None if pending else BatchOutcome(False, f"Undecided: {weights}")


def _vote_outcome(judge: str, won: bool, figures: str, good: Sequence[OrderReport]) -> BatchOutcome:
    """Voters had the same task, so their patches are alternatives, and only the most confident one is accepted."""
    accepted = (max(good, key=_confidence),) if won else ()
    return BatchOutcome(won, f"{judge} says {'yes' if won else 'no'}: {figures}", accepted)


def _confidence(report: OrderReport) -> float:
    return report.result.confidence if report.result else 0.0
