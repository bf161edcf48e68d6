"""Wires evidence, goals, loop detection and plans into a session."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.agent.goals.check_recorder import CheckRecorder
from tianshu_tui.agent.goals.delivery import DeliverTaskInput, Delivery
from tianshu_tui.agent.goals.goal import Goals
from tianshu_tui.agent.goals.supervisor import CourseView, GoalSupervisor
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.tools import Action, AnyTool, Command, Tool
from tianshu_tui.tools.plan_submit import PlanSubmitInput, plan_submit
from tianshu_tui.tools.run_tests import RunTestsInput, run_tests
from tianshu_tui.workspace.testing import find_tests

if TYPE_CHECKING:
    from tianshu_tui.engine.services import Services
    from tianshu_tui.engine.session import Session


def course_of(
    session: "Session", services: "Services", view: CourseView, *, is_subagent: bool
) -> tuple[GoalSupervisor, list[AnyTool]]:
    """With its tools, for the catalog."""
    project, shell, permissions = services.paths.project, services.shell, services.permissions
    named, limits = services.settings.agent.checks, services.settings.goal
    if steps := services.options.max_turns:
        limits = replace(limits, max_steps=steps)

    def find(target: str = "") -> Command | None:
        return find_tests(shell.cwd, project, named, target)

    def submit(args: PlanSubmitInput) -> Action:
        if is_subagent or permissions.mode is not Mode.PLAN or permissions.focus is Focus.SIMPLE:
            raise ToolError("No plan is wanted here. Go on with the task, or give your answer.")
        return plan_submit(services.dialogs, partial(setattr, permissions, "mode"), args)

    delivery = Delivery(view.evidence, session.checkpoints, lambda: find() is not None)
    goals = Goals(view.progress, view.evidence, delivery, session.journal, limits)
    witness = CheckRecorder(view.evidence, session.checkpoints, shell, project, named)
    course = GoalSupervisor(view, goals, witness, session.journal, session.conversation, session.checkpoints)
    return course, [
        Tool("run_tests", RunTestsInput, partial(run_tests, shell, find)),
        Tool("deliver_task", DeliverTaskInput, partial(delivery.deliver_task, lambda: course.has_goal)),
        Tool("plan_submit", PlanSubmitInput, submit),
    ]
