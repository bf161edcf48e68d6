"""/team and /council."""

import asyncio
import os
import re

from tianshu_tui.base.parsing import parse
from tianshu_tui.engine.commands.command import SlashCommand, fixed_choices
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.entries import CallStatus, Notice, ToolResult
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced, ToolStarted
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.subagents.council import convene
from tianshu_tui.subagents.inputs import MAX_ROUNDS, CouncilInput
from tianshu_tui.subagents.team_state import TeamState

_PLANNING = (
    "Do this with the team tool. Each task's subagent knows only its objective, may change only its files, and must "
    "leave the tests passing."
)
_ROUNDS = re.compile(r"^--rounds(?:=|\s+)(\S+)|\s--rounds(?:=|\s+|$)(\S*)$|^--rounds$")


async def _team(engine: EngineState, text: str) -> Prompt | None:
    """The session's own model makes the plan, in a turn, so that one rewind takes back all that the team did."""
    team_state = TeamState(engine.session.stored.log)
    if not text:
        engine.say(team_state.report() if team_state.tasks else "There is no team. Start one with /team OBJECTIVE.")
        return None
    if engine.permissions.mode is Mode.PLAN:
        raise TianshuError("A team changes files, which plan mode does not allow. Leave it with /mode.")
    if text.lower() != "resume":
        return Prompt(f"{text}\n\n{_PLANNING}", queued=True)
    if team_state.is_finished:
        raise TianshuError("There is no unfinished team to resume. Start one with /team OBJECTIVE.")
    return Prompt("Resume the team: call team without tasks.", queued=True)


async def _council(engine: EngineState, text: str) -> None:
    args = _council_input(text)
    runner, call_id = engine.session.subagents(), f"council-{os.urandom(4).hex()}"
    # The seats' progress is shown on a card, as if the model had called the tool.
    engine.emit(ToolStarted(call_id, "council_convene", args.objective))
    status: CallStatus = "failed"
    try:
        with runner.reporting_to(call_id):
            plan = (await convene(runner, args)).as_markdown(args.objective)
        status = "ok"
    except asyncio.CancelledError:
        status = "interrupted"
        raise
    finally:
        engine.emit(ToolResult(call_id, "council_convene", "", status, args.objective))
    engine.session.journal.record(Notice("council", f"The user convened a council, and saw this:\n{plan}"))
    engine.emit(Announced(plan, "output", is_markdown=True))


def _council_input(text: str) -> CouncilInput:
    flag = _ROUNDS.search(text)
    rounds = {"rounds": flag[1] or flag[2] or ""} if flag else {}
    try:
        return parse(CouncilInput, {"objective": _ROUNDS.sub("", text).strip(), **rounds})
    except ValueError:
        raise TianshuError(
            f"Write /council OBJECTIVE [--rounds N], with up to 50,000 characters and N from 1 to {MAX_ROUNDS}."
        ) from None


COMMANDS = (
    SlashCommand(
        "team",
        "Split work among parallel subagents, or show how far they are",
        _team,
        "[OBJECTIVE | resume]",
        at_once=True,
        choices=fixed_choices(resume="Go on with an unfinished team"),
    ),
    SlashCommand("council", "Have several subagents weigh a decision", _council, "OBJECTIVE [--rounds 2]"),
)
