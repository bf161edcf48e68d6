"""Lists a session's tools, and hands each what it needs. Their order is the order in the prompt."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from tianshu_tui.agent.goals.delivery import DeliverTaskInput
from tianshu_tui.agent.goals.supervisor import GoalSupervisor
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.services import Services
from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.extensions.skills.loading import SessionSkills
from tianshu_tui.extensions.skills.tool import SkillInput, skill
from tianshu_tui.knowledge.code_knowledge import CodeKnowledge
from tianshu_tui.knowledge.memory.memory import Memory
from tianshu_tui.knowledge.memory.tool import RememberInput, remember
from tianshu_tui.policy.decide import Decision, decide
from tianshu_tui.policy.rules import WEB_FETCH
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.tools import Action, Effects, Site, Tool
from tianshu_tui.rewind.rewind_tool import AgreedRewind, RewindInput, rewind
from tianshu_tui.rewind.undo_tool import UndoInput, undo
from tianshu_tui.subagents.inputs import CouncilInput, DelegateInput, TeamInput
from tianshu_tui.tools.apply_patch import ApplyPatchInput, apply_patch
from tianshu_tui.tools.ask_user import AskUserInput, ask_user
from tianshu_tui.tools.bash import BashInput, bash
from tianshu_tui.tools.before_changes import BeforeChanges
from tianshu_tui.tools.diff import DiffInput, diff
from tianshu_tui.tools.edit_file import EditFileInput, edit_file
from tianshu_tui.tools.git import GitInput, git
from tianshu_tui.tools.glob import GlobInput, glob
from tianshu_tui.tools.grep import GrepInput, grep
from tianshu_tui.tools.job import JobInput, job
from tianshu_tui.tools.ls import LsInput, ls
from tianshu_tui.tools.plan_submit import PlanSubmitInput, plan_submit
from tianshu_tui.tools.read_file import ReadFileInput, read_file
from tianshu_tui.tools.run_tests import RunTestsInput, run_tests
from tianshu_tui.tools.todo import TodoInput, todo
from tianshu_tui.tools.web_fetch import WebAccess, WebFetchInput, web_fetch
from tianshu_tui.tools.web_search import WebSearchInput, web_search
from tianshu_tui.tools.write_file import WriteFileInput, write_file
from tianshu_tui.workspace.files.known_files import Files

if TYPE_CHECKING:
    from tianshu_tui.subagents.runner import SubagentRunner


_TRAINED_ON_PATCHES = re.compile(r"\bgpt-(4\.1|[5-9]|oss)|\bcodex", re.IGNORECASE)


def edits_with(model: str) -> dict[str, str]:
    """Maps a core tool to the catalog tool that takes its place for this model."""
    return {"edit_file": "apply_patch"} if _TRAINED_ON_PATCHES.search(model.partition("/")[2]) else {}


def build_toolbox(
    services: Services,
    requests: Requests,
    files: Files,
    goals: GoalSupervisor,
    skills: SessionSkills,
    memory: Memory | None,
    code: CodeKnowledge,
    agreed_rewind: AgreedRewind,
    subagents: "Callable[[], SubagentRunner]",
    *,
    is_subagent: bool,
) -> Toolbox:
    shell, asker, permissions, checkpoints = services.shell, services.dialogs, services.permissions, goals.checkpoints
    searxng = services.settings.web.searxng

    before = BeforeChanges(shell, files, checkpoints, goals.view.evidence, lambda: permissions.boundary.temp)

    def submit_plan(args: PlanSubmitInput) -> Action:
        if is_subagent or permissions.mode is not Mode.PLAN or permissions.focus is Focus.SIMPLE:
            raise ToolError("No plan is wanted here. Go on with the task, or give your answer.")
        return plan_submit(asker, partial(setattr, permissions, "mode"), args)

    def team(args: TeamInput) -> Action:
        from tianshu_tui.subagents.team import team

        return team(subagents(), args)

    def council(args: CouncilInput) -> Action:
        from tianshu_tui.subagents.council import council_convene

        return council_convene(subagents(), args)

    return Toolbox(
        core=[
            Tool("read_file", ReadFileInput, partial(read_file, files)),
            Tool("write_file", WriteFileInput, partial(write_file, files)),
            Tool("edit_file", EditFileInput, partial(edit_file, files)),
            Tool("bash", BashInput, partial(bash, shell, before=before)),
            Tool("grep", GrepInput, partial(grep, files)),
            Tool("glob", GlobInput, partial(glob, files)),
            Tool("job", JobInput, partial(job, shell)),
            Tool("todo", TodoInput, todo),
            Tool("ask_user", AskUserInput, partial(ask_user, asker)),
            Tool("skill", SkillInput, partial(skill, skills)),
            Tool("delegate", DelegateInput, lambda args: subagents().delegate(args)),
        ],
        catalog=[
            Tool("ls", LsInput, partial(ls, files)),
            Tool("apply_patch", ApplyPatchInput, partial(apply_patch, files)),
            Tool("undo", UndoInput, partial(undo, files, checkpoints)),
            Tool("rewind", RewindInput, partial(rewind, checkpoints.log, asker, agreed_rewind)),
            Tool("diff", DiffInput, partial(diff, files)),
            Tool("git", GitInput, partial(git, shell)),
            Tool("run_tests", RunTestsInput, partial(run_tests, shell, goals.find_tests)),
            Tool("deliver_task", DeliverTaskInput, partial(goals.delivery.deliver_task, lambda: goals.has_goal)),
            Tool("plan_submit", PlanSubmitInput, submit_plan),
            Tool(WEB_FETCH, WebFetchInput, partial(web_fetch, _web_access(permissions))),
            Tool("web_search", WebSearchInput, partial(web_search, searxng, services.models, lambda: requests.model)),
            *code.tools(files),
            *([Tool("remember", RememberInput, partial(remember, memory))] if memory else []),
            Tool("team", TeamInput, team),
            Tool("council_convene", CouncilInput, council),
        ],
        files=files,
        shell=shell,
    )


def _web_access(permissions: Permissions) -> WebAccess:
    def decision(site: Site) -> Decision:
        rules = permissions.rules + permissions.granted
        return decide(WEB_FETCH, Effects(fetches=site), permissions.mode, rules, permissions.boundary)

    return WebAccess(decision, lambda site: permissions.rules.opens_intranet(site))
