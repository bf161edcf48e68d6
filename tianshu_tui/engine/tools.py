"""The tools of a session, each handed what it needs."""

from functools import partial
from typing import TYPE_CHECKING

from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.engine.memory import memory_tools
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.teamwork import teamwork_tools
from tianshu_tui.engine.web import web_tools
from tianshu_tui.extensions.skills.tool import SkillInput, skill
from tianshu_tui.protocol.tools import AnyTool, Tool
from tianshu_tui.rewind.rewind_tool import RewindInput, rewind
from tianshu_tui.rewind.undo_tool import UndoInput, undo
from tianshu_tui.subagents.tool import DelegateInput
from tianshu_tui.tools.apply_patch import ApplyPatchInput, apply_patch
from tianshu_tui.tools.ask_user import AskUserInput, ask_user
from tianshu_tui.tools.bash import BashInput, bash
from tianshu_tui.tools.diff import DiffInput, diff
from tianshu_tui.tools.edit_file import EditFileInput, edit_file
from tianshu_tui.tools.git import GitInput, git
from tianshu_tui.tools.glob import GlobInput, glob
from tianshu_tui.tools.grep import GrepInput, grep
from tianshu_tui.tools.job import JobInput, job
from tianshu_tui.tools.ls import LsInput, ls
from tianshu_tui.tools.read_file import ReadFileInput, read_file
from tianshu_tui.tools.todo import TodoInput, todo
from tianshu_tui.tools.write_file import WriteFileInput, write_file

if TYPE_CHECKING:
    from tianshu_tui.engine.session import Session


def build_toolbox(session: "Session", services: Services, course_tools: list[AnyTool]) -> Toolbox:
    files, shell, asker, checkpoints = session.files, services.shell, services.dialogs, session.checkpoints
    return Toolbox(
        core=[
            Tool("read_file", ReadFileInput, partial(read_file, files)),
            Tool("write_file", WriteFileInput, partial(write_file, files)),
            Tool("edit_file", EditFileInput, partial(edit_file, files)),
            Tool("bash", BashInput, partial(bash, shell)),
            Tool("grep", GrepInput, partial(grep, files)),
            Tool("glob", GlobInput, partial(glob, files)),
            Tool("job", JobInput, partial(job, shell)),
            Tool("todo", TodoInput, todo),
            Tool("ask_user", AskUserInput, partial(ask_user, asker)),
            Tool("skill", SkillInput, partial(skill, session.skills)),
            Tool("delegate", DelegateInput, lambda args: session.crew.delegate(args)),
        ],
        catalog=[
            Tool("ls", LsInput, partial(ls, files)),
            Tool("apply_patch", ApplyPatchInput, partial(apply_patch, files)),
            Tool("undo", UndoInput, partial(undo, files, checkpoints)),
            Tool("rewind", RewindInput, partial(rewind, checkpoints.log, asker, session.agreed_rewind)),
            Tool("diff", DiffInput, partial(diff, files)),
            Tool("git", GitInput, partial(git, shell)),
            *course_tools,
            *web_tools(services.settings.web, services.permissions, services.models, lambda: session.requests.model),
            *services.code.tools(files),
            *memory_tools(session.memory),
            *teamwork_tools(session),
        ],
    )
