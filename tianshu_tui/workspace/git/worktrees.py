"""Creates the named worktrees that a session can run in. They are kept in Tianshu's home folder."""

import re
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.config.paths import Paths, is_repository, slug
from tianshu_tui.workspace.git.commands import (
    GitError,
    git_with_hooks,
    require_repository,
    resolve_commit,
    try_git_without_hooks,
)


async def enter_worktree(paths: Paths, name: str) -> Path:
    """Creates the named worktree and branch if needed. Returns its copy of the folder that Tianshu started in."""
    project = paths.project
    require_repository(project)
    is_plain = re.fullmatch(r"\w[\w./-]{0,99}", name)
    if not (is_plain and await try_git_without_hooks(project, "check-ref-format", "--branch", name)):
        raise GitError(f"{name!r} cannot name a worktree and its branch. Use letters, digits, - and /.")
    # All of a repository's worktrees share this, so a name means the same from each of them.
    shared = (project / await try_git_without_hooks(project, "rev-parse", "--git-common-dir")).resolve()
    tree = paths.home / "worktrees" / slug(shared.parent if shared.name == ".git" else shared) / name.replace("/", "+")
    if not is_repository(tree):
        await _add(project, tree, name)
    folder = tree / paths.launch.relative_to(project)
    return folder if folder.is_dir() else tree


async def _add(project: Path, tree: Path, branch: str) -> None:
    if not await resolve_commit(project, "HEAD"):
        raise GitError("A worktree starts from a commit, and this repository has none. Commit first.")
    try:
        make_private_folder(tree.parent)
    except OSError as error:
        raise GitError(f"Cannot make {tree.parent}: {error.strerror}. Mend that, or set TIANSHU_HOME.") from None
    if not tree.exists():
        # Git still lists one whose folder was deleted by hand. `prune` would also forget those on an unplugged disk.
        await try_git_without_hooks(project, "worktree", "remove", str(tree))
    exists = await resolve_commit(project, f"refs/heads/{branch}")
    args = (str(tree), branch) if exists else ("-b", branch, str(tree))
    await git_with_hooks(project, "worktree", "add", "--quiet", *args)
