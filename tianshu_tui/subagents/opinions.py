"""What a council's seats and its chair answer, and the report in Markdown.

Each text is put on one line, so that it cannot start a Markdown section of its own.
"""

from collections.abc import Mapping

from tianshu_tui.base.parsing import NonBlank
from tianshu_tui.base.text import one_line
from tianshu_tui.base.values import Value
from tianshu_tui.subagents.orders import OrderResult

_ADVICE = '"recommendation": "what to do, in a sentence", "reasons": ["brief, with path:line where code shows it"]'
_PLAN = '"steps": ["what to do, in order"], "confidence": 0 to 1'


class Opinion(OrderResult):
    SHAPE = f"{{{_ADVICE}, {_PLAN}}}"

    recommendation: NonBlank
    reasons: tuple[NonBlank, ...] = ()
    steps: tuple[NonBlank, ...] = ()


class CouncilVerdict(Opinion):
    SHAPE = (
        f'{{{_ADVICE}, "dissent": ["seat: what it would do instead, and why"], '
        f'"open_question": "a disputed fact that could change the recommendation, or empty", {_PLAN}}}'
    )

    dissent: tuple[NonBlank, ...] = ()
    open_question: str = ""


class SeatResult(Value):
    """One seat's result after a round. A seat that failed keeps its earlier opinion, if it has one."""

    model: str
    opinion: Opinion | None
    problem: str = ""


Seats = Mapping[str, SeatResult]  # By name.


class CouncilResult(Value):
    seats: Seats
    verdict: CouncilVerdict | None
    problem: str = ""  # Why there is no verdict.

    @property
    def headline(self) -> str:
        return one_line(self.verdict.recommendation if self.verdict else self.problem)

    def as_markdown(self, objective: str) -> str:
        parts = [f"# Council: {one_line(objective)[:200]}"]
        if verdict := self.verdict:
            dissent = [*verdict.dissent, *([f"Still open: {verdict.open_question}"] if verdict.open_question else [])]
            parts += [_advice(verdict), "## Dissent", _bullets(dissent) or "None."]
            parts += ["## Plan", _numbered(verdict.steps)] if verdict.steps else []
        else:
            parts.append(f"**No verdict.** {self.headline}")
            for name, opinion in opinions_of(self.seats).items():
                parts += [f"## {name}", _advice(opinion), _numbered(opinion.steps)]
        parts.append("Seats: " + "; ".join(_seat_note(name, seat) for name, seat in self.seats.items()))
        return "\n\n".join(filter(None, parts))


def opinions_of(seats: Seats) -> dict[str, Opinion]:
    return {name: seat.opinion for name, seat in seats.items() if seat.opinion}


def _advice(opinion: Opinion) -> str:
    return f"**{one_line(opinion.recommendation)}**\n\n{_bullets(list(opinion.reasons))}".rstrip()


def _seat_note(name: str, seat: SeatResult) -> str:
    failure = "its first opinion stands, because its second failed" if seat.opinion else "no opinion"
    return f"{name} ({seat.model}{f', {failure}: {one_line(seat.problem)}' if seat.problem else ''})"


def _bullets(texts: list[str]) -> str:
    return "\n".join(f"- {one_line(text)}" for text in texts)


def _numbered(steps: tuple[str, ...]) -> str:
    return "\n".join(f"{number}. {one_line(step)}" for number, step in enumerate(steps, 1))
