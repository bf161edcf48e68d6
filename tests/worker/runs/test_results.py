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
from tianshu_tui.worker.diffs import current_diff
from tianshu_tui.worker.publishing import CommitDetails, publish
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
    assert (result.state, result.pushed) == ("failed", False) and "Read only" in result.error
    assert "+text" in result.diff


@pytest.mark.parametrize("how", ["written", "staged", "committed", "committed and deleted", "on an orphan branch"])
async def test_no_secret_file_is_pushed_or_shown_whoever_committed_it(checkout, origin, how):
    origin.commit({".npmrc": "registry\n", "old.key": "hunter1\n"})
    path = (worktree := await checkout("one")).path
    secrets = [".env", ".npmrc", "deploy/.ssh/config", "local.conf"]
    for name in secrets:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text("hunter2\n")
    (path / ".env.local").symlink_to("local.conf")
    (path / ".env.example").write_text("KEY=\n")
    (path / "old.key").unlink()
    if "orphan" in how:
        git(path, "checkout", "-q", "--orphan", "other")
    if how != "written":
        git(path, "add", "-A")
    if how not in ("written", "staged"):
        git(path, "commit", "-m", "The agent's own")
    if "deleted" in how:
        git(path, "rm", ".env")
        git(path, "commit", "-m", "Oops")

    live, result = await current_diff(worktree, worktree.base), await published(worktree)
    assert result.pushed and origin.files(BRANCH) == [".env.example", ".npmrc", "README.md", "one.txt"]
    assert "hunter2" not in git(origin.path, "log", "-p", "--all") and "hunter" not in live + result.diff
    assert all(name in result.warning for name in secrets) and (path / ".npmrc").read_text() == "hunter2\n"
    assert "old.key" in result.diff and "+text" in live
    assert (await published(worktree, last_result=result.commit)).commit == result.commit


async def test_a_secret_file_that_people_pushed_survives_a_merge_and_so_do_the_agent_s_commits(checkout, origin):
    worktree = await checkout("one")
    git(worktree.path, "add", "-A")
    git(worktree.path, "commit", "-m", "The agent's own")
    origin.commit({"test.pem": "A fixture.\n"})
    await worktree.clone.fetch()
    git(worktree.path, "merge", "--no-edit", "origin/main")
    assert not (await published(worktree)).warning and "test.pem" in origin.files(BRANCH)
    assert "The agent's own" in git(origin.path, "log", BRANCH)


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
    assert len(result.diff.encode()) <= MAX_DIFF_BYTES and "[Not shown, +100000 -0: too large.]" in result.diff


async def test_a_diff_over_the_limit_lists_every_file_with_its_counts_and_shows_the_small_ones(checkout, origin):
    origin.commit({"before.txt": "The same line.\n" * 9, "link": "text\n"})
    path = (worktree := await checkout("one")).path
    for name, lines in ("a.csv", 15_000), ("b.csv", 15_001), ("c.csv", 30_000), ('z "odd"\tname', 1):
        (path / name).write_text(f"{name:99}\n" * lines)
    (path / "before.txt").rename(path / "later.txt")
    (path / "link").unlink()
    (path / "link").symlink_to("one.txt")
    diff = (await published(worktree)).diff
    assert all(f"[Not shown, +{lines} -0: too large.]" in diff for lines in (15_000, 15_001, 30_000))
    assert diff.count("Not shown") == 3 and diff.count("diff --git") == 8
    assert all(line in diff for line in ("+text", '+z "odd"', "rename to later.txt", "+one.txt"))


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
    assert diff.count("diff --git") == 61 and len(diff) <= MAX_DIFF_BYTES and peak < 10 * MAX_DIFF_BYTES


async def test_an_empty_repository_gets_its_first_branch(checkout, tmp_path):
    (tmp_path / "new").mkdir()
    empty = Origin(tmp_path / "new")
    result = await published(await checkout("one", empty.url))
    assert empty.files(BRANCH) == ["one.txt"] and "+text" in result.diff
