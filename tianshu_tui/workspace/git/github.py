"""Pull requests, through the user's own `gh`."""

import os
import re
from pathlib import Path

from tianshu_tui.policy.git_launcher import GitResult, other_program
from tianshu_tui.workspace.files.comparison import WITHHELD, MayShow
from tianshu_tui.workspace.git.formats import unquote_name
from tianshu_tui.workspace.git.running import GitError, as_git_error

_NAME = re.compile(rb"^(?:--- |\+\+\+ |(?:rename|copy) (?:from|to) (?P<bare>))(?P<name>.*?)\t?$", re.M)


async def require_sign_in(project: Path) -> None:
    done = await _gh(project, "auth", "status")
    # It also fails when only one of several hosts has lapsed.
    if done.status and "Logged in to" not in done.text + done.stderr:
        raise GitError("gh is not signed in, or cannot reach GitHub. Run `gh auth login`.")


async def open_pull_request(project: Path) -> str:
    """Returns what to tell the user. With its prompts off, gh gives up rather than push or fork."""
    done = await _gh(project, "pr", "create", "--fill")
    if not done.status:
        return f"Opened {done.text}"
    if existing := re.search(r"already exists:\s+(\S+)", done.stderr):
        return f"Its pull request is open already: {existing[1]}"
    raise GitError(f"gh could not open the pull request: {done.stderr}")


async def pull_request_patches(project: Path, which: str, may_show: MayShow) -> dict[str, str]:
    """By the name of each file. `which` is a number or an address."""
    await require_sign_in(project)
    done = await _gh(project, "pr", "diff", which, "--color", "never")
    if done.status:
        raise GitError(f"gh could not fetch pull request {which}: {done.stderr}")
    patches = {}
    for patch in re.split(rb"^(?=diff --git )", done.output, flags=re.M)[1:]:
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
    """Empty for the side on which there is no file."""
    name = unquote_name(os.fsdecode(match["name"]))
    return "" if name == "/dev/null" else name if match["bare"] is not None else name.partition("/")[2]
