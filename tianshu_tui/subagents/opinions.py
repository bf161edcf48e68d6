"""Compares the opinions of a council's seats (its expert subagents), and writes the resulting plan in Markdown.

A seat's text is put on one line, so that it cannot start a Markdown section of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from tianshu_tui.base.parsing import InputModel, NonBlank
from tianshu_tui.base.text import one_line, pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.subagents.orders import OrderResult

GOING_AHEAD = "going ahead"


class SeatPosition(InputModel):
    subject: NonBlank
    stance: Literal["for", "against"]
    reason: NonBlank


class Opinion(OrderResult):
    SHAPE = (
        '{"stance": "for" or "against" going ahead, "summary": "why", "positions": [{"subject": "a file to change, or '
        'the usual name of a library or technique to use", "stance": "for" or "against", "reason": "brief"}], '
        '"steps": ["what to do, in order"], "evidence": ["path:line"], "confidence": 0 to 1}'
    )

    stance: Literal["for", "against"]
    summary: NonBlank
    positions: tuple[SeatPosition, ...] = ()
    steps: tuple[NonBlank, ...] = ()


class SeatResult(Value):
    """One seat's result after a round. A seat that failed keeps its earlier opinion, if it has one."""

    model: str
    opinion: Opinion | None
    problem: str = ""


Round = Mapping[str, SeatResult]  # The keys are the seats' names.
Sides = dict[str, SeatPosition]  # Each seat's position on one subject, by the seat's name.


def positions(seats: Round) -> dict[str, Sides]:
    """Groups the seats' positions by subject, ignoring case and quotes."""
    found: dict[str, Sides] = {}
    for name, opinion in _opinions(seats).items():
        overall = SeatPosition(subject=GOING_AHEAD, stance=opinion.stance, reason=opinion.summary)
        for position in (*opinion.positions, overall):
            found.setdefault(_normalize(position.subject), {})[name] = position
    return found


def conflicts(seats: Round) -> dict[str, Sides]:
    return {subject: sides for subject, sides in positions(seats).items() if len(_stances(sides)) > 1}


def seats_in_conflict(seats: Round) -> set[str]:
    return {name for sides in conflicts(seats).values() for name in sides}


def conflict_lines(disputes: Mapping[str, Sides]) -> list[str]:
    lines = []
    for sides in disputes.values():
        lines.append(f"- **{_subject(sides)}**")
        lines += [f"  - {name}, {side.stance}: {one_line(side.reason)}" for name, side in sides.items()]
    return lines


def outcome(rounds: Sequence[Round]) -> str:
    if len(_opinions(rounds[-1])) < 2:
        return "Only one seat answered"
    if unresolved := conflicts(rounds[-1]):
        left = pluralize(len(unresolved), "disagreement")
        return f"Not converged after {pluralize(len(rounds), 'round')}: {left} left"
    return f"Converged after {len(rounds)} rounds" if len(rounds) > 1 else "Converged: no conflict in the first round"


def as_markdown(objective: str, rounds: Sequence[Round]) -> str:
    last, unresolved = rounds[-1], conflicts(rounds[-1])
    settled = {
        subject: sides for seats in rounds for subject, sides in conflicts(seats).items() if subject not in unresolved
    }
    sections = {
        "Plan": _plan_lines(last),
        "Open disagreements": conflict_lines(unresolved),
        "Settled by rebuttal": [_settled_line(sides, positions(last).get(key, {})) for key, sides in settled.items()],
        "Seats": [line for name, seat in last.items() for line in _seat_lines(name, seat, unresolved)],
    }
    parts = [f"## {title}\n\n" + "\n".join(lines) for title, lines in sections.items() if lines]
    return "\n\n".join([f"# Council: {one_line(objective)[:200]}", f"**{outcome(rounds)}.**", *parts])


def _plan_lines(seats: Round) -> list[str]:
    """Interleaves the seats' steps, keeping each seat's order. A step that several proposed is listed once."""
    opinions = _opinions(seats)
    ranked = [(index, name, step) for name, opinion in opinions.items() for index, step in enumerate(opinion.steps)]
    steps: dict[str, tuple[str, list[str]]] = {}
    for _, name, step in sorted(ranked, key=lambda row: row[0]):
        steps.setdefault(_normalize(step), (one_line(step), []))[1].append(name)
    lines = [f"{number}. {step} ({', '.join(names)})" for number, (step, names) in enumerate(steps.values(), 1)]
    if any(opinion.stance == "for" for opinion in opinions.values()):
        return lines
    rejection = "Every seat that answered is against going ahead."
    return [rejection, "", *lines] if lines else [rejection]


def _settled_line(before: Sides, now: Sides) -> str:
    moved = [name for name, side in before.items() if name not in now or now[name].stance != side.stance]
    return f"- **{_subject(before)}**: now {''.join(_stances(now)) or 'dropped'}; {', '.join(moved)} gave way."


def _seat_lines(name: str, seat: SeatResult, disputed: Mapping[str, Sides]) -> list[str]:
    head, problem = f"- **{name}** ({seat.model})", one_line(seat.problem)
    if not (opinion := seat.opinion):
        return [f"{head} gave no opinion: {problem}"]
    undisputed = [side for side in opinion.positions if _normalize(side.subject) not in disputed]
    return [
        f"{head}, {opinion.stance}, {opinion.confidence:.0%} sure: {one_line(opinion.summary)}",
        *(f"  - {side.stance.capitalize()} {one_line(side.subject)}: {one_line(side.reason)}" for side in undisputed),
        *([f"  - Evidence: {one_line('; '.join(opinion.evidence))}"] if opinion.evidence else []),
        *([f"  - Its rebuttal failed, so this is its earlier opinion: {problem}"] if seat.problem else []),
    ]


def _opinions(seats: Round) -> dict[str, Opinion]:
    return {name: seat.opinion for name, seat in seats.items() if seat.opinion}


def _stances(sides: Sides) -> set[str]:
    return {side.stance for side in sides.values()}


def _subject(sides: Sides) -> str:
    return one_line(next(iter(sides.values())).subject)


def _normalize(text: str) -> str:
    return one_line(text.replace("`", "")).casefold().removeprefix("./").strip("\"'./")
