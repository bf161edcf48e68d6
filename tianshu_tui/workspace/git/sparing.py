"""Narrowing the model's git commands, so that commits and patches pass secret and denied files by."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy.shell.git import PRESENTATION, READING, is_blob, shows_patches
from tianshu_tui.policy.shell.options import read_options
from tianshu_tui.workspace.files.comparison import MayShow
from tianshu_tui.workspace.git.running import GitError, answer, commit_named, diff_fields

_COMMIT = (
    "-aeinoqsvS -mFCct= --all --amend --allow-empty --allow-empty-message --author= --cleanup= --date= --dry-run "
    "--edit --no-edit --file= --fixup= --gpg-sign --no-gpg-sign --include --message= --only --quiet --reset-author "
    "--reuse-message= --signoff --squash= --trailer= --verbose --verify --no-verify"
)
_NAMES_ONLY = ("--name-only", "--no-renames")


class Narrowed(Value):
    commands: list[list[str]]  # Each from the subcommand on, to be run in turn.
    left_out: Sequence[str] = ()


async def narrowed(words: list[str], folder: Path, may_show: MayShow) -> Narrowed:
    top = await answer(folder, "rev-parse", "--show-toplevel") if words[0] in ("commit", "diff", "show", "log") else ""
    if not top:
        return Narrowed([words])
    narrow = _commit if words[0] == "commit" else _patch
    return await narrow(words, folder, lambda name: not may_show(Path(top, name)))


async def _commit(words: list[str], folder: Path, is_spared: Callable[[str], bool]) -> Narrowed:
    async def spared(*against: str) -> list[str]:
        # Deleting a secret from the repository is welcome.
        listing = await diff_fields(folder, "diff", *_NAMES_ONLY, "--diff-filter=d", *against, "--")
        return list(filter(is_spared, listing))

    staged, unstaged = await spared("--cached"), await spared()
    for source in ("MERGE_HEAD", "CHERRY_PICK_HEAD"):
        if staged and await commit_named(folder, source):
            # What the other side has committed already belongs to the merge.
            staged = sorted(set(staged) & set(await spared("--cached", source)))
    if not (staged or unstaged):
        return Narrowed([words])
    if (arguments := read_options(words[1:], _COMMIT)) is None:
        names = ", ".join(dict.fromkeys(staged + unstaged))
        raise GitError(
            f"With these options the commit might take in {names}, which may hold secrets. Use plainer ones."
        )
    commands = [["reset", "-q", "--", *(f":(top,literal){name}" for name in staged)]] if staged else []
    changed = list(dict.fromkeys(staged + unstaged))
    if arguments.operands:
        return Narrowed([*commands, [*words, *_excluding(changed)]], changed)
    if arguments.has("-a --all"):
        commit = [*words[:-1], "--no-all"] if words[-1] == "--" else [*words, "--no-all"]
        return Narrowed([*commands, ["add", "-u", "--", ":/", *_excluding(changed)], commit], changed)
    return Narrowed([*commands, words], staged)


async def _patch(words: list[str], folder: Path, is_spared: Callable[[str], bool]) -> Narrowed:
    """Only a command that is known to be read-only can be run twice. The policy asks about any other."""
    name, *rest = words
    arguments = read_options(rest, READING[name])
    if arguments is None or not shows_patches(name, arguments) or any(map(is_blob, arguments.operands)):
        return Narrowed([words])
    question = [word for word in rest if word.partition("=")[0] not in (*PRESENTATION, "--exit-code")]
    listing = await diff_fields(folder, name, *_NAMES_ONLY, "--format=", *question)
    spared = list(dict.fromkeys(filter(is_spared, listing)))
    return Narrowed([[*words, *_excluding(spared)]], spared)


def _excluding(names: Sequence[str]) -> list[str]:
    return [f":(top,literal,exclude){name}" for name in names]
