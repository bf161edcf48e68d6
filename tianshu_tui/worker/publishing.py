"""From a worktree to a result: the commit, the fenced push and the diff.

A push replaces only the tip that was read before the server confirmed the lease, so a worker that has lost its lease
cannot replace what its successor pushed. For that, the successor moves the tip even if it has changed nothing.

A result's commit names, in a trailer, the tip that it was pushed onto. If the server never counted that result, the
next one goes back to there; any other commit on the branch stays.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import MAX_DIFF_BYTES, TaskEnded
from tianshu_tui.worker.clone import Clone
from tianshu_tui.worker.remote_clone import REMOTE
from tianshu_tui.worker.worktree import EMAIL, Worktree, commit_tree
from tianshu_tui.workspace.git.running import GitError

PUSH_ATTEMPTS = 3
_TRAILER = "Tianshu-Pushed-Onto"
_NOTHING = "nothing"
_CUT = "\n[The diff is cut at 2 MB. The branch has all of it.]\n"


class Occasion(Value):
    """What a result's commit is made for. A copy of the worker's home makes the very same commit."""

    title: str
    at: float
    counted: str = ""  # The commit of the task's last result.
    is_contested: bool = False


async def tip_to_keep(clone: Clone, branch: str, tip: str, counted: str) -> str:
    """The remote branch without the results, at its end, that the server never counted."""
    while tip and not (counted and await clone.contains(counted, tip)):
        if (onto := await _pushed_onto(clone, branch, tip)) is None:
            break
        tip = onto
    return tip


async def publish(
    worktree: Worktree, ending: TaskEnded, occasion: Occasion, confirm: Callable[[], Awaitable[None]]
) -> TaskEnded:
    """`confirm` raises if the lease is lost."""
    clone, head, tree = worktree.clone, await worktree.head(), await worktree.snapshot()
    tip, problem = None, ""
    for _ in range(PUSH_ATTEMPTS):
        try:
            before, tip = tip, await _remote_tip(worktree)
        except GitError as error:
            before, tip, problem = None, "", str(error)
        else:
            if tip == before:  # The push was refused for another reason than a race.
                break
            problem = ""
        kept = await tip_to_keep(clone, worktree.branch, tip, occasion.counted)
        settled = {ending.base, occasion.counted, kept} - {kept if occasion.is_contested else ""}
        commit = await _commit(worktree, head, tree, occasion, kept, settled)
        if not problem and kept and not await clone.contains(commit, kept):
            problem = f"someone else has pushed to it. Ask the task to merge origin/{worktree.branch}."
        if ending.error and commit == ending.base and not (tip or occasion.is_contested):
            return ending  # It failed before it had changed anything, and an empty branch would be litter.
        await clone.hand_over(commit)  # Pushed or not, a follow-up can begin there.
        if problem:
            break
        await confirm()
        if not (problem := await _push(worktree, commit, tip)):
            break
    notes = [ending.error]
    if problem:
        notes.append(f"The branch {worktree.branch} was not pushed, and stays on the worker: {problem}")
    if nested := await worktree.nested_repositories():
        notes.append(f"Repositories inside the worktree are not committed, and stay on the worker: {' '.join(nested)}")
    error_text, diff = "\n".join(filter(None, notes)), await diff_between(clone, ending.base, commit)
    return replace(ending, commit=commit, pushed=not problem, error=error_text, diff=diff)


async def work_so_far(worktree: Worktree, base: str) -> str:
    """The diff that a result would have now."""
    return await diff_between(worktree.clone, base, await worktree.glimpse())


async def _remote_tip(worktree: Worktree) -> str:
    courier, ref, copy = worktree.courier, f"refs/heads/{worktree.branch}", f"refs/remotes/origin/{worktree.branch}"
    listing = courier.output_of(await courier.call_remote("ls-remote", REMOTE, ref), "ls-remote")
    if not any(line.endswith(f"\t{ref}") for line in listing.splitlines()):
        return ""
    courier.output_of(await courier.fetch_refs(f"+{ref}:{copy}"), "fetch")
    await worktree.clone.receive(f"+{copy}:{copy}")  # The objects arrive even if the agent has left the ref locked.
    return await courier.commit_named(copy)


async def _pushed_onto(clone: Clone, branch: str, commit: str) -> str | None:
    """None unless a worker made the commit for this branch. One that a person has amended has another committer."""
    text = await clone.git("cat-file", "commit", commit)
    trailer = re.search(rf"\n{_TRAILER}: {re.escape(branch)} ([0-9a-f]{{40,64}}|{_NOTHING})\Z", text)
    if not (trailer and re.search(rf"(?m)^committer .* <{re.escape(EMAIL)}>", text.partition("\n\n")[0])):
        return None
    return "" if trailer[1] == _NOTHING else trailer[1]


async def _commit(worktree: Worktree, head: str, tree: str, occasion: Occasion, onto: str, settled: set[str]) -> str:
    """Commits of the agent's own are followed by one of ours, even if that is empty, for the sake of its trailer."""
    clone, commit = worktree.clone, head
    is_clean = tree == await clone.git("rev-parse", f"{head}^{{tree}}")
    if not (is_clean and (head in settled or await _pushed_onto(clone, worktree.branch, head) == onto)):
        message = f"{occasion.title}\n\n{_TRAILER}: {worktree.branch} {onto or _NOTHING}\n"
        commit = await commit_tree(clone, tree, message, head, date=f"@{occasion.at:.0f} +0000")
    await worktree.move_branch(commit)
    return commit


async def _push(worktree: Worktree, commit: str, tip: str) -> str:
    """What went wrong, if anything."""
    courier, ref = worktree.courier, f"refs/heads/{worktree.branch}"
    options = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", f"--force-with-lease={ref}:{tip}")
    try:
        courier.output_of(await courier.call_remote("push", *options, REMOTE, f"{commit}:{ref}"), "push")
    except GitError as error:
        return str(error)
    with suppress(GitError):
        await worktree.clone.git("update-ref", f"refs/remotes/origin/{worktree.branch}", commit)
    return ""


async def diff_between(clone: Clone, base: str, commit: str) -> str:
    """Git calls a file past the limit binary, so that one such file is never read into memory."""
    limit = f"core.bigFileThreshold={MAX_DIFF_BYTES}"
    words = ("-c", limit, "diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", base, commit)
    diff = (await clone.start_of(MAX_DIFF_BYTES, *words)).decode(errors="replace").encode()
    if len(diff) <= MAX_DIFF_BYTES:
        return diff.decode()
    return diff[: MAX_DIFF_BYTES - len(_CUT)].rpartition(b"\n")[0].decode() + _CUT
