"""Opens and reads pull requests through the user's own `gh`."""

import os
import re
from pathlib import Path

from tianshu_tui.policy.git_launcher import GitResult, other_program
from tianshu_tui.workspace.files.comparison import WITHHELD, MayShow
from tianshu_tui.workspace.git.commands import GitError, as_git_error
from tianshu_tui.workspace.git.formats import unquote_name

_NAME = re.compile(rb"^(?:--- |\+\+\+ |(?:rename|copy) (?:from|to) (?P<bare>))(?P<name>.*?)\t?$", re.M)


async def require_sign_in(project: Path) -> None:
    result = await _gh(project, "auth", "status")
    # The command also fails when only one of several hosts has an expired login.
    if result.status and "Logged in to" not in result.text + result.stderr:
        raise GitError("gh is not signed in, or cannot reach GitHub. Run `gh auth login`.")


async def open_pull_request(project: Path) -> str:
    """Returns what to tell the user. With its prompts off, gh gives up rather than push or fork."""
    result = await _gh(project, "pr", "create", "--fill")
    if not result.status:
        return f"Opened {result.text}"
    if existing := re.search(r"already exists:\s+(\S+)", result.stderr):
        return f"Its pull request is open already: {existing[1]}"
    raise GitError(f"gh could not open the pull request: {result.stderr}")


async def pull_request_patches(project: Path, which: str, may_show: MayShow) -> dict[str, str]:
    """Returns each file's patch by its name. `which` is the pull request's number or URL."""
    await require_sign_in(project)
    result = await _gh(project, "pr", "diff", which, "--color", "never")
    if result.status:
        raise GitError(f"gh could not fetch pull request {which}: {result.stderr}")
    patches = {}
    for patch in re.split(rb"^(?=diff --git )", result.output, flags=re.M)[1:]:
        head = patch.partition(b"\n@@ ")[0]
        names = [name for match in _NAME.finditer(head) if (name := _name(match))]
        # A patch without these lines holds no content either.
        label = names[-1] if names else head.partition(b"\n")[0].decode(errors="replace")
        shown = all(may_show(project / name) for name in names)
        patches[label] = patch.decode(errors="replace") if shown else f"{label}: {WITHHELD}\n"
    return patches


async def _gh(project: Path, *args: str) -> GitResult:
    with as_git_error():
        return await other_program("gh", project, args, offline=False).run()


def _name(match: re.Match[bytes]) -> str:
    """Returns an empty string for the side of a diff that has no file."""
    name = unquote_name(os.fsdecode(match["name"]))
    return "" if name == "/dev/null" else name if match["bare"] is not None else name.partition("/")[2]
