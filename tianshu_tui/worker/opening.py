"""Getting a task's worktree ready for a lease."""

from contextlib import suppress

from tianshu_tui.protocol.entries import ToolResult
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Emit, ToolStarted
from tianshu_tui.protocol.workers import Lease
from tianshu_tui.worker.caches import Cache, Caches
from tianshu_tui.worker.publishing import tip_to_keep
from tianshu_tui.worker.scripts import SETTINGS, Scripts, scripts_at
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.worker.worktree import Worktree, empty_commit
from tianshu_tui.workspace.git.running import GitError


async def check_out(task: OpenTask, lease: Lease, caches: Caches, *, scripts: bool) -> None:
    if task.is_ready:
        with suppress(GitError):  # A follow-up can do without the repository until its push.
            await task.worktree.clone.fetch()
            await _catch_up(task, lease)
    else:
        await _create_worktree(task, lease, await caches.fetched(lease.request.repo), scripts=scripts)
        await _catch_up(task, lease)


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
            raise TianshuError(f"The setup script of {SETTINGS} exited with {status}:\n{script.output}")
    task.save(is_set_up=True)
    task.start_run_script()


async def _create_worktree(task: OpenTask, lease: Lease, cache: Cache, *, scripts: bool) -> None:
    """At the task's last result, if it has one."""
    worktree = task.worktree
    await worktree.borrow_from(cache)
    if lease.commit:
        await _recover_result(worktree, lease.commit)
        base = lease.base
    else:
        base = await cache.resolve(lease.request.base) or await empty_commit(worktree.clone.untouched)
    chosen = await scripts_at(cache, base) if scripts else Scripts()
    await worktree.create(lease.commit or base)
    task.save(base=base, safe=base, commit=lease.commit, scripts=chosen, port=task.port)


async def _recover_result(worktree: Worktree, commit: str) -> None:
    if (await worktree.clone.untouched.fetch_from(worktree.courier, commit)).status:
        raise TianshuError(
            f"The task's last result is not in {worktree.courier.name}: it was never pushed, or its branch is deleted. "
            "Start the worker that made it and ask again, or add a new task."
        )


async def _catch_up(task: OpenTask, lease: Lease) -> None:
    """With what people have pushed to the branch. If that cannot be done, the push will say so."""
    worktree, clone = task.worktree, task.worktree.clone
    tip = await clone.commit_named(f"refs/remotes/origin/{lease.branch}")
    kept = await tip_to_keep(clone, lease.branch, tip, lease.commit)
    if kept and await clone.contains(kept, await worktree.head()):
        with suppress(GitError):
            await worktree.advance_to(kept)
            task.save(safe=kept)
