"""Commits and pushes, with real git and no server."""

import tracemalloc
from contextlib import suppress

import pytest

from tests.support.programs import git, require
from tests.support.worker import Origin
from tianshu_tui.protocol.tasks import MAX_DIFF_BYTES, TaskEnded
from tianshu_tui.worker import clone as clone_module
from tianshu_tui.worker import task_clone
from tianshu_tui.worker.client import LeaseLost
from tianshu_tui.worker.clone_cache import CloneCache
from tianshu_tui.worker.publishing import CommitDetails, current_diff, publish
from tianshu_tui.worker.remote_clone import RemoteClone
from tianshu_tui.worker.worktree import TaskWorktree, empty_commit
from tianshu_tui.workspace.git.commands import GitError

BRANCH = "tianshu/abc"


@pytest.fixture
def checkout(tmp_path, origin):
    async def on(worker, url=origin.url):
        cache = await CloneCache(tmp_path / worker).fetch_clone(url)
        worktree = TaskWorktree(RemoteClone(cache.path.with_name("abc.git"), url), tmp_path / worker / "abc-1", BRANCH)
        await worktree.borrow_from(cache)
        await worktree.create(base := await cache.resolve("") or await empty_commit(worktree.clone.unconfined))
        worktree.base = base
        (worktree.path / f"{worker}.txt").write_text("text\n")
        return worktree

    return on


async def holds():
    pass


async def published(worktree, confirm=holds, **details):
    return await publish(
        worktree, TaskEnded("done", base=worktree.base), CommitDetails("Do it", 1e9, **details), confirm
    )


async def test_a_result_replaces_one_that_was_never_counted(checkout, origin):
    stale, fresh = await checkout("stale"), await checkout("fresh")
    git(stale.path, "add", "-A")
    git(stale.path, "commit", "-m", "The agent's own")
    assert (await published(stale)).pushed
    assert (await published(fresh)).pushed
    assert origin.files(BRANCH) == ["README.md", "fresh.txt"]


async def test_a_worker_that_stalls_after_confirming_cannot_overwrite_its_successor(checkout, origin):
    stale, fresh, results = await checkout("stale"), await checkout("fresh"), []

    async def confirm_and_stall():
        if results:
            raise LeaseLost
        results.append(await published(fresh))

    with pytest.raises(LeaseLost):
        await published(stale, confirm_and_stall)
    assert origin.tip(BRANCH) == results[0].commit


async def test_nor_can_it_push_on_top_of_a_successor_that_changed_nothing(checkout, origin):
    stale, fresh, results = await checkout("stale"), await checkout("fresh"), []
    last_result = (await published(fresh)).commit
    await stale.clone.fetch()
    await stale.advance_to(last_result)

    async def confirm_and_stall():
        if results:
            raise LeaseLost
        results.append(await published(fresh, last_result=last_result, is_contested=True))

    with pytest.raises(LeaseLost):
        await published(stale, confirm_and_stall, last_result=last_result)
    assert origin.tip(BRANCH) == results[0].commit and "stale.txt" not in origin.files(BRANCH)


@pytest.mark.parametrize("amends", [False, True])
async def test_a_person_s_commit_is_never_overwritten(checkout, origin, amends):
    first, second = await checkout("first"), await checkout("second")
    await published(first)
    if amends:
        git(first.path, "commit", "--amend", "--no-edit")
        git(first.path, "push", "-f", "origin", BRANCH)
    theirs = origin.tip(BRANCH) if amends else origin.commit({"theirs.txt": "Mine.\n"}, BRANCH)
    result = await published(second)
    assert origin.tip(BRANCH) == theirs and not result.pushed
    assert "someone else has pushed" in result.error and "second.txt" in result.diff
    assert await second.has_unpushed_work(second.base)


async def test_a_refused_push_leaves_the_diff_and_says_why(checkout, origin):
    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\necho Read only >&2; exit 1\n")
    hook.chmod(0o755)
    result = await published(await checkout("one"))
    assert (result.state, result.pushed) == ("done", False) and "Read only" in result.error and "+text" in result.diff


@pytest.fixture(params=["confined", "unconfined"])
def either_way(request, monkeypatch):
    if request.param == "unconfined":
        monkeypatch.setattr(task_clone, "can_confine", lambda: False)


