"""Rewrites the model's git commands so that commits and diffs leave out secret and denied files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy.shell.git import DISPLAY_OPTIONS, READ_SUBCOMMANDS, is_blob, shows_patches
from tianshu_tui.policy.shell.options import parse_options
from tianshu_tui.workspace.files.comparison import MayShow
from tianshu_tui.workspace.git.commands import GitError, diff_fields, resolve_commit, try_git_without_hooks

_COMMIT_OPTIONS = (
    "-aeinoqsvS -mFCct= --all --amend --allow-empty --allow-empty-message --author= --cleanup= --date= --dry-run "
    "--edit --no-edit --file= --fixup= --gpg-sign --no-gpg-sign --include --message= --only --quiet --reset-author "
    "--reuse-message= --signoff --squash= --trailer= --verbose --verify --no-verify"
)
_NAMES_ONLY = ("--name-only", "--no-renames")


class FilteredCommands(Value):
    commands: list[list[str]]  # The arguments of each git command, to be run in order.
    left_out: Sequence[str] = ()


async def exclude_secrets(args: list[str], folder: Path, may_show: MayShow) -> FilteredCommands:
    may_leak = args[0] in ("commit", "diff", "show", "log")
    top = await try_git_without_hooks(folder, "rev-parse", "--show-toplevel") if may_leak else ""
    if not top:
        return FilteredCommands([args])
    rewrite = _rewrite_commit if args[0] == "commit" else _rewrite_diff
    return await rewrite(args, folder, lambda name: not may_show(Path(top, name)))


async def _rewrite_commit(args: list[str], folder: Path, is_hidden: Callable[[str], bool]) -> FilteredCommands:
    async def hidden(*against: str) -> list[str]:
        # A commit may delete a secret from the repository.
        listing = await diff_fields(folder, "diff", *_NAMES_ONLY, "--diff-filter=d", *against, "--")
        return list(filter(is_hidden, listing))

    staged, unstaged = await hidden("--cached"), await hidden()
    for source in ("MERGE_HEAD", "CHERRY_PICK_HEAD"):
        if staged and await resolve_commit(folder, source):
            # What the other side has committed already belongs to the merge.
            staged = sorted(set(staged) & set(await hidden("--cached", source)))
    if not (changed := list(dict.fromkeys(staged + unstaged))):
        return FilteredCommands([args])
    if (parsed := parse_options(args[1:], _COMMIT_OPTIONS)) is None:
        names = ", ".join(changed)
        raise GitError(
            f"With these options the commit might take in {names}, which may hold secrets. Use plainer ones."
        )
    commands = [["reset", "-q", "--", *(f":(top,literal){name}" for name in staged)]] if staged else []
    if parsed.operands:
        return FilteredCommands([*commands, [*args, *_exclude_pathspecs(changed)]], changed)
    if parsed.has("-a --all"):
        commit = [*args[:-1], "--no-all"] if args[-1] == "--" else [*args, "--no-all"]
        return FilteredCommands([*commands, ["add", "-u", "--", ":/", *_exclude_pathspecs(changed)], commit], changed)
    return FilteredCommands([*commands, args], staged)


async def _rewrite_diff(args: list[str], folder: Path, is_hidden: Callable[[str], bool]) -> FilteredCommands:
    """Only a read-only command can be run first to list its files. The policy asks the user about any other."""
    name, *rest = args
    parsed = parse_options(rest, READ_SUBCOMMANDS[name])
    if parsed is None or not shows_patches(name, parsed) or any(map(is_blob, parsed.operands)):
        return FilteredCommands([args])
    options = [word for word in rest if word.partition("=")[0] not in (*DISPLAY_OPTIONS, "--exit-code")]
    listing = await diff_fields(folder, name, *_NAMES_ONLY, "--format=", *options)
    hidden = list(dict.fromkeys(filter(is_hidden, listing)))
    return FilteredCommands([[*args, *_exclude_pathspecs(hidden)]], hidden)


def _exclude_pathspecs(names: Sequence[str]) -> list[str]:
    return [f":(top,literal,exclude){name}" for name in names]
