"""Wires the team and the council into a session, without loading them."""

from typing import TYPE_CHECKING

from tianshu_tui.protocol.tools import Action, AnyTool, Tool
from tianshu_tui.subagents.inputs import CouncilInput, TeamInput

if TYPE_CHECKING:
    from tianshu_tui.engine.session import Session


def teamwork_tools(session: "Session") -> list[AnyTool]:
    def team(args: TeamInput) -> Action:
        from tianshu_tui.subagents.team import team

        return team(session.crew, args)

    def council(args: CouncilInput) -> Action:
        from tianshu_tui.subagents.council import council_convene

        return council_convene(session.crew, args)

    return [Tool("team", TeamInput, team), Tool("council_convene", CouncilInput, council)]
