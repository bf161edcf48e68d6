"""What a session's subagents share: the limit on how many run, their locks, and the clean-up of worktrees."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from tianshu_tui.agent.session import BuildSubagent, Session
from tianshu_tui.config.paths import is_repository
from tianshu_tui.subagents.worktree import SubagentWorktree
from tianshu_tui.workspace.git.commands import GitError, resolve_commit


class SubagentPool:
    def __init__(self, parent: Session, build: BuildSubagent) -> None:
        self.parent = parent
        self.services = parent.services
        self.build = build
        self.slots = asyncio.Semaphore(parent.services.settings.workers.at_once)
        self.in_place_lock = asyncio.Lock()  # Without worktrees, only one subagent at a time may write.
        self.approval_lock = asyncio.Lock()  # One approval at a time, since its answer may cover the next.
        self.on_change: Callable[[], None] = lambda: None
        self._has_cleaned_up = False

    async def head(self) -> str:
        """Returns the commit for a worktree, or "" if there is no repository or no commit."""
        project = self.services.paths.project
        with suppress(GitError):
            return await resolve_commit(project, "HEAD") if is_repository(project) else ""
        return ""

    async def clean_up(self) -> None:
        """Once a session, removes or reports the worktrees that a killed Tianshu left behind."""
        if self._has_cleaned_up:
            return
        self._has_cleaned_up = True
        for worktree in await asyncio.to_thread(SubagentWorktree.abandoned, self.services.paths):
            if await worktree.holds_work():
                worktree.release()
                self.services.warn(f"An earlier subagent's work is kept in {worktree.path}")
            else:
                await self.remove_worktree(worktree)

    async def remove_worktree(self, worktree: SubagentWorktree) -> None:
        with suppress(GitError):  # Git fails if the worktree was never fully created.
            await worktree.remove()
        if worktree.path.exists():
            self.services.warn(f"Could not remove {worktree.path}. Delete it yourself.")
