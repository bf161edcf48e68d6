"""Finds the effects of each program that a command starts."""

import os
import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy import disk
from tianshu_tui.policy.shell.deletions import is_build_output
from tianshu_tui.policy.shell.git import READ_SUBCOMMANDS, analyse_git, strip_global_options
from tianshu_tui.policy.shell.hazards import DELETES_FOLDERS, DESTRUCTIVE_SQL, SQL_CLIENTS, hazards_of
from tianshu_tui.policy.shell.invocation import Invocation, ProgramEffects, Word, Words, known, program_name
from tianshu_tui.policy.shell.programs import HARMLESS_VARIABLE, READ_ONLY, SHELLS, VERSIONED, WRITERS
from tianshu_tui.policy.shell.read_only import analyse_find, analyse_reader, find_roots
from tianshu_tui.policy.shell.syntax import UncheckableCommand
from tianshu_tui.policy.shell.walker import MAX_INVOCATIONS, invocations
from tianshu_tui.policy.shell.wrappers import find_execs, grant_prefix, inline_script, started_by_runner, unwrap
from tianshu_tui.protocol.tools import Command

ON_WINDOWS = os.name == "nt"  # There the shell may be PowerShell.
_MAX_DEPTH = 12
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[.*\])?\+?=", re.DOTALL)
_NARROWS = r"( -type d| -prune| -maxdepth \d+| (-not|'!') -path ([\w./-]+|'[\w./*-]+'))*"
_CLEARS_CACHES = re.compile(
    rf"\.{_NARROWS} -name (__pycache__|\.(pytest|mypy|ruff)_cache){_NARROWS} -exec rm -rf? '\{{\}}' (\+|';')"
)
_SAME_IN_POWERSHELL = re.compile(r"""(?:[A-Za-z0-9_ ./=|&;*'"\n-]|2>&1)*""")


def analyse(command: Command, home: Path) -> list[ProgramEffects]:
    """Raises `UncheckableCommand`."""
    analyser = _CommandAnalyser(home)
    analyser.add_script(command.text, command.cwd, depth=0)
    found = analyser.found
    if ON_WINDOWS and not _SAME_IN_POWERSHELL.fullmatch(command.text):
        found.append(ProgramEffects(command.cwd))
    # SQL can reach its client through arguments, pipes or heredocs, so the whole text is searched.
    has_client = any(program_name(word) in SQL_CLIENTS for p in found if not p.read_only for word in p.mentions[:8])
    has_client |= any(program_name(words[0]) in SQL_CLIENTS for effects in found for words in effects.deny_forms)
    if has_client and DESTRUCTIVE_SQL.search(command.text):
        found.append(ProgramEffects(command.cwd, hazards={"deletes data from a database"}))
    return found


class _CommandAnalyser:
    def __init__(self, home: Path) -> None:
        self.found: list[ProgramEffects] = []
        self._home = home

    def add_script(self, text: str, folder: Path | None, depth: int) -> None:
        for invocation in invocations(text, folder, self._home):
            self._add_invocation(invocation, depth)

    def _add_invocation(self, invocation: Invocation, depth: int) -> None:
        effects = ProgramEffects(invocation.folder)
        self.found.append(effects)
        if len(self.found) > MAX_INVOCATIONS:
            raise UncheckableCommand("has too many parts")
        if not invocation.words:
            return
        effects.read_only = self._analyse(invocation, effects, depth, trusted=True)
        effects.prints_variable |= effects.read_only and invocation.uses_variable
        # The shell opens redirects itself, so `git -C` does not change their folder.
        outputs = [name for name in invocation.outputs if name not in ("/dev/null", "/dev/stdout", "/dev/stderr")]
        if invocation.inputs or outputs:
            redirects = ProgramEffects(invocation.folder, read_only=True, reads=[*invocation.inputs], outputs=outputs)
            self.found.append(redirects)
        effects.read_only &= not outputs

    def _analyse(self, invocation: Invocation, effects: ProgramEffects, depth: int, *, trusted: bool) -> bool:
        """Returns whether it is read-only. It is `trusted` if no wrapper or variable can change what its name runs."""
        if depth > _MAX_DEPTH:
            raise UncheckableCommand("is nested too deeply")
        words = invocation.words
        effects.deny_forms += [words, (program_name(words[0]) or words[0], *words[1:])]
        effects.allow_forms += [words] if trusted else []
        effects.hazards |= _hazards(words, effects.folder)
        if (assigned := _split_assignments(words)) is not None:
            names, rest = assigned
            trusted = trusted and all(map(HARMLESS_VARIABLE.fullmatch, names))
            inner = replace(invocation, words=rest)
            return self._analyse(inner, effects, depth + 1, trusted=trusted) if rest else trusted
        # A program that is given by path could be anything, whatever its file is called.
        program, known_name = program_name(words[0]), trusted and program_name(words[0]) == words[0]
        if _prints_environment(program, words[1:]):
            effects.prints_variable = True
            return known_name
        if program in VERSIONED and words[1:] == ("--version",):
            return known_name
        if program == "command" and words[1:2] in (("-v",), ("-V",)):
            return known_name
        if wrapped := unwrap(program, words[1:]):
            return self._analyse(replace(invocation, words=wrapped), effects, depth + 1, trusted=known_name)
        if (script := inline_script(program, words[1:], invocation.heredoc)) is not None:
            self.add_script(script, effects.folder, depth + 4)
            # `eval` is never read-only, because what it sets stays set in the shell.
            return known_name and program != "eval" and invocation.heredoc is None and not invocation.uses_variable
        if program == "git":
            return _analyse_git(words[1:], effects, known_name)
        return self._analyse_other(program, invocation, effects, depth, trusted) and known_name

    def _analyse_other(
        self, program: str, invocation: Invocation, effects: ProgramEffects, depth: int, trusted: bool
    ) -> bool:
        words, arguments = invocation.words, invocation.words[1:]
        if program == "find":
            if analyse_find(arguments, effects):
                return True
            if None not in arguments and _CLEARS_CACHES.fullmatch(shlex.join(known(arguments))):
                effects.deny_forms.append(("rm", "-rf", None))  # Deny and ask rules must still see the `rm`.
                return False
            for started in find_execs(arguments):
                self._add_invocation(Invocation(started, effects.folder), depth + 1)
            effects.changes += find_roots(arguments) if "-delete" in arguments else ()
        elif program in READ_ONLY and analyse_reader(program, arguments, effects):
            effects.prefix = (program,) if trusted and words[0] == program and READ_ONLY[program].harmless else ()
            if program == "cd" and not arguments:
                effects.lists = [str(self._home)]
            return True
        elif started_words := started_by_runner(program, arguments):
            for started in started_words:
                self._analyse(replace(invocation, words=started), effects, depth + 3, trusted=False)
        elif program in SHELLS | {"eval"} and None in arguments:
            effects.deny_forms.append((None,))
        _record_files(program, arguments, effects)
        effects.prefix = grant_prefix(words) if trusted else ()
        return False


