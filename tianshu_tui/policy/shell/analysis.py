"""What a command would do, program by program."""

import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.shell import programs
from tianshu_tui.policy.shell.git import READING, prove_git, without_own_options
from tianshu_tui.policy.shell.hazards import DELETES_FOLDERS, DESTRUCTIVE_SQL, SQL_CLIENTS, hazards_of
from tianshu_tui.policy.shell.invocation import Conduct, Invocation, Word, Words, known, program_of
from tianshu_tui.policy.shell.readers import find_starts, prove_find, prove_reader
from tianshu_tui.policy.shell.script import MOST_INVOCATIONS, invocations
from tianshu_tui.policy.shell.syntax import Unreadable
from tianshu_tui.policy.shell.wrappers import prefix_of, script_of, started_by_find, started_by_runner, wrapped_by
from tianshu_tui.protocol.tools import Command

_MOST_WRAPPERS = 12
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[.*\])?\+?=", re.DOTALL)
_CLEARS_BYTECODE = re.compile(r"\.( -type d)? -name __pycache__( -type d)?( -prune)? -exec rm -rf? '\{\}' (\+|';')")
_SAME_IN_POWERSHELL = re.compile(r"""(?:[A-Za-z0-9_ ./=|&;*'"\n-]|2>&1)*""")


def analyse(command: Command, home: Path, disk: Disk) -> list[Conduct]:
    """Raises `Unreadable`."""
    analyser = _Analyser(home, disk)
    analyser.script(command.text, command.cwd, depth=0)
    found = analyser.found
    if disk.windows and not _SAME_IN_POWERSHELL.fullmatch(command.text):
        found.append(Conduct(command.cwd))
    # SQL reaches its client through arguments, pipes and heredocs alike.
    has_client = any(program_of(word) in SQL_CLIENTS for c in found if not c.read_only for word in c.mentions[:8])
    has_client |= any(program_of(words[0]) in SQL_CLIENTS for conduct in found for words in conduct.known_as)
    if has_client and DESTRUCTIVE_SQL.search(command.text):
        found.append(Conduct(command.cwd, hazards={"deletes data from a database"}))
    return found


