"""What a batch's reports add up to, and whether the rest are still needed."""

from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.subagents.orders import Report
from tianshu_tui.subagents.tool import Policy

_TIE = 1e-9  # 0.1 + 0.2 against 0.3 is one.


class Decision(Value):
    succeeded: bool
    headline: str
    accepted: tuple[Report, ...] = ()  # Those whose patches are to be applied.


def decide(policy: Policy, reports: Sequence[Report], pending: int) -> Decision | None:
    """`reports` are in the order in which they came. None while a pending one could change the outcome."""
    good = tuple(report for report in reports if report.succeeded)
    total = len(reports) + pending
    match policy:
        case "primary_decides":
            return None if pending else Decision(bool(good), f"{len(good)} of {total} succeeded", good)
        case "all_required":
            if bad := next((report for report in reports if not report.succeeded), None):
                return Decision(False, f"All were required, and {bad.name} did not succeed")
            return None if pending else Decision(True, f"All {total} succeeded", good)
        case "first_success":
            if good:
                return Decision(True, f"{good[0].name} succeeded first", good[:1])
            return None if pending else Decision(False, f"None of {total} succeeded")
        case "majority":
            return _by_count(reports, good, total)
        case "weighted_confidence":
            return _by_weight(reports, good, pending)


def _by_count(reports: Sequence[Report], good: Sequence[Report], total: int) -> Decision | None:
    """One that gave no result counts in the total, so a lone survivor is no majority."""
    yes, no = len(good), sum(report.result is not None for report in reports) - len(good)
    votes = f"{yes} for and {no} against, of {total}"
    if 2 * max(yes, no) > total:
        return Decision(yes > no, f"The majority says {'yes' if yes > no else 'no'}: {votes}", _surest(good, yes > no))
    could_win = 2 * (max(yes, no) + total - len(reports)) > total
    return None if could_win else Decision(False, f"No majority: {votes}")


def _by_weight(reports: Sequence[Report], good: Sequence[Report], pending: int) -> Decision | None:
    yes = sum(map(_confidence, good))
    no = sum(_confidence(report) for report in reports if not report.succeeded)
    weights = f"{yes:.2f} for and {no:.2f} against"
    if abs(yes - no) > pending + _TIE:
        return Decision(yes > no, f"Confidence says {'yes' if yes > no else 'no'}: {weights}", _surest(good, yes > no))
    return None if pending else Decision(False, f"Undecided: {weights}")


def _surest(good: Sequence[Report], won: bool) -> tuple[Report, ...]:
    """Voters had the same task, so their patches are alternatives."""
    return (max(good, key=_confidence),) if won else ()


def _confidence(report: Report) -> float:
    return report.result.confidence if report.result else 0.0
