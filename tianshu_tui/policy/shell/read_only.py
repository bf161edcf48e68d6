"""Finds out whether a program such as cat, grep or find is read-only as invoked, and records what it reads."""

import re

from tianshu_tui.policy.shell.invocation import FolderWalk, GlobMatch, ListedFiles, ProgramEffects, Words, known
from tianshu_tui.policy.shell.options import ParsedArgs, parse_options
from tianshu_tui.policy.shell.programs import FIND_TESTS, READ_ONLY, RIPGREP_FILTERS, CliSpec

_GREPS = ("grep", "egrep", "fgrep")
_MAX_SCRIPT_LENGTH = 2_000


def analyse_reader(program: str, words: Words, effects: ProgramEffects) -> bool:
    spec = READ_ONLY[program]
    if spec.operands == "text" and spec.harmless:
        return True
    if None in words:
        if program == "printf":
            return words[0] is not None and analyse_reader(program, words[:1], effects)
        if spec.operands == "files" or spec.harmless:
            effects.reads.append(None)
        return spec.harmless
    args = parse_options(known(words), spec.options, stop_at_operand=program == "printf")
    files = _file_operands(spec, args) if args else None
    if args is None or files is None:
        if program in (*_GREPS, "rg", "diff", "jq"):
            effects.reads.append(None)
        return False
    maybe_files = [*args.late_values, *(word for word in words if isinstance(word, GlobMatch))]
    if spec.operands == "names" or args.has("--files"):
        effects.lists += files + maybe_files or (["~"] if program == "cd" else ["."])
    elif spec.operands == "files":
        effects.reads += [name for name in files + maybe_files if name != "-"]
        effects.searches += _searches(program, args, files)
    return True


def analyse_find(words: Words, effects: ProgramEffects) -> bool:
    if None in words:
        return False
    starts = find_roots(words)
    rest = iter(known(words[len(starts) :]))
    for word in rest:
        if word not in FIND_TESTS or (FIND_TESTS[word] and isinstance(next(rest, None), GlobMatch)):
            return False
    effects.lists += starts or ["."]
    return True


def find_roots(words: Words) -> Words:
    end = next((i for i, word in enumerate(words) if word and word[0] in "-(!"), len(words))
    return words[:end]


def _file_operands(spec: CliSpec, args: ParsedArgs) -> list[str] | None:
    files = list(args.operands)
    if spec.script and not args.has("--files"):
        scripts = list(args.values("-e --regexp"))
        # BSD's sed takes the first operand for the script even if an -e follows it.
        if scripts and args.late_values and spec.script != ".*":
            return None
        if not scripts:
            scripts, files = files[:1], files[1:]
        for script in scripts:
            unsure = isinstance(script, GlobMatch) or len(script) > _MAX_SCRIPT_LENGTH
            if unsure or not re.fullmatch(spec.script, script, re.DOTALL):
                return None
    if spec.max_operands is None:
        return files
    return None if len(files) > spec.max_operands or args.late_values else files


def _searches(program: str, args: ParsedArgs, files: list[str]) -> list[FolderWalk | ListedFiles]:
    if program == "diff":
        return [FolderWalk(name, follow=True) for name in files]
    if program in _GREPS and args.has("-r -R --recursive"):
        include, exclude = args.values("--include"), args.values("--exclude")
        # With both --include and --exclude, grep's result depends on their order, so neither is relied on.
        filters = ((), ()) if include and exclude else (include, exclude)
        return [FolderWalk(name, args.has("-R"), *filters, args.values("--exclude-dir")) for name in files or ["."]]
    if program == "rg" and files != ["-"]:
        filters_used = [
            word
            for name, value in args.options
            if parse_options([name, ""], RIPGREP_FILTERS)
            for word in ([name] if value is None else [name, value])
        ]
        return [ListedFiles(("rg", "--files", "--null", *filters_used, "--", *files))]
    return []
