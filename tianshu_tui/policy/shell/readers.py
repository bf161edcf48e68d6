"""Proving that a program only reads, and finding what it reads."""

import re

from tianshu_tui.policy.shell.invocation import Conduct, Listing, Matched, Walk, Words, known
from tianshu_tui.policy.shell.options import Arguments, read_options
from tianshu_tui.policy.shell.programs import FIND_TESTS, READERS, RIPGREP_FILTERS, Reader

_GREPS = ("grep", "egrep", "fgrep")
_LONGEST_SCRIPT = 2_000


def prove_reader(program: str, words: Words, conduct: Conduct) -> bool:
    reader = READERS[program]
    if reader.operands == "text" and reader.inert:
        return True
    if None in words:
        if program == "printf":
            return words[0] is not None and prove_reader(program, words[:1], conduct)
        if reader.operands == "files" or reader.inert:
            conduct.reads.append(None)
        return reader.inert
    arguments = read_options(known(words), reader.options, stop_at_operand=program == "printf")
    files = _files(reader, arguments) if arguments else None
    if arguments is None or files is None:
        if program in (*_GREPS, "rg", "diff", "jq"):
            conduct.reads.append(None)
        return False
    files_too = [*arguments.late_values, *(word for word in words if isinstance(word, Matched))]
    if reader.operands == "names" or arguments.has("--files"):
        conduct.lists += files + files_too or (["~"] if program == "cd" else ["."])
    elif reader.operands == "files":
        conduct.reads += [name for name in files + files_too if name != "-"]
        conduct.searches += _searches(program, arguments, files)
    return True


def prove_find(words: Words, conduct: Conduct) -> bool:
    if None in words:
        return False
    starts = find_starts(words)
    rest = iter(known(words[len(starts) :]))
    for word in rest:
        if word not in FIND_TESTS or (FIND_TESTS[word] and isinstance(next(rest, None), Matched)):
            return False
    conduct.lists += starts or ["."]
    return True


def find_starts(words: Words) -> Words:
    end = next((i for i, word in enumerate(words) if word and word[0] in "-(!"), len(words))
    return words[:end]


def _files(reader: Reader, arguments: Arguments) -> list[str] | None:
    files = list(arguments.operands)
    if reader.script and not arguments.has("--files"):
        scripts = list(arguments.values("-e --regexp"))
        # BSD's sed takes the first operand for the script even if an -e follows it.
        if scripts and arguments.late_values and reader.script != ".*":
            return None
        if not scripts:
            scripts, files = files[:1], files[1:]
        for script in scripts:
            unsure = isinstance(script, Matched) or len(script) > _LONGEST_SCRIPT
            if unsure or not re.fullmatch(reader.script, script, re.DOTALL):
                return None
    if reader.most_operands is None:
        return files
    return None if len(files) > reader.most_operands or arguments.late_values else files


def _searches(program: str, arguments: Arguments, files: list[str]) -> list[Walk | Listing]:
    if program == "diff":
        return [Walk(name, follow=True) for name in files]
    if program in _GREPS and arguments.has("-r -R --recursive"):
        include, exclude = arguments.values("--include"), arguments.values("--exclude")
        # Given both, grep goes by their order.
        filters = ((), ()) if include and exclude else (include, exclude)
        return [Walk(name, arguments.has("-R"), *filters, arguments.values("--exclude-dir")) for name in files or ["."]]
    if program == "rg" and files != ["-"]:
        filters_used = [
            word
            for name, value in arguments.options
            if read_options([name, ""], RIPGREP_FILTERS)
            for word in ([name] if value is None else [name, value])
        ]
        return [Listing(("rg", "--files", "--null", *filters_used, "--", *files))]
    return []