async def test_a_link_that_appears_as_git_starts_leads_nowhere(checkout, tmp_path, monkeypatch):
    require("bwrap")
    worktree, build_launch = await checkout("one"), clone_module.bare_without_hooks
    (outside := tmp_path / "outside").mkdir()
    (heads := worktree.clone.path / "refs/heads/other").mkdir()

    def race(path, arguments, *rest):
        if "update-ref" in arguments:
            heads.rmdir()
            heads.symlink_to(outside)
        return build_launch(path, arguments, *rest)

    monkeypatch.setattr(clone_module, "bare_without_hooks", race)
    await worktree.clone.run("update-ref", "refs/heads/other/file", worktree.base)
    assert heads.is_symlink() and not list(outside.iterdir())


async def test_a_link_that_an_agent_left_is_not_written_through(checkout, tmp_path, either_way):
    worktree = await checkout("one")
    (index := worktree.clone.path / "worktrees/abc-1/index").unlink()
    index.symlink_to(tmp_path / "escaped")
    with suppress(GitError):
        await published(worktree)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("file", [".config/git/ignore", "my-ignores"])
async def test_what_the_worker_s_user_ignores_is_not_committed(checkout, origin, home, file):
    (home / file).parent.mkdir(parents=True, exist_ok=True)
    (home / file).write_text("*.pem\n")
    if file == "my-ignores":
        git(home, "config", "--file", home / ".gitconfig", "include.path", "more")
        git(home, "config", "--file", home / "more", "core.excludesFile", f"~/{file}")
    ((worktree := await checkout("one")).path / "key.pem").touch()
    assert (await published(worktree)).pushed and origin.files(BRANCH) == ["README.md", "one.txt"]


async def test_nothing_that_an_agent_planted_in_git_is_run(checkout, origin, tmp_path, either_way):
    worktree, program = await checkout("one"), f"touch {tmp_path}/ran; cat"
    git(worktree.path, "init", "-q", "nested")
    git(worktree.path / "nested", "commit", "--allow-empty", "-m", "Begin")
    git(worktree.path, "add", "nested")
    git(worktree.path / "nested", "config", "core.fsmonitor", program)
    (worktree.clone.path / "hooks").mkdir()
    for name in ("pre-push", "reference-transaction", "post-index-change"):
        (hook := worktree.clone.path / "hooks" / name).write_text(f"#!/bin/sh\n{program}\n")
        hook.chmod(0o755)
    (worktree.path / ".gitattributes").write_text("* filter=planted\n")
    for key in ("filter.planted.clean", "core.fsmonitor", "remote.tianshu-worker.receivepack"):
        git(worktree.path, "config", key, program)
    (worktree.path / ".git").write_text(f"gitdir: {worktree.path}/nested/.git\n")
    assert (await published(worktree)).pushed and "one.txt" in origin.files(BRANCH)
    assert not (tmp_path / "ran").exists()


async def test_odd_changes_are_committed_and_a_huge_diff_is_cut(checkout, origin):
    origin.commit({"folder/inner.txt": "text\n", "gone.txt": "text\n"})
    path = (worktree := await checkout("one")).path
    for name in ("folder/inner.txt", "gone.txt", "README.md"):
        (path / name).unlink()
    (path / "folder").rmdir()
    for name in ("folder", "README.md/inner", "-中 文", "__pycache__/a.pyc"):
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(f"{name}\n" * 100_000)
    result = await published(worktree)
    assert git(path, "status", "--porcelain") == "?? __pycache__/\n" and not await worktree.has_unpushed_work(
        result.commit
    )
    assert len(result.diff.encode()) <= MAX_DIFF_BYTES and "The diff is cut" in result.diff


async def test_the_diff_of_many_large_files_is_not_read_past_its_cut(checkout):
    worktree = await checkout("one")
    for number in range(60):
        (worktree.path / f"{number}.csv").write_text(f"{number:999}\n" * 1000)
    tracemalloc.start()
    try:
        diff = await current_diff(worktree, worktree.base)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "The diff is cut" in diff and peak < 10 * MAX_DIFF_BYTES


async def test_an_empty_repository_gets_its_first_branch(checkout, tmp_path):
    (tmp_path / "new").mkdir()
    empty = Origin(tmp_path / "new")
    result = await published(await checkout("one", empty.url))
    assert empty.files(BRANCH) == ["one.txt"] and "+text" in result.diff
