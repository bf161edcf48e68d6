"""The rules for taking git's own state back: what goes together, and what must stay."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.git_launcher import without_hooks
from tianshu_tui.rewind.checkpoints.git_files import GitFile
from tianshu_tui.rewind.checkpoints.repositories import index_entries
from tianshu_tui.rewind.checkpoints.steps import GONE, OVERLAP, UNSURE, FileRestore
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import FileContent, read_content
from tianshu_tui.workspace.git.formats import join_lines

CHANGED_SINCE = "has changed again since the agent's change"
_LEFT_BRANCH = "was changed on a branch that you have left since"
_IN_KEPT_REPOSITORY = "is in a repository that you have changed since"
_WHOLE, _CURRENT = "git's whole repository", "git's current branch (with HEAD and the index)"
_CHECKOUT = re.compile(r"index|[A-Z_]+|sharedindex\..*|(rebase-merge|rebase-apply|sequencer|reftable)/.*")
_SCRATCH = ("ORIG_HEAD", "AUTO_MERGE", "REBASE_HEAD")  # Git overwrites these in passing, so they prove no conflict.


def apply_git_rules(
    steps: list[FileRestore], copies: CheckpointStore, label: Callable[[Path], str]
) -> tuple[list[FileRestore], list[str]]:
    """Returns the steps, with git's in groups that share a label, and sentences that say what must stay."""
    result, limits = [step for step in steps if not step.git_folder], []
    by_repository: dict[str, list[tuple[GitFile, FileRestore]]] = {}
    for step in filter(lambda step: step.git_folder, steps):
        file = GitFile.of(str(step.path), step.git_folder)
        by_repository.setdefault(file.common, []).append((file, step))
    for common, found in by_repository.items():
        where = "" if (name := label(Path(common))) in (".git", common) or name.startswith("..") else f" in {name}"
        left, root = _branch_left(found), Path(common).parent
        for name, group in _groups(common, found, copies, left).items():
            if cause := _must_stay(common, group, found):
                limits.append(f"Not restored, as {cause}: {name}{where}.")
                continue
            group = _agreed(group)
            if name == _CURRENT and left and (committed := _staged_names(group, copies)):
                group = [_held(step, _LEFT_BRANCH) for step in group]
                paths = {root / each for each in committed}
                result = [_held(step, _LEFT_BRANCH) if step.path in paths else step for step in result]
            elif name == _WHOLE and where and any(step.doubt and step.now for step in group):
                result = [_held(s, _IN_KEPT_REPOSITORY) if s.path.is_relative_to(root) else s for s in result]
            result += [replace(step, label=f"{name}{where}") for step in group]
    return result, limits


def _held(step: FileRestore, doubt: str) -> FileRestore:
    return replace(step.kept(), doubt=doubt)


def _branch_left(found: list[tuple[GitFile, FileRestore]]) -> str:
    """Returns the branch on which the agent left HEAD, if the user is on another one now."""
    for file, step in found:
        if file.name == "logs/HEAD" and step.now and (then := step.logged[-1][1]):
            moves = re.findall(rb"\tcheckout: moving from (\S+) to (\S+)", step.now.data[len(then.data) :])
            if moves and moves[0][0] != moves[-1][1]:
                return f"refs/heads/{os.fsdecode(moves[0][0])}"
    return ""


def _staged_names(group: list[FileRestore], copies: CheckpointStore) -> set[str]:
    """Lists the files that the agent staged, committed or checked out."""
    entries: set[str] = set()
    for step in (step for step in group if step.path.name == "index"):
        for content in filter(None, (step.logged[0][0], step.logged[-1][1])):
            entries ^= index_entries(content.data, copies) or set()
    return {entry.partition("\t")[2] for entry in entries}


