"""An order is a task for one subagent. This module builds its prompt, and parses the subagent's JSON answer."""

import json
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
    "code_search": "Find what is asked for. You cannot change anything.",
    "review": "Review what is named, and report its faults, gravest first. You cannot change anything.",
    "verify": "Check whether the claim holds, by running checks where you can. No change of yours is kept.",
    "patch_proposal": "Make the change and check it. Do not commit.",
    "plan": "Work out a plan, one step a finding. You cannot change anything.",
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
        '"evidence": ["path:line, or a command that you ran"], "confidence": 0 to 1}'
    )

    findings: tuple[str, ...]


class Order(Value):
    kind: Kind
    objective: str
    files: tuple[str, ...] = ()
    role: str = ""  # If set, the subagent's name starts with this instead of the kind.
    model: str | None = None  # It is provider/id or a profile. Without one, routing picks the model.
    result: type[OrderResult] = FindingsResult

    def prompt(self, worktree: Path | None) -> str:
        lines = [_INSTRUCTIONS[self.kind]]
        if worktree:
            lines.append(f"You work in a copy of the project: paths are now relative to {worktree}")
        lines.append(f"End with one JSON object and nothing else: {self.result.SHAPE}")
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
