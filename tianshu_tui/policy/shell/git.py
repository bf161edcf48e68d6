"""Finds out whether a git command is read-only, and which files it would show."""

import re
from itertools import takewhile
from pathlib import Path

from tianshu_tui.config.paths import find_repository_root, is_repository
from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.invocation import ListedFiles, ProgramEffects, Words, known
from tianshu_tui.policy.shell.options import ParsedArgs, parse_options

_SUMMARIES = "--stat --shortstat --numstat --name-only --name-status --summary --raw --quiet --no-patch -s"
_PATCHES = "-p -u -U -W --patch --unified --word-diff --color-words --function-context --check"
_DIFF = (
    f"{_SUMMARIES} {_PATCHES} -0123456789 -bwzMCR -SG= --cached --staged --color --no-color --diff-filter= "
    "--exit-code --ignore-all-space --ignore-space-change --ignore-blank-lines --no-ext-diff --no-renames "
    "--find-renames --merge-base --patience --histogram --minimal --no-prefix"
)
_LOG = (
    f"{_DIFF} -iE -n= --oneline --graph --decorate --no-decorate --all --branches --tags --remotes --format --pretty "
    "--abbrev-commit --date= --since= --until= --after= --before= --author= --committer= --grep= --max-count= --skip= "
    "--reverse --merges --no-merges --first-parent --follow --left-right --topo-order --date-order --count"
)
DISPLAY_OPTIONS = f"{_SUMMARIES} --graph --check --format --pretty --oneline -M -C --find-renames".split()
_REFS = "--list --contains --merged --no-merged --points-at --sort= --format= --color --no-color"

READ_SUBCOMMANDS = {
    "status": "-sbzu --short --branch --porcelain --long --untracked-files --ignored --show-stash -no",
    "diff": _DIFF,
    "show": _LOG,
    "log": _LOG,
    "rev-list": _LOG,
    "shortlog": "-sne --summary --numbered --email --all --no-merges --since=",
    "blame": "-wslecMC -L= --porcelain --line-porcelain --date=",
    "grep": "-nilLcwvEFPIhHoqp -eABC= --line-number --ignore-case --count --name-only --heading --break",
    "ls-files": "-cdmoistuz --cached --deleted --modified --others --ignored --stage --exclude-standard --full-name",
    "ls-tree": "-dlrtz --name-only --long --full-tree",
    "rev-parse": "-q --abbrev-ref --short --verify --quiet --show-toplevel --show-prefix --git-dir "
    "--is-inside-work-tree --symbolic-full-name",
    "describe": "--tags --always --long --all --abbrev --exact-match --match=",
    "merge-base": "-a --all --is-ancestor --fork-point",
    "check-ignore": "-vq --verbose --quiet",
    "for-each-ref": f"{_REFS} --count=",
    "show-ref": "--heads --tags --verify",
    "stash list": "--oneline",
    "worktree list": "--porcelain",
    "reflog show": "-0123456789 -n= --oneline --date=",
}
# These subcommands are read-only when they get no name to create or change, or get an option that lists.
_MAY_LIST = {
    "branch": f"{_REFS} -arv --all --remotes --verbose --show-current",
    "tag": f"{_REFS} -ln0123456789",
    "remote": "-v --verbose",
    "reflog": READ_SUBCOMMANDS["reflog show"],
}
_GLOBAL_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


def strip_global_options(words: Words, effects: ProgramEffects) -> tuple[Words, bool]:
    """Returns the words from the subcommand on, and whether the options before it were harmless. Applies `-C`."""
    harmless = True
    while words and (option := words[0]) and option.startswith("-"):
        if option == "-C" and len(words) > 1:
            effects.folder = effects.folder / words[1] if effects.folder and words[1] else None
        elif option not in ("--no-pager", "-P", "--no-optional-locks"):
            harmless = False
        words = words[2 if option in _GLOBAL_OPTIONS_WITH_VALUE else 1 :]
    return words, harmless


