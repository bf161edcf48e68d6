"""The council: each round is a batch of reviewers, and only those who disagree are asked again."""

from collections.abc import Sequence
from itertools import cycle

from msgspec.structs import replace

from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output
from tianshu_tui.subagents.inputs import CouncilInput
from tianshu_tui.subagents.opinions import (
    Opinion,
    Round,
    SeatResult,
    as_markdown,
    conflict_lines,
    conflicts,
    outcome,
    seats_in_conflict,
)
from tianshu_tui.subagents.orders import Order
from tianshu_tui.subagents.runner import SubagentRunner

SEATS = {
    "architect": "design, simplicity, and how it fits the code that exists",
    "tester": "correctness, edge cases, and how to test it",
    "skeptic": "security, performance, and what can go wrong in use",
}


def council_convene(runner: SubagentRunner, args: CouncilInput) -> Action:
    async def run(context: CallContext) -> Output:
        with runner.showing_progress(context):
            rounds = await convene(runner, args)
        return Output(as_markdown(args.objective, rounds), outcome(rounds))

    return Action(args.objective, Effects(), run)


async def convene(runner: SubagentRunner, args: CouncilInput) -> list[Round]:
    orders, emit = _orders(runner, args.objective), runner.services.emit
    emit(Announced(f"Convening {', '.join(order.role for order in orders)}."))
    rounds = [await _run_round(runner, orders, {})]
    if not any(seat.opinion for seat in rounds[0].values()):
        problems = "\n".join(f"{name}: {seat.problem}" for name, seat in rounds[0].items())
        raise TianshuError(f"No seat of the council gave an opinion.\n{problems}")
    while len(rounds) < args.rounds and (names := seats_in_conflict(rounds[-1])):
        again = [_rebuttal(order, rounds[-1]) for order in orders if order.role in names]
        emit(Announced(f"Round {len(rounds) + 1}: {', '.join(order.role for order in again)} answer each other."))
        rounds.append(await _run_round(runner, again, rounds[-1]))
    return rounds


def _orders(runner: SubagentRunner, objective: str) -> list[Order]:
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
        brief = f"{objective}\nYou are the {name} seat of a council. Judge it for {focus or SEATS.get(name, name)}."
        orders.append(Order("review", brief, role=name, model=profile or next(in_turn) or None, result=Opinion))
    return orders


def _rebuttal(order: Order, seats: Round) -> Order:
    own = seats[order.role].opinion
    assert own
    lines = [
        order.objective,
        f"You answered: {own.model_dump_json()}",
        "The seats conflict:",
        *conflict_lines(conflicts(seats)),
        "Check their reasons. Give your whole answer again, with these subjects as named. Yield only to proof.",
    ]
    return replace(order, objective="\n".join(lines))


async def _run_round(runner: SubagentRunner, orders: Sequence[Order], before: Round) -> Round:
    seats, reports = dict(before), (await runner.run(orders)).reports
    if not before and all(report.is_out_of_budget for report in reports):
        raise TurnStopped("out_of_budget", reports[0].problem)
    for report in reports:
        name = report.order.role
        earlier = before[name].opinion if name in before else None
        opinion = report.result if isinstance(report.result, Opinion) else earlier
        seats[name] = SeatResult(report.model, opinion, report.problem)
    return seats
