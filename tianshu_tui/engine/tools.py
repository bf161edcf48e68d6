"""The tools of a session, each handed what it needs."""

from collections.abc import Callable
from functools import partial

from tianshu_tui.agent.toolbox import Toolbox
from tianshu_tui.extensions.skills.loading import Skills
from tianshu_tui.extensions.skills.tool import SkillInput, skill
from tianshu_tui.protocol.seams import Asker
from tianshu_tui.protocol.tools import Action, AnyTool, Tool
from tianshu_tui.teams.tool import DelegateInput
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
from tianshu_tui.tools.rewind import AgreedRewind, RewindInput, rewind
from tianshu_tui.tools.todo import TodoInput, todo
from tianshu_tui.tools.undo import UndoInput, undo
from tianshu_tui.tools.write_file import WriteFileInput, write_file
from tianshu_tui.workspace.checkpoints.tracker import Checkpoints
from tianshu_tui.workspace.files import Files
from tianshu_tui.workspace.shell import Shell


def build_toolbox(
    files: Files,
    shell: Shell,
    asker: Asker,
    checkpoints: Checkpoints,
    agreed: AgreedRewind,
    skills: Skills,
    extra: list[AnyTool],
    delegate: Callable[[DelegateInput], Action],
) -> Toolbox:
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
            Tool("skill", SkillInput, partial(skill, skills)),
            Tool("delegate", DelegateInput, delegate),
        ],
        catalog=[
            Tool("ls", LsInput, partial(ls, files)),
            Tool("apply_patch", ApplyPatchInput, partial(apply_patch, files)),
            Tool("undo", UndoInput, partial(undo, files, checkpoints)),
            Tool("rewind", RewindInput, partial(rewind, checkpoints.log, asker, agreed)),
            Tool("diff", DiffInput, partial(diff, files)),
            Tool("git", GitInput, partial(git, shell)),
            *extra,
        ],
    )
