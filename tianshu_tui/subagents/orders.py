"""An order is a task for one subagent. This module builds its prompt, and parses the subagent's JSON answer."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from tianshu_tui.base.parsing import InputModel, parse
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import SubagentState
from tianshu_tui.subagents.inputs import Kind
from tianshu_tui.subagents.worktree import Patch

MAX_RESULT_CHARACTERS = 20_000
_INSTRUCTIONS: dict[Kind, str] = {
    "code_search": (
        "Find what is asked for, in few steps. An expensive model reads your result, so say each thing once, tersely. "
        "As evidence, give only the few short ranges of lines that the answer rests on: they are quoted for you, "
        "so do not copy code."
    ),
    "review": "Review what is named, and report its faults, gravest first.",
    "verify": "Check whether the claim holds, by running checks where you can.",
    "patch_proposal": "Make the change and check it.",
    "plan": "Work out a plan, one step a finding.",
}


class OrderResult(InputModel):
    """The base of every subagent's answer. `SHAPE` describes its JSON to the subagent."""

    SHAPE: ClassVar[str]

    success: bool = True
    confidence: float = Field(ge=0, le=1)
    evidence: tuple[str, ...] = ()


class FindingsResult(OrderResult):
    SHAPE = (
        '{"success": true if the objective is met or the claim holds, "findings": ["brief, and complete"], '
        '"evidence": ["path:first-last, or a command that you ran"], "confidence": 0 to 1}'
    )

    findings: tuple[str, ...]


class TextResult(OrderResult):
    """The answer of a user's own subagent, whose instructions say what form it takes."""

    SHAPE = ""

    text: str


class Order(Value):
    kind: Kind
    objective: str
    files: tuple[str, ...] = ()
    role: str = ""  # If set, the subagent's name starts with this instead of the kind.
    model: str | None = None  # It is provider/id or a profile. Without one, routing picks the model.
    result: type[OrderResult] = FindingsResult
    instructions: str = ""  # If set, these replace the kind's.
    title: str = ""  # If set, lists show this instead of the objective's start.
    may_use: Callable[[str], bool] = lambda _tool: True

    def prompt(self, worktree: Path | None, *, may_change: bool) -> str:
        lines = [self.instructions or _INSTRUCTIONS[self.kind]]
        if worktree:
            lines.append(
                f"You work in {worktree}, a copy of the project that replaces the folder named above. "
                "Paths and commands start there, and the dependencies are installed."
            )
        if may_change:
            lines.append("No change of yours is kept." if self.kind == "verify" else "Do not commit.")
        shape = self.result.SHAPE
        lines.append(
            f"End with one JSON object and nothing else: {shape}" if shape else "Your last message is the result."
        )
        if self.files:
            lines.append(f"Files: {', '.join(self.files)}")
        return "\n".join([*lines, f"Objective: {self.objective}"])


class OrderReport(Value):
    order: Order
    name: str
    state: SubagentState
    model: str = ""
    result: OrderResult | None = None  # It has the order's result type, and is set if the state is "done".
    problem: str = ""
    partial: str = ""  # What the subagent had done, if it did not finish.
    patch: Patch | None = None  # Its worktree stays until the patch is applied.
    written_in_place: tuple[str, ...] | None = None  # The files that it wrote in the project itself, if it did.
    is_out_of_budget: bool = False

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.success


class MalformedResult(Exception):
    pass


def parse_result(kind: type[OrderResult], answer: str) -> OrderResult:
    """Parses the last JSON object in the answer, because models put prose and fences around it."""
    if len(answer) > MAX_RESULT_CHARACTERS:
        raise MalformedResult(f"it is over the limit of {MAX_RESULT_CHARACTERS:,} characters")
    if kind is TextResult:
        return TextResult(text=answer, confidence=1)
    decoder, found, start = json.JSONDecoder(strict=False), None, answer.find("{")
    while start >= 0:
        end = start + 1
        with suppress(ValueError, RecursionError):
            found, end = decoder.raw_decode(answer, start)
        start = answer.find("{", end)
    if found is None:
        raise MalformedResult("it holds no JSON object")
    try:
        return parse(kind, found)
    except ValueError as error:
        raise MalformedResult(str(error)) from None
