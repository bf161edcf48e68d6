"""Decides a batch's outcome from its reports, and whether the pending ones are still needed."""

from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.subagents.inputs import Policy
from tianshu_tui.subagents.orders import OrderReport

_TIE = 1e-9  # Allows for rounding, so that 0.1 + 0.2 against 0.3 is a tie.


class BatchOutcome(Value):
    succeeded: bool
    headline: str
    accepted: tuple[OrderReport, ...] = ()  # Those whose patches are to be applied.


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
