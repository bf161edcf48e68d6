"""Turns a worktree into a task's result: commits it without its secret files, and pushes it.

A push replaces only the tip that was read before the server confirmed the lease, so a worker that has lost its lease
cannot overwrite what its successor pushed. To ensure that, the successor moves the tip even if it changed nothing.

A result's commit names, in a trailer, the tip that it was pushed onto. If the server never accepted that result, the
next result is pushed onto that tip instead. Any other commit on the branch stays.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import TaskEnded
from tianshu_tui.worker.clone import Clone
from tianshu_tui.worker.diffs import diff_between
from tianshu_tui.worker.remote_clone import REMOTE
from tianshu_tui.worker.worktree import EMAIL, TaskWorktree, commit_tree
from tianshu_tui.workspace.git.commands import GitError

PUSH_ATTEMPTS = 3
MAX_NAMED = 50
# With -c, a merge counts only for the files in which it differs from all of its parents.
_WRITTEN_FILES = (
    "diff-tree",
    "--stdin",
    "-r",
    "-c",
    "-z",
    "--root",
    "--name-only",
    "--no-commit-id",
    "--diff-filter=d",
)
_TRAILER = "Tianshu-Pushed-Onto"
_NOTHING = "nothing"


class CommitDetails(Value):
    """The inputs of a result's commit. They are saved, so that a copy of the worker's home makes the same commit."""

    title: str
    at: float
    last_result: str = ""  # The commit of the last result that the server accepted.
    is_contested: bool = False

    @property
    def date(self) -> str:
        return f"@{self.at:.0f} +0000"


async def tip_to_keep(clone: Clone, branch: str, tip: str, last_result: str) -> str:
    """Returns the remote branch's tip, skipping any results at its end that the server never accepted."""
    while tip and not (last_result and await clone.contains(last_result, tip)):
        if (onto := await _pushed_onto(clone, branch, tip)) is None:
            break
        tip = onto
    return tip


async def publish(
    worktree: TaskWorktree, ending: TaskEnded, details: CommitDetails, confirm_lease: Callable[[], Awaitable[None]]
) -> TaskEnded:
    """`confirm_lease` raises if the lease is lost."""
    clone, (head, tree, warnings) = worktree.clone, await _without_secrets(worktree, ending.base, details)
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
        kept = await tip_to_keep(clone, worktree.branch, tip, details.last_result)
        known = {ending.base, details.last_result, kept} - {kept if details.is_contested else ""}
        commit = await _commit(worktree, head, tree, details, kept, known)
        if not problem and kept and not await clone.contains(commit, kept):
            problem = f"someone else has pushed to it. Ask the task to merge origin/{worktree.branch}."
        if ending.error and commit == ending.base and not (tip or details.is_contested):
            return replace(ending, warning="\n".join(warnings))  # It failed before any change, so it gets no branch.
        await clone.copy_to_transfer_clone(commit)  # Pushed or not, a follow-up can begin there.
        if problem:
            break
        await confirm_lease()
        if not (problem := await _push(worktree, commit, tip)):
            break
    if problem:
        refused = f"The branch {worktree.branch} was not pushed, and stays on the worker: {problem}"
        ending = ending.with_push_error(refused)
    if nested := await worktree.nested_repositories():
        warnings.append(f"Repositories in the worktree are not committed, and stay on the worker: {' '.join(nested)}")
    diff = await diff_between(worktree, ending.base, commit)
    return replace(ending, commit=commit, pushed=not problem, warning="\n".join(warnings), diff=diff)


async def _without_secrets(worktree: TaskWorktree, base: str, details: CommitDetails) -> tuple[str, str, list[str]]:
    """Returns the head and the tree to publish, and warnings. Unpushed commits that hold a secret become one."""
    clone, head, (tree, left_out), warnings = worktree.clone, await worktree.head(), await worktree.snapshot(), []
    listed = (await clone.git("rev-list", "--boundary", head, "--not", base, "--remotes=origin", "--")).split()
    unpushed = "".join(f"{commit}\n" for commit in listed if not commit.startswith("-")).encode()
    written = await clone.git(*_WRITTEN_FILES, stdin=unpushed) if unpushed else ""
    if committed := worktree.secrets_among(filter(None, written.split("\0"))):
        pushed = [commit[1:] for commit in listed if commit.startswith("-")] or [base]
        parents = (await clone.git("merge-base", "--independent", *pushed)).split()
        await worktree.unstage_secrets(parents[0], committed)
        tree = await worktree.git("write-tree")
        head = await commit_tree(clone, tree, f"{details.title}\n", *parents, date=details.date)
        await worktree.move_branch(head)
        warnings.append("The commits that were made in the task held secret files, so they are joined into one.")
    if names := sorted({*left_out, *committed}):
        warnings.append(f"Left out of the branch, because they may hold secrets: {join_limited(names, MAX_NAMED)}")
    return head, tree, warnings


async def _remote_tip(worktree: TaskWorktree) -> str:
    clone, branch = worktree.transfer_clone, worktree.branch
    ref, tracking_ref = f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"
    listing = clone.checked_output(await clone.call_remote("ls-remote", REMOTE, ref), "ls-remote")
    if not any(line.endswith(f"\t{ref}") for line in listing.splitlines()):
        return ""
    clone.checked_output(await clone.fetch_refs(f"+{ref}:{tracking_ref}"), "fetch")
    await worktree.clone.fetch_from(clone, f"+{tracking_ref}:{tracking_ref}")  # Objects arrive despite a locked ref.
    return await clone.resolve_commit(tracking_ref)


async def _pushed_onto(clone: Clone, branch: str, commit: str) -> str | None:
    """Returns the tip in a result's trailer, or None if no worker made it. Amending it changes its committer."""
    text = await clone.git("cat-file", "commit", commit)
    trailer = re.search(rf"\n{_TRAILER}: {re.escape(branch)} ([0-9a-f]{{40,64}}|{_NOTHING})\Z", text)
    if not (trailer and re.search(rf"(?m)^committer .* <{re.escape(EMAIL)}>", text.partition("\n\n")[0])):
        return None
    return "" if trailer[1] == _NOTHING else trailer[1]


async def _commit(
    worktree: TaskWorktree, head: str, tree: str, details: CommitDetails, onto: str, known: set[str]
) -> str:
    """The agent's own commits are followed by one of ours, even an empty one, because it carries the trailer."""
    clone, commit = worktree.clone, head
    is_clean = tree == await clone.git("rev-parse", f"{head}^{{tree}}")
    if not (is_clean and (head in known or await _pushed_onto(clone, worktree.branch, head) == onto)):
        message = f"{details.title}\n\n{_TRAILER}: {worktree.branch} {onto or _NOTHING}\n"
        commit = await commit_tree(clone, tree, message, head, date=details.date)
    await worktree.move_branch(commit)
    return commit


async def _push(worktree: TaskWorktree, commit: str, tip: str) -> str:
    """Returns the error, or "" if the push succeeded."""
    clone, ref = worktree.transfer_clone, f"refs/heads/{worktree.branch}"
    options = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", f"--force-with-lease={ref}:{tip}")
    try:
        clone.checked_output(await clone.call_remote("push", *options, REMOTE, f"{commit}:{ref}"), "push")
    except GitError as error:
        return str(error)
    with suppress(GitError):
        await worktree.clone.git("update-ref", f"refs/remotes/origin/{worktree.branch}", commit)
    return ""
