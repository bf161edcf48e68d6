"""/goal, /cancel-goal and /evidence."""

from tianshu_tui.engine.commands.command import SlashCommand, table
from tianshu_tui.engine.panels.verify import VerifyPanel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.panels import Rows, Tone


async def _goal(engine: EngineState, text: str) -> Prompt | None:
    goals = engine.session.goals.tracker
    if text:
        return Prompt(text, is_goal=True)
    if goal := goals.progress.goal:
        engine.say(f"{goal.text}\nThis goal is {goal.state}, at {goals.figures}. {goal.reason}".rstrip())
    else:
        engine.say("There is no goal. Set one with /goal TEXT.")
    return None


async def _cancel_goal(engine: EngineState, _: str) -> None:
    if not engine.session.goals.has_goal:
        raise TianshuError("There is no goal to cancel.")
    engine.session.goals.tracker.cancel()
    engine.say("The goal is cancelled.")


async def _evidence(engine: EngineState, _: str) -> None:
    await engine.session.checkpoints.catch_up()
    lines: list[tuple[str, Tone]] = []
    for section in VerifyPanel().sections(engine):
        if isinstance(section, Rows):
            rows = table([(f"  {row.label}", row.text) for row in section.items]).splitlines()
            lines += [(f"{section.title}: {section.figure}".removesuffix(": "), "plain")]
            lines += zip(rows, (row.tone for row in section.items), strict=False)
        else:
            lines.append((section.text, "plain"))
    engine.emit(Announced("\n".join(text for text, _ in lines), "output", tuple(tone for _, tone in lines)))


COMMANDS = (
    SlashCommand("goal", "Keep working until checks prove it done", _goal, "[TEXT]", at_once=True),
    SlashCommand("cancel-goal", "Give up the goal", _cancel_goal, at_once=True),
    SlashCommand("evidence", "Show which changes have been checked", _evidence, at_once=True),
)
