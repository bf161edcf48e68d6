"""The council: several seats advise on a decision, and a chair turns their advice into one verdict and plan."""

from collections.abc import Sequence
from itertools import cycle

from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output
from tianshu_tui.subagents.inputs import CouncilInput
from tianshu_tui.subagents.opinions import CouncilResult, CouncilVerdict, Opinion, SeatResult, Seats, opinions_of
from tianshu_tui.subagents.orders import Order
from tianshu_tui.subagents.runner import SubagentRunner

SEATS = {
    "architect": "design, simplicity, and how it fits the code that exists",
    "tester": "correctness, edge cases, and how to test it",
    "skeptic": "security, performance, and what can go wrong in use",
}
_SEAT = (
    "You are the {name} seat of a council that advises on a decision. Weigh it for {focus}. "
    "Read only the code that your advice depends on, and commit to one recommendation."
)
_CHAIR = (
    "You are the chair of a council. Its seats have studied the code, so their opinions below are all that you "
    "need. Give one recommendation, its strongest reasons, any real dissent, and one plan in which no step repeats."
)


def council_convene(runner: SubagentRunner, args: CouncilInput) -> Action:
    async def run(context: CallContext) -> Output:
        with runner.showing_progress(context.call_id):
            result = await convene(runner, args)
        return Output(result.as_markdown(args.objective), result.headline)

    return Action(args.objective, Effects(), run)


async def convene(runner: SubagentRunner, args: CouncilInput) -> CouncilResult:
    orders = _seat_orders(runner, args.objective)
    seats = await _ask_seats(runner, orders, {})
    if not opinions_of(seats):
        problems = "\n".join(f"{name}: {seat.problem}" for name, seat in seats.items())
        raise TianshuError(f"No seat of the council gave an opinion.\n{problems}")
    if len(opinions_of(seats)) == 1:
        return CouncilResult(seats, None, "Only one seat answered.")
    result = await _ask_chair(runner, args.objective, seats)
    for _ in range(args.rounds - 1):
        if not (result.verdict and (question := result.verdict.open_question.strip())):
            break
        ask = f"{_listing(seats)}\nThey leave this open: {question}\nSettle it in the code, and answer again."
        again = [replace(order, objective=f"{order.objective}\n{ask}") for order in orders if seats[order.role].opinion]
        seats = await _ask_seats(runner, again, seats)
        later = await _ask_chair(runner, args.objective, seats)
        if not later.verdict:
            return replace(result, seats=seats)
        result = later
    return result


def _seat_orders(runner: SubagentRunner, objective: str) -> list[Order]:
    """Seats without a profile take turns with the profiles, if there are several. Otherwise routing picks."""
    settings, models = runner.services.settings, runner.services.models
    profiles, own = settings.workers.profiles, settings.council.seats
    usable = [name for name, profile in profiles.items() if models.has_key(models[profile.name])]
    in_turn = cycle(usable if len(usable) > 1 else [""])
    orders = []
    for name in own or SEATS:
        focus, profile = (own[name].focus, own[name].profile) if own else ("", "")
        if profile:
            settings.workers.require_profile(profile, f"council.seats.{name}")
        focus, model = focus or SEATS.get(name, name), profile or next(in_turn) or None
        brief = _SEAT.format(name=name, focus=focus)
        orders.append(Order("review", objective, (), name, model, Opinion, brief, title=f"{name}: {objective}"))
    return orders


async def _ask_seats(runner: SubagentRunner, orders: Sequence[Order], before: Seats) -> Seats:
    seats, reports = dict(before), (await runner.run(orders)).reports
    if not before and all(report.is_out_of_budget for report in reports):
        raise TurnStopped("out_of_budget", reports[0].problem)
    for report in reports:
        name = report.order.role
        earlier = before[name].opinion if name in before else None
        opinion = report.result if isinstance(report.result, Opinion) else earlier
        seats[name] = SeatResult(report.model, opinion, report.problem)
    return seats


async def _ask_chair(runner: SubagentRunner, objective: str, seats: Seats) -> CouncilResult:
    model, task = runner.parent.requests.choice.model, f"{objective}\n{_listing(seats)}"
    order = Order("plan", task, (), "chair", model, CouncilVerdict, _CHAIR, title="chair: the verdict")
    [report] = (await runner.run([order])).reports
    if isinstance(report.result, CouncilVerdict):
        return CouncilResult(seats, report.result)
    return CouncilResult(seats, None, f"The chair failed: {report.problem}")


def _listing(seats: Seats) -> str:
    rows = (f"{name}: {each.model_dump_json(exclude_defaults=True)}" for name, each in opinions_of(seats).items())
    return "\n".join(["The seats' opinions:", *rows])
