"""Prepares a task's worktree for a lease."""

import shlex
from contextlib import suppress

from tianshu_tui.protocol.entries import ToolResult
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced, Emit, ToolStarted
from tianshu_tui.protocol.workers import Lease
from tianshu_tui.worker.clone_cache import CachedClone, CloneCache
from tianshu_tui.worker.publishing import tip_to_keep
from tianshu_tui.worker.scripts import SETTINGS_PATH, TaskScripts, scripts_at
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.worker.worktree import TaskWorktree, empty_commit
from tianshu_tui.workspace.git.commands import GitError

_NOT_KEPT = "The changes that were never pushed are not on this worker."


async def check_out(task: OpenTask, lease: Lease, cache: CloneCache, emit: Emit, *, scripts: bool) -> None:
    if task.has_worktree:
        with suppress(GitError):  # A follow-up can do without the repository until its push.
            await task.worktree.clone.fetch()
            await _fast_forward(task, lease)
    else:
        await _create_worktree(task, lease, await cache.fetch_clone(lease.request.repo), emit, scripts=scripts)
        await _fast_forward(task, lease)


async def set_up(task: OpenTask, emit: Emit, *, scripts: bool) -> None:
    if task.record.is_set_up:
        return
    if scripts and (text := task.record.scripts.setup):
        call_id = f"setup-{task.record.lease}"
        emit(ToolStarted(call_id, "setup", text))
        script = task.start_script(text)
        status = None
        try:
            status = await script.status()
        finally:
            if status != 0:
                await script.stop()
        emit(ToolResult(call_id, "setup", script.output, "failed" if status else "ok", text, f"exit {status}"))
        if status:
            raise TianshuError(f"The setup script of {SETTINGS_PATH} exited with {status}:\n{script.output}")
    task.save(is_set_up=True)
    task.start_run_script()


async def _create_worktree(task: OpenTask, lease: Lease, cache: CachedClone, emit: Emit, *, scripts: bool) -> None:
    """Checks out the task's kept work, else its last result, else its base."""
    worktree = task.worktree
    await worktree.borrow_from(cache)
    start = lease.kept if lease.kept and await _recover(worktree, lease.kept) else lease.commit
    if lease.kept and start != lease.kept:
        if lease.only_pushes:
            retry = f"{_NOT_KEPT} Start the worker that made them and push again, or copy them from the diff."
            raise TianshuError(_where_archived(task) or retry)
        emit(Announced(f"{_where_archived(task) or _NOT_KEPT} The task goes on without them.", "warning"))
    if start:
        if not await _recover(worktree, start):
            advice = _where_archived(task) or "Start the worker that made it and ask again, or add a new task."
            raise TianshuError(
                f"The task's last result is not in {worktree.transfer_clone.name}: it was never pushed, or its branch "
                f"is deleted. {advice}"
            )
        base = lease.base
    else:
        base = await cache.resolve(lease.request.base) or await empty_commit(worktree.clone.unconfined)
    chosen = await scripts_at(cache, base) if scripts else TaskScripts()
    await worktree.create(start or base)
    task.save(base=base, safe=base, commit=lease.commit, scripts=chosen, port=task.port)


def _where_archived(task: OpenTask) -> str:
    if not (bundle := task.bundle):
        return ""
    fetch = shlex.join(["git", "fetch", str(bundle), "HEAD"])
    return f"The changes that were never pushed have been archived. In a clone on the worker, `{fetch}` gets them."


async def _recover(worktree: TaskWorktree, commit: str) -> bool:
    return not (await worktree.clone.unconfined.fetch_from(worktree.transfer_clone, commit)).status


async def _fast_forward(task: OpenTask, lease: Lease) -> None:
    """Fast-forwards to what people have pushed to the branch. If that fails, the later push reports it."""
    worktree, clone = task.worktree, task.worktree.clone
    tip = await clone.resolve_commit(f"refs/remotes/origin/{lease.branch}")
    kept = await tip_to_keep(clone, lease.branch, tip, lease.commit)
    if kept and await clone.contains(kept, await worktree.head()):
        with suppress(GitError):
            await worktree.advance_to(kept)
            task.save(safe=kept)
