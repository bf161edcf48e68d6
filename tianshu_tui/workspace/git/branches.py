"""Finds the current and default branches, and pushes the current one."""

import re
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.workspace.git.commands import GitError, git_with_hooks, resolve_commit, try_git_without_hooks


class Branch(Value):
    name: str
    remote: str  # Where it is pushed; empty if the repository has no remote.
    has_upstream: bool  # Only an upstream of the same name counts. A branch made from origin/main has none.
    unpushed: int


def head_name(project: Path) -> str:
    """Returns the branch or the start of a detached commit, or else "". It starts no git, so it is cheap to repeat."""
    try:
        folder = project / ".git"
        if folder.is_file():
            folder = project / folder.read_text("utf-8", "replace").removeprefix("gitdir:").strip()
        head = (folder / "HEAD").read_text("utf-8", "replace") if (folder / "HEAD").is_file() else ""
    except (OSError, ValueError):
        return ""
    # A repository that keeps its refs in a reftable has the placeholder `.invalid` here.
    found = re.fullmatch(r"ref: refs/heads/([^.\s]\S*)\s*|([0-9a-f]{7})[0-9a-f]{33,57}\s*", head)
    return found[1] or found[2] if found else ""


async def current_branch(project: Path) -> Branch:
    if not (ref := await try_git_without_hooks(project, "symbolic-ref", "--quiet", "HEAD")):
        raise GitError("HEAD is on no branch. Make one with `git switch -c NAME`.")
    fields = "%(push:remotename)%00%(upstream:remoteref)%00%(upstream)"
    if not (output := await try_git_without_hooks(project, "for-each-ref", f"--format={fields}", ref)):
        raise GitError("This branch has no commits yet. Commit first.")
    remote, tracked, upstream = output.split("\0")
    remotes = (await try_git_without_hooks(project, "remote")).split()
    if remote not in remotes:
        remote = "origin" if "origin" in remotes else next(iter(remotes), "")
    count = ("rev-list", "--count", f"{upstream}..HEAD")
    unpushed = await try_git_without_hooks(project, *count) if tracked == ref else ""
    return Branch(ref.removeprefix("refs/heads/"), remote, bool(unpushed), int(unpushed or 0))


async def default_branches(project: Path, remote: str, *, ask_remote: bool) -> list[str]:
    """Returns the remote's default branch if it is known, and otherwise the usual names."""
    head = f"refs/remotes/{remote}/"
    if known := await try_git_without_hooks(project, "symbolic-ref", "--quiet", f"{head}HEAD"):
        return [known.removeprefix(head)]
    query = ("ls-remote", "--symref", "--", remote, "HEAD")
    listing = await try_git_without_hooks(project, *query) if remote and ask_remote else ""
    return re.findall(r"^ref: refs/heads/(\S+)\tHEAD", listing) or ["main", "master"]


async def default_base(project: Path) -> str:
    """Returns this clone's ref for the default branch, or an empty string if it has none."""
    for name in await default_branches(project, "origin", ask_remote=False):
        for candidate in (f"origin/{name}", name):
            if await resolve_commit(project, candidate):
                return candidate
    return ""


async def push(project: Path, branch: Branch) -> None:
    """Pushes only that branch, to the same name, whatever `push.default` says."""
    ref = f"refs/heads/{branch.name}"
    await git_with_hooks(project, "push", "--set-upstream", "--no-follow-tags", "--", branch.remote, f"{ref}:{ref}")
