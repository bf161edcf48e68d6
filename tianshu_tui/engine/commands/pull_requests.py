"""/pr opens a pull request for the current branch."""

from tianshu_tui.base.text import pluralize
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.workspace.git.branches import Branch, current_branch, default_branches, push
from tianshu_tui.workspace.git.commands import require_repository, try_git_without_hooks
from tianshu_tui.workspace.git.github import open_pull_request, require_sign_in


async def _pull_requests(engine: EngineState, arguments: str) -> None:
    if arguments not in ("", "push"):
        raise TianshuError("Write /pr, or /pr push to push the branch first.")
    project = engine.paths.project
    require_repository(project)
    branch = await current_branch(project)
    if branch.name in await default_branches(project, branch.remote, ask_remote=True):
        raise TianshuError(f"{branch.name} is the default branch. Move the work to another: `git switch -c NAME`.")
    await require_sign_in(project)
    if not branch.remote:
        raise TianshuError("This repository has no remote. Add one with `git remote add origin URL`.")
    if arguments:
        engine.emit(Announced(f"Pushing {branch.name} to {branch.remote}…"))
        await push(project, branch)
    else:
        _require_pushed(branch)
    if await try_git_without_hooks(project, "status", "--porcelain"):
        engine.warn("There are uncommitted changes, and they are no part of the pull request.")
    engine.say(await open_pull_request(project))


def _require_pushed(branch: Branch) -> None:
    way_on = f"`/pr push` pushes it to {branch.remote}, and then opens the pull request."
    if not branch.has_upstream:
        raise TianshuError(f"{branch.name} has no upstream of its own, so nothing was done. {way_on}")
    if branch.unpushed:
        raise TianshuError(f"{branch.name} has {pluralize(branch.unpushed, 'unpushed commit')}. {way_on}")


COMMANDS = (SlashCommand("pr", "Open a pull request for this branch, through gh", _pull_requests, "[push]"),)
