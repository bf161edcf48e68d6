"""What git's subcommands read and change."""

import re
from itertools import takewhile
from pathlib import Path

from tianshu_tui.config.paths import is_repository, repository_around
from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.shell.invocation import Conduct, Listing, Words, known
from tianshu_tui.policy.shell.options import Arguments, read_options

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
PRESENTATION = f"{_SUMMARIES} --graph --check --format --pretty --oneline -M -C --find-renames".split()
_REFS = "--list --contains --merged --no-merged --points-at --sort= --format= --color --no-color"

READING = {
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
# These only read as long as they are given no name to create or change, or are told to list.
_LISTING = {
    "branch": f"{_REFS} -arv --all --remotes --verbose --show-current",
    "tag": f"{_REFS} -ln0123456789",
    "remote": "-v --verbose",
    "reflog": READING["reflog show"],
}
_OWN_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


def without_own_options(words: Words, conduct: Conduct) -> tuple[Words, bool]:
    """From the subcommand on, and whether the options before it were harmless. Follows `-C`."""
    harmless = True
    while words and (option := words[0]) and option.startswith("-"):
        if option == "-C" and len(words) > 1:
            conduct.folder = conduct.folder / words[1] if conduct.folder and words[1] else None
        elif option not in ("--no-pager", "-P", "--no-optional-locks"):
            harmless = False
        words = words[2 if option in _OWN_OPTIONS_WITH_VALUE else 1 :]
    return words, harmless


def prove_git(words: Words, conduct: Conduct, disk: Disk) -> bool:
    """`words` start at the subcommand."""
    if not words or conduct.folder is None or _in_bare_repository(disk.resolve(conduct.folder), disk):
        return False
    if words[0] == "config":
        return _prove_config(words[1:], conduct)
    length = 2 if " ".join(known(words[:2])) in READING else 1
    name, rest = " ".join(known(words[:length])), known(words[length:])
    usage = READING.get(name) or _LISTING.get(name)
    arguments = read_options(rest, usage) if usage and None not in words else None
    # A format can have signatures checked, which starts gpg.
    if arguments is None or any(re.search(r"%G|%\(\*?signature", word) for word in rest):
        if name in ("diff", "show", "log", "grep", "blame", "cat-file"):
            conduct.reads.append(None)
        return False
    if name in _LISTING and arguments.operands and not arguments.has("--list -l --contains --merged --no-merged"):
        return False
    conduct.lists.append(".")
    if name == "grep":
        _note_grep(arguments, conduct, disk)
    elif name in ("blame", "show") or shows_patches(name, arguments):
        # Whatever its options, `show` prints a blob whole.
        _note_named_files(arguments, conduct, disk)
        if name != "blame":
            _note_changed_files(name, rest, arguments, conduct, disk)
    elif name == "diff":
        conduct.lists += arguments.operands
    return True


def _in_bare_repository(folder: Path, disk: Disk) -> bool:
    """A clone can carry one as plain files, and its config can name programs."""
    passed = takewhile(lambda above: not is_repository(above), (folder, *folder.parents))
    return any(disk.exists(above / "HEAD") for above in passed)


def shows_patches(name: str, arguments: Arguments) -> bool:
    return name in ("diff", "show", "log") and (
        arguments.has(_PATCHES) or (name != "log" and not arguments.has(_SUMMARIES))
    )


def _note_grep(arguments: Arguments, conduct: Conduct, disk: Disk) -> None:
    paths = arguments.operands if arguments.has("-e") else arguments.operands[1:]
    conduct.lists += paths
    conduct.searches.append(Listing(("git", "ls-files", "-z", "--", *paths)))
    # What is not a file may be a revision, whose files are others.
    if not all(conduct.folder and ("*" in path or disk.exists(conduct.folder / path)) for path in paths):
        conduct.reads.append(None)


def _note_named_files(arguments: Arguments, conduct: Conduct, disk: Disk) -> None:
    folder = conduct.folder or Path()
    top = repository_around(folder) or folder
    for word in arguments.operands:
        name = word.rpartition(":")[2] if is_blob(word) else word
        conduct.reads.append(str(top / name) if is_blob(word) and not name.startswith(("./", "../")) else name)


def _note_changed_files(name: str, words: tuple[str, ...], arguments: Arguments, conduct: Conduct, disk: Disk) -> None:
    """Asks git the same question, but for names in place of patches."""
    blobs = list(filter(is_blob, arguments.operands))
    if blobs == arguments.operands != [] and name == "show":
        return
    if blobs or arguments.has("--follow") or {value for _, value in arguments.options} & set(arguments.operands):
        conduct.reads.append(None)
        return
    end = words.index("--") if "--" in words else len(words)
    asked = [
        # A hash or a tag may be a blob's, which has no name to go by; asking for a commit then fails.
        f"{word}^{{commit}}" if word in arguments.operands and _is_revision(word, conduct, disk) else word
        for word in words[:end]
        if word.partition("=")[0] not in PRESENTATION
    ]
    shown = "--name-only" if shows_patches(name, arguments) else "--no-patch"
    plain = ("-z", "--no-renames", "--format=")
    conduct.searches.append(Listing(("git", name, shown, *plain, *asked, *words[end:]), from_repository=True))


def is_blob(word: str) -> bool:
    return ":" in word and not word.startswith((":!", ":(", ":^"))


def _is_revision(word: str, conduct: Conduct, disk: Disk) -> bool:
    return not re.search(r"\.\.|[*:]|\^[!@]$", word) and not (conduct.folder and disk.exists(conduct.folder / word))


def _prove_config(words: Words, conduct: Conduct) -> bool:
    arguments = None if None in words else read_options(known(words), "-l --list --get --get-all --global --local")
    if arguments is None or len(arguments.operands) > 1 or arguments.operands == ["edit"]:
        conduct.hazards.add("changes git's settings, which can name programs to run")
        return False
    if not arguments.operands or not re.match(r"(user|core|init|branch|pull|push)\.", arguments.operands[0]):
        conduct.prints_secrets = "prints git's settings, which may hold a token"
    return True