def _groups(
    common: str, found: list[tuple[GitFile, FileRestore]], copies: CheckpointStore, left: str
) -> dict[str, list[FileRestore]]:
    heads = [step for file, step in found if file.name == "HEAD"]
    found = [(file, _by_entries(step, copies) if file.name == "index" else step) for file, step in found]
    if any(str(step.path.parent) == common and not (step.now and step.forced_content) for step in heads):
        return {_WHOLE: [step for _, step in found]}
    owns = {file.own for file, _ in found} | {common}
    contents = [*(read_content(os.path.join(own, "HEAD")) for own in owns), *(step.forced_content for step in heads)]
    contents += [step.now for file, step in found if file.name.endswith("/head-name")]
    current = {os.fsdecode(content.data).removeprefix("ref:").strip() for content in contents if content}
    groups: dict[str, list[FileRestore]] = {}
    for file, step in found:
        name = file.name.removeprefix("logs/")
        # These only ever grow or follow the remote, so they come back if they were deleted, and else stay.
        only_if_deleted = file.object_name or name.startswith("refs/remotes/") or file.name != name != "refs/stash"
        if only_if_deleted and step.now:
            continue
        if _CHECKOUT.fullmatch(name) or name in (*current, left):
            group = _CURRENT
        elif name == "refs/stash":
            group = "git's stash"
        elif match := re.fullmatch(r"refs/(heads|tags)/(.+)", name):
            group = f"git's {'branch' if match[1] == 'heads' else 'tag'} {match[2]}"
        else:
            group = "git's objects" if file.object_name else f"git's {name}"
        groups.setdefault(group, []).append(step)
    return groups


def _by_entries(step: FileRestore, copies: CheckpointStore) -> FileRestore:
    """Plans the index again by what it stages, as any `git status` may have rewritten its bytes."""
    if not step.doubt:
        return step

    def entries(content: FileContent | None) -> object:
        found = index_entries(content.data, copies) if content else None
        return content if found is None else found

    state = entries(step.now)
    for before, after, _ in reversed(step.logged):
        if state not in (entries(after), earlier := entries(before)):
            return step
        state = earlier
    if state == entries(step.now):
        return replace(step, wanted=step.now, forced_content=step.now, doubt="")
    step = replace(step, forced_content=step.logged[0][0])
    return replace(step, doubt=UNSURE) if any(is_unsure for _, _, is_unsure in step.logged) else step.forced()


def _agreed(group: list[FileRestore]) -> list[FileRestore]:
    """One doubt holds back the whole group."""
    telling = [step for step in group if step.path.name not in _SCRATCH and step.forced_content != step.now]
    if not telling:
        return []
    if not (doubts := {step.doubt for step in telling} - {""}):
        return [step.forced() for step in group]
    return [_held(step, CHANGED_SINCE if doubts & {OVERLAP, GONE} else UNSURE) for step in group]


def _must_stay(common: str, group: list[FileRestore], found: list[tuple[GitFile, FileRestore]]) -> str:
    """Says why a branch cannot go back, if it cannot."""
    if not os.path.isfile(os.path.join(common, "HEAD")) or any(f.object_name and not s.now for f, s in found):
        return ""
    for step in group:
        name = GitFile.of(str(step.path), step.git_folder).name
        now, wanted = (_commit(content) for content in (step.now, step.forced_content))
        if not (name.startswith("refs/") or name == "HEAD") or now == wanted:
            continue
        with suppress(OSError):
            if wanted and _git(common, ["cat-file", "--batch-check"], [wanted]).endswith("missing"):
                return "git no longer has that commit"
            if now and wanted and name.startswith("refs/heads/") and (pushed := set(_pushed_commits(common))):
                count = ["rev-list", "--count", "--ignore-missing", "--stdin"]
                dropped = [now, f"^{wanted}"]
                if _git(common, count, dropped) != _git(common, count, [*dropped, *(f"^{each}" for each in pushed)]):
                    return "its commits were pushed"
    return ""


def _commit(content: FileContent | None) -> str:
    return match[1].decode() if content and (match := re.fullmatch(rb"([0-9a-f]{40,64})\s*", content.data)) else ""


def _pushed_commits(common: str) -> Iterator[str]:
    for reflog in filter(Path.is_file, Path(common, "logs/refs/remotes").rglob("*")):
        yield from re.findall(r"(?m)^\w+ (\w+) .*\tupdate by push$", os.fsdecode(reflog.read_bytes()))


def _git(common: str, args: list[str], lines: list[str]) -> str:
    launch = without_hooks(Path(common), args)
    launch = replace(launch, environment={**launch.environment, "GIT_DIR": common})
    return launch.run_blocking(30, join_lines(lines)).text