def _analyse_git(arguments: Words, effects: ProgramEffects, known_name: bool) -> bool:
    rest, harmless = strip_global_options(arguments, effects)
    words = ("git", *rest)
    effects.deny_forms.append(words)
    effects.hazards |= hazards_of(words)
    if analyse_git(rest, effects) and harmless and known_name:
        return True
    effects.mentions += known(rest)
    if rest[:1] in (("rm",), ("mv",), ("restore",)) and not {"--cached", "--staged"} & set(rest):
        effects.changes += _operands(rest[1:])
    if rest[:1] == ("checkout",) and any(_exists(word, effects.folder) for word in _operands(rest[1:])):
        effects.hazards.add("discards uncommitted work")
    if rest[:1] == ("push",) and any(word.startswith(("+", ":")) for word in known(rest)):
        effects.hazards.add("overrides a safeguard")
    if harmless and known_name:
        effects.allow_forms.append(words)
        effects.prefix = () if rest and rest[0] in READ_SUBCOMMANDS else grant_prefix(words)
    return False


def _hazards(words: Words, folder: Path | None) -> set[str]:
    hazards = hazards_of(words)
    if words[0] == "rm" and DELETES_FOLDERS in hazards:
        targets = _operands(words[1:])
        if len(targets) <= 20 and all(_is_safe_to_delete(target, folder) for target in targets):
            return set()
    return hazards


def _is_safe_to_delete(word: Word, folder: Path | None) -> bool:
    if word is None or folder is None:
        return False
    path = disk.resolve(folder / word)
    return os.path.isfile(path) or is_build_output(path)  # A plain `rm` would remove a single file without asking.


def _exists(word: Word, folder: Path | None) -> bool:
    return word is None or folder is None or disk.exists(folder / word)


def _split_assignments(words: Words) -> tuple[list[str], Words] | None:
    """Splits a command into the names of the variables that it sets first, and the words that follow."""
    start = 1 if words[0] == "export" else 0
    names = []
    for word in words[start:]:
        if not (assignment := _ASSIGNMENT.match(word or "")):
            break
        names.append(assignment[0].rstrip("+="))
    rest = words[start + len(names) :]
    return (names, rest) if names and not (start and rest) else None


def _prints_environment(program: str, arguments: Words) -> bool:
    if program == "printenv":
        return True
    if program == "env":
        return all(word and (word in ("-0", "--null") or _ASSIGNMENT.match(word)) for word in arguments)
    if program == "set":
        return arguments in ((), ("-p",))
    return program in ("export", "declare", "typeset") and arguments in ((), ("-p",), ("-x",))


def _operands(arguments: Words) -> list[Word]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*(word for word in arguments[:end] if not (word or "").startswith("-")), *arguments[end + 1 :]]


def _record_files(program: str, arguments: Words, effects: ProgramEffects) -> None:
    operands = _operands(arguments)
    in_place = program in ("sed", "perl") and any(re.match(r"-[a-zE]*i|--in-place", word) for word in known(arguments))
    if in_place:
        effects.changes += operands[1:]
    elif WRITERS.get(program) == "all":
        effects.changes += operands
        effects.recursive = program in ("rm", "mv")
    elif program in WRITERS and operands:
        *sources, target = operands
        effects.changes += [target, *(f"{target}/{Path(source).name}" for source in known((*sources,)) if target)]
    if program not in WRITERS or program in ("cp", "mv", "ln", "install"):
        effects.mentions += known(arguments)
