"""The `plan_submit` tool, which lets the user accept, edit or reject the model's plan."""

import re
from collections.abc import Callable

from pydantic import Field

from tianshu_tui.base.text import one_line, pluralize
from tianshu_tui.protocol.entries import PlanAccepted, Todo, TodoList
from tianshu_tui.protocol.interfaces import Asker, PlanAsker
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput

_ACCEPT = {"Accept, and edit freely": Mode.ACCEPT_EDITS, "Accept, and ask before each change": Mode.DEFAULT}
_EDIT, _REJECT = "Edit the steps", "Reject"
_HEADING = "## Steps\n\n"
_ITEM = r"^(?:\d+[.)]|[-*+]) +(\S.*(?:\n+[ \t]+\S.*)*)"
_EDIT_HELP = "`2 text` rewrites step 2, `2+ text` adds a step after it, and `2-` removes it."


class PlanSubmitInput(ToolInput):
    """If a notice asks: propose steps (strings) for the user to accept."""

    steps: list[str] = Field(min_length=1, max_length=100)
    details: str = Field(default="", description="Markdown for the user: the approach, the reasons, the risks")


def plan_submit(asker: PlanAsker, enter: Callable[[Mode], None], args: PlanSubmitInput) -> Action:
    numbered = _numbered_list([one_line(step) for step in args.steps])
    proposed = f"{args.details.strip()}\n\n{_HEADING}{numbered}".lstrip()

    async def run(_: CallContext) -> Output:
        plan = proposed
        while True:
            answer, plan = await asker.ask_about_plan(plan, (*_ACCEPT, _EDIT, _REJECT))
            steps, start, end = _find_steps(plan)
            if answer != _EDIT:
                break
            edited = _numbered_list(await _edit_steps(asker, steps))
            plan = f"{plan[:start].rstrip()}\n\n{edited}{plan[end:]}".strip()
        edits = "" if plan == proposed else f" The user edited it to:\n{plan}"
        if answer is None:
            return Output("Nobody accepted it. Give the plan as your answer.", "no answer")
        if answer == _REJECT:
            return Output("The user rejected it. Stop, and ask what they want.", "rejected")
        if answer not in _ACCEPT:
            return Output(f"Not accepted. The user says: {answer}{edits}", answer)
        enter(_ACCEPT[answer])
        document = "" if plan == _HEADING + _numbered_list(steps) else plan
        facts = (PlanAccepted(tuple(steps), document), TodoList(tuple(map(Todo, steps))))
        text = f"Accepted. It is now your todo list; update it beside your other calls.{edits}"
        return Output(text, "accepted", facts=facts)

    return Action(pluralize(len(args.steps), "step"), Effects(), run)


def _find_steps(plan: str) -> tuple[list[str], int, int]:
    """Returns the steps, and where they start and end: the first list under their heading, or else the last list."""
    lists = list(re.finditer(rf"(?:{_ITEM}\n*)+", plan, re.MULTILINE))
    heading = plan.rfind(_HEADING.strip())
    found = next((each for each in lists if each.start() > heading >= 0), lists[-1] if lists else None)
    if found is None:
        return [], len(plan), len(plan)
    steps = [one_line(step) for step in re.findall(_ITEM, found[0], re.MULTILINE)]
    return steps, found.start(), found.start() + len(found[0].rstrip())


async def _edit_steps(asker: Asker, steps: list[str]) -> list[str]:
    problem = ""
    while typed := await asker.ask(f"{_numbered_list(steps)}\n\n{problem}{_EDIT_HELP}", typed="shown"):
        edit = re.fullmatch(r"(\d{1,3})(?:(-)|(\+?)[.:]?\s+(.+))", typed, re.DOTALL)
        if edit and (0 if edit[3] else 1) <= (number := int(edit[1])) <= len(steps):
            kept = steps[: number if edit[3] else number - 1]
            if changed := [*kept, *filter(None, [edit[4]]), *steps[number:]]:
                return changed
        problem = "That names no step, or leaves none. "
    return steps


def _numbered_list(steps: list[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