class _Analyser:
    def __init__(self, home: Path, disk: Disk) -> None:
        self.found: list[Conduct] = []
        self._home = home
        self._disk = disk

    def script(self, text: str, folder: Path | None, depth: int) -> None:
        for invocation in invocations(text, folder, self._home, self._disk):
            self._invocation(invocation, depth)

    def _invocation(self, invocation: Invocation, depth: int) -> None:
        conduct = Conduct(invocation.folder)
        self.found.append(conduct)
        if len(self.found) > MOST_INVOCATIONS:
            raise Unreadable("has too many parts")
        if not invocation.words:
            return
        conduct.read_only = self._run(invocation, conduct, depth, trusted=True)
        conduct.prints_variable = conduct.read_only and invocation.uses_variable
        # Redirects are the shell's, so they do not follow `git -C`.
        outputs = [name for name in invocation.outputs if name not in ("/dev/null", "/dev/stdout", "/dev/stderr")]
        if invocation.inputs or outputs:
            self.found.append(Conduct(invocation.folder, read_only=True, reads=[*invocation.inputs], outputs=outputs))
        if outputs:
            conduct.read_only = False

    def _run(self, invocation: Invocation, conduct: Conduct, depth: int, *, trusted: bool) -> bool:
        """Whether it is read-only. It is `trusted` while nothing around it can have changed what its name means."""
        if depth > _MOST_WRAPPERS:
            raise Unreadable("is nested too deeply")
        words = invocation.words
        conduct.known_as += [words, (program_of(words[0]) or words[0], *words[1:])]
        conduct.allowed_as += [words] if trusted else []
        conduct.hazards |= self._hazards(words, conduct.folder)
        if (assigned := _assignments(words)) is not None:
            names, rest = assigned
            trusted = trusted and all(map(programs.HARMLESS_VARIABLE.fullmatch, names))
            return self._run(replace(invocation, words=rest), conduct, depth + 1, trusted=trusted) if rest else trusted
        # A path may lead to any program, whatever its name.
        program, named = program_of(words[0]), trusted and program_of(words[0]) == words[0]
        if _prints_environment(program, words[1:]):
            conduct.prints_secrets = "prints the environment, which may hold secrets"
            return named
        if program in programs.VERSIONED and words[1:] == ("--version",):
            return named
        if program == "command" and words[1:2] in (("-v",), ("-V",)):
            return named
        if wrapped := wrapped_by(program, words[1:]):
            return self._run(replace(invocation, words=wrapped), conduct, depth + 1, trusted=named)
        if (script := script_of(program, words[1:], invocation.fed)) is not None:
            self.script(script, conduct.folder, depth + 4)
            # What `eval` sets or changes outlives it.
            return named and program != "eval" and invocation.fed is None and not invocation.uses_variable
        if program == "git":
            return self._git(words[1:], conduct, named)
        return self._program(program, invocation, conduct, depth, trusted) and named

    def _program(self, program: str, invocation: Invocation, conduct: Conduct, depth: int, trusted: bool) -> bool:
        words, arguments = invocation.words, invocation.words[1:]
        if program == "find":
            if prove_find(arguments, conduct):
                return True
            if None not in arguments and _CLEARS_BYTECODE.fullmatch(shlex.join(known(arguments))):
                conduct.known_as.append(("rm", "-rf", None))  # For the rules.
                return False
            for started in started_by_find(arguments):
                self._invocation(Invocation(started, conduct.folder), depth + 1)
            conduct.changes += find_starts(arguments) if "-delete" in arguments else ()
        elif program in programs.READERS and prove_reader(program, arguments, conduct):
            conduct.prefix = (program,) if trusted and words[0] == program and programs.READERS[program].inert else ()
            if program == "cd" and not arguments:
                conduct.lists = [str(self._home)]
            return True
        elif started_words := started_by_runner(program, arguments):
            for started in started_words:
                self._run(replace(invocation, words=started), conduct, depth + 3, trusted=False)
        elif program in programs.SHELLS | {"eval"} and None in arguments:
            conduct.known_as.append((None,))
        _note_files(program, arguments, conduct)
        conduct.prefix = prefix_of(words) if trusted else ()
        return False

    def _git(self, arguments: Words, conduct: Conduct, named: bool) -> bool:
        rest, harmless = without_own_options(arguments, conduct)
        words = ("git", *rest)
        conduct.known_as.append(words)
        conduct.hazards |= hazards_of(words)
        if prove_git(rest, conduct, self._disk) and harmless and named:
            return True
        conduct.mentions += known(rest)
        if rest[:1] in (("rm",), ("mv",), ("restore",)) and not {"--cached", "--staged"} & set(rest):
            conduct.changes += _operands(rest[1:])
        if rest[:1] == ("checkout",) and any(self._exists(word, conduct.folder) for word in _operands(rest[1:])):
            conduct.hazards.add("discards uncommitted work")
        if rest[:1] == ("push",) and any(word.startswith(("+", ":")) for word in known(rest)):
            conduct.hazards.add("overrides a safeguard")
        if harmless and named:
            conduct.allowed_as.append(words)
            conduct.prefix = () if rest and rest[0] in READING else prefix_of(words)
        return False

    def _hazards(self, words: Words, folder: Path | None) -> set[str]:
        hazards = hazards_of(words)
        if words[0] == "rm" and DELETES_FOLDERS in hazards:
            targets = _operands(words[1:])
            if len(targets) <= 20 and all(self._is_expendable(target, folder) for target in targets):
                return set()
        return hazards

    def _is_expendable(self, word: Word, folder: Path | None) -> bool:
        if word is None or folder is None:
            return False
        path = self._disk.resolve(folder / word)
        if self._disk.is_file(path):  # A lock file, say, which a plain `rm` would remove unasked.
            return True
        if path.name not in programs.BUILD_FOLDERS and not path.name.endswith(".egg-info"):
            return False
        # Git does not call a folder ignored while it tracks a file in it.
        ignored = self._disk.listed_by(["git", "check-ignore", "--", f"{path}/"], folder)
        return bool(ignored) and self._disk.listed_by(["git", "ls-files", "-z", "--", str(path)], folder) == []

    def _exists(self, word: Word, folder: Path | None) -> bool:
        return word is None or folder is None or self._disk.exists(folder / word)


def _assignments(words: Words) -> tuple[list[str], Words] | None:
    """The variables that a command sets first, and what it then runs."""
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


def _note_files(program: str, arguments: Words, conduct: Conduct) -> None:
    operands = _operands(arguments)
    in_place = program in ("sed", "perl") and any(re.match(r"-[a-zE]*i|--in-place", word) for word in known(arguments))
    if in_place:
        conduct.changes += operands[1:]
    elif programs.WRITERS.get(program) == "all":
        conduct.changes += operands
        conduct.moves_folders = program in ("rm", "mv")
    elif program in programs.WRITERS and operands:
        *sources, target = operands
        conduct.changes += [target, *(f"{target}/{Path(source).name}" for source in known((*sources,)) if target)]
    if program not in programs.WRITERS or program in ("cp", "mv", "ln", "install"):
        conduct.mentions += known(arguments)