def analyse_git(words: Words, effects: ProgramEffects) -> bool:
    """Returns whether the command is read-only, and records what it reads. `words` start at the subcommand."""
    if not words or effects.folder is None or _in_bare_repository(disk.resolve(effects.folder)):
        return False
    if words[0] == "config":
        return _analyse_config(words[1:], effects)
    length = 2 if " ".join(known(words[:2])) in READ_SUBCOMMANDS else 1
    name, rest = " ".join(known(words[:length])), known(words[length:])
    usage = READ_SUBCOMMANDS.get(name) or _MAY_LIST.get(name)
    args = parse_options(rest, usage) if usage and None not in words else None
    # A format string can ask for a signature check, which starts gpg.
    if args is None or any(re.search(r"%G|%\(\*?signature", word) for word in rest):
        if name in ("diff", "show", "log", "grep", "blame", "cat-file"):
            effects.reads.append(None)
        return False
    if name in _MAY_LIST and args.operands and not args.has("--list -l --contains --merged --no-merged"):
        return False
    effects.lists.append(".")
    if name == "grep":
        _record_grep(args, effects)
    elif name in ("blame", "show") or shows_patches(name, args):
        # Whatever its options, `show` prints a blob whole.
        _record_named_files(args, effects)
        if name != "blame":
            _record_diff(name, rest, args, effects)
    elif name == "diff":
        effects.lists += args.operands
    return True


def _in_bare_repository(folder: Path) -> bool:
    """A cloned project can contain a bare repository as plain files, and its config can name programs to run."""
    folders = takewhile(lambda above: not is_repository(above), (folder, *folder.parents))
    return any(disk.exists(above / "HEAD") for above in folders)


def shows_patches(name: str, args: ParsedArgs) -> bool:
    return name in ("diff", "show", "log") and (args.has(_PATCHES) or (name != "log" and not args.has(_SUMMARIES)))


def _record_grep(args: ParsedArgs, effects: ProgramEffects) -> None:
    paths = args.operands if args.has("-e") else args.operands[1:]
    effects.lists += paths
    effects.searches.append(ListedFiles(("git", "ls-files", "-z", "--", *paths)))
    # An operand that is not a file may be a revision, whose files are unknown.
    if not all(effects.folder and ("*" in path or disk.exists(effects.folder / path)) for path in paths):
        effects.reads.append(None)


def _record_named_files(args: ParsedArgs, effects: ProgramEffects) -> None:
    folder = effects.folder or Path()
    top = find_repository_root(folder) or folder
    for word in args.operands:
        name = word.rpartition(":")[2] if is_blob(word) else word
        effects.reads.append(str(top / name) if is_blob(word) and not name.startswith(("./", "../")) else name)


def _record_diff(name: str, words: tuple[str, ...], args: ParsedArgs, effects: ProgramEffects) -> None:
    """Records the same git command with --name-only, which lists the files that the patches would show."""
    blobs = list(filter(is_blob, args.operands))
    if blobs == args.operands != [] and name == "show":
        return
    if blobs or args.has("--follow") or {value for _, value in args.options} & set(args.operands):
        effects.reads.append(None)
        return
    end = words.index("--") if "--" in words else len(words)
    query = [
        # A hash or tag may point to a blob, which has no file name to check. With ^{commit}, git fails on those.
        f"{word}^{{commit}}" if word in args.operands and _is_revision(word, effects) else word
        for word in words[:end]
        if word.partition("=")[0] not in DISPLAY_OPTIONS
    ]
    shown = "--name-only" if shows_patches(name, args) else "--no-patch"
    plain = ("-z", "--no-renames", "--format=")
    effects.searches.append(ListedFiles(("git", name, shown, *plain, *query, *words[end:]), from_repository=True))


def is_blob(word: str) -> bool:
    return ":" in word and not word.startswith((":!", ":(", ":^"))


def _is_revision(word: str, effects: ProgramEffects) -> bool:
    return not re.search(r"\.\.|[*:]|\^[!@]$", word) and not (effects.folder and disk.exists(effects.folder / word))


def _analyse_config(words: Words, effects: ProgramEffects) -> bool:
    args = None if None in words else parse_options(known(words), "-l --list --get --get-all --global --local")
    if args is None or len(args.operands) > 1 or args.operands == ["edit"]:
        effects.hazards.add("changes git's settings, which can name programs to run")
        return False
    if not args.operands or not re.match(r"(user|core|init|branch|pull|push)\.", args.operands[0]):
        effects.prints_secrets = "prints git's settings, which may hold a token"
    return True
