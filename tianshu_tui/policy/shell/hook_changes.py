"""Finds the hooks in the project that a git command would change, as a switch to a branch with other hooks does.

The sandbox keeps those files read-only. Git would warn, go on without them, and leave a tree that blocks its next step.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.invocation import ProgramEffects, known

_MAX_REVISIONS = 4
_DIFF = ("diff", "--name-only", "--no-renames", "-z")


def changed_hooks(effects: ProgramEffects, hook_folders: Sequence[Path]) -> list[str]:
    """Their names in the project. This is an estimate, and the sandbox protects the ones that it misses."""
    gits = [known(words[1:]) for words in effects.deny_forms if words[0] == "git"]
    if not (hook_folders and gits and gits[-1] and effects.folder) or effects.read_only:
        return []
    for listing in _listings(effects.folder, *gits[-1]):
        if names := disk.run_listing(["git", *listing, "--", *map(str, hook_folders)], effects.folder):
            return names
    return []


def _listings(folder: Path, subcommand: str, *arguments: str) -> Iterator[tuple[str, ...]]:
    """Git commands that list what it would change. One fails, and lists nothing, if its word is no revision."""
    words = arguments[: arguments.index("--")] if "--" in arguments else arguments
    operands = ["@{-1}" if word == "-" else word for word in words if word == "-" or not word.startswith("-")]
    revisions = operands[:_MAX_REVISIONS]
    match subcommand:
        case "switch" | "checkout" if words == arguments:
            for each in revisions:
                # Git makes a missing branch from the remote's, unless it is told to start a new one.
                is_known = words != (each,) or disk.run_listing(["git", "rev-parse", "-q", "--verify", each], folder)
                yield (*_DIFF, "HEAD", each if is_known else f"origin/{each}")
        case "rebase":
            yield from ((*_DIFF, "HEAD", each) for each in revisions)
        case "reset" if {"--hard", "--merge", "--keep"} & set(words):
            yield from ((*_DIFF, each) for each in revisions or ["HEAD"])
        case "merge" | "pull":
            sources = revisions if subcommand == "merge" else ["/".join(revisions)] * bool(revisions[1:])
            yield from ((*_DIFF, f"HEAD...{each}") for each in sources or ["@{upstream}"])
        case "cherry-pick" | "revert":
            yield from ((*_DIFF, each if ".." in each else f"{each}^!") for each in revisions)
        case "stash" if operands[:1] in (["pop"], ["apply"]):
            stash = next((f"stash@{{{each}}}" if each.isdigit() else each for each in operands[1:]), "stash")
            yield (*_DIFF, f"{stash}^", stash)
            yield ("ls-tree", "-rz", "--full-name", "--name-only", f"{stash}^3")  # These are its untracked files.
        case "stash" if words == arguments and (words[:1] in ((), ("push",), ("save",)) or words[0][:1] == "-"):
            yield (*_DIFF, "HEAD")
            if {"-u", "--include-untracked"} & set(words):
                yield ("ls-files", "-oz", "--full-name", "--exclude-standard")
