"""Finds the tests, linters and builds that a command runs, and whether its exit code reflects their result."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

from tree_sitter import Node

from tianshu_tui.base.values import Value
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.check_names import CHECK, CHECK_SCRIPT, INTERPRETER
from tianshu_tui.policy.shell.invocation import Words, program_name
from tianshu_tui.policy.shell.programs import SHELLS
from tianshu_tui.policy.shell.syntax import UncheckableCommand, parse, text_of
from tianshu_tui.policy.shell.walker import invocations
from tianshu_tui.policy.shell.wrappers import inline_script, started_by_runner
from tianshu_tui.protocol.entries import Check
from tianshu_tui.protocol.tools import Command

_HARMLESS_PYTHON_OPTION = re.compile(r"-[BEIPbsu]+|-[WX].+")
_NO_CHECK_OPTION = re.compile(
    r"-h|-V|--?(help|version|list(Tests)?|co|collect-?only|fixtures|markers|no-run|dry-run|exit-zero|if-present|init)"
)
_MAKE_NO_CHECK_OPTION = re.compile(r"-[a-z]*[nit][a-z]*|--(ignore-errors|just-print|touch)")
_FILTERS = re.compile(r"-[kmt].|--(lf|last-failed)|--?(deselect|ignore|run|skip|grep|filter|test\w*|exclude)[\w-]*=")
_NOT_A_TARGET = re.compile(r"\.|\./|\./\.\.\.|--|\d+|auto|short|line|no|long")
_NON_TARGET_OPTION = re.compile(r"-[cop]|--[\w-]*(temp|xml|out|report|cache|config|log|profile|target)[\w-]*")
_INTO_PIPE = re.compile(rb"(\s+2>\s*(&1|/dev/null))?[ \t]*\|(?!\|)")
_FIX_OPTIONS = {"--fix", "--fix-only", "--write"}
_CONTROL_FLOW_BUILTINS = {"exit", "exec", "return", "trap", "alias", "eval"}


def checks_in(command: Command, project: Path, named: Collection[str]) -> dict[Check, bool]:
    """Maps each check to whether exit code 0 proves that it passed. `named` are the project's own check commands."""
    try:
        return _CheckFinder(command, project, named).find()
    except UncheckableCommand:
        return {Check(command.text): True} if command.text in named else {}


class PipedCheck(Value):
    """A check whose output goes into a pipe. Its place in the command is in bytes."""

    start: int
    end: int
    checks: tuple[Check, ...]  # Empty if its status would prove nothing, as when the command then changes files.


def piped_checks(command: Command, project: Path, named: Collection[str]) -> list[PipedCheck]:
    try:
        return _CheckFinder(command, project, named).piped() if "|" in command.text else []
    except UncheckableCommand:
        return []


class _CheckFinder:
    def __init__(self, command: Command, project: Path, named: Collection[str]) -> None:
        self._command, self._project, self._named = command, project, named
        self._invocations = invocations(command.text, command.cwd, Path.home())
        self._shell_options: set[str] = set()

    def find(self) -> dict[Check, bool]:
        plain = not any(each.words[:1] and each.words[0] in _CONTROL_FLOW_BUILTINS for each in self._invocations)
        found: dict[Check, bool] = {}
        for check, proven in self._visit(parse(self._command.text), plain):
            found[check] = proven or found.get(check, False)
        return found

    def piped(self) -> list[PipedCheck]:
        source, found, pending = self._command.text.encode(), [], [parse(self._command.text)]
        while pending:
            if (node := pending.pop()).type != "command":
                pending += node.named_children
            elif _INTO_PIPE.match(source, node.end_byte) and (checks := dict(self._visit(node, True))):
                proving = tuple(filter(checks.get, checks)) if self._is_last_change(node) else ()
                found.append(PipedCheck(node.start_byte, node.end_byte, proving))
        return found

    def _is_last_change(self, node: Node) -> bool:
        while parent := node.parent:
            if parent.type not in ("pipeline", "redirected_statement"):
                later = [part for part in parent.named_children if part.start_byte >= node.end_byte]
                if parent.type not in ("program", "list", "subshell", "compound_statement"):
                    return False
                if not all(part.type == "comment" or self._changes_no_files(part) for part in later):
                    return False
            node = parent
        return True

    def _visit(self, node: Node, required: bool) -> Iterator[tuple[Check, bool]]:
        """A node is `required` if the whole command can only succeed when that node ran and succeeded."""
        if (text := text_of(node).strip()) in self._named and self._runs_in_project_root(text):
            yield Check(text), required
        if node.type == "command":
            yield from self._visit_command(node, required)
        else:
            parts = [child for child in node.named_children if child.type != "comment"]
            for index, part in enumerate(parts):
                yield from self._visit(part, required and self._passes_failure_on(node, part, parts[index + 1 :]))

    def _runs_in_project_root(self, text: str) -> bool:
        first = [each.words for each in invocations(text, self._command.cwd, Path.home())[:1]]
        return all(each.folder == self._project for each in self._invocations if each.words in first)

    def _passes_failure_on(self, node: Node, part: Node, later: list[Node]) -> bool:
        match node.type:
            case "redirected_statement":
                return not any(redirect.type == "heredoc_redirect" for redirect in later)
            case "pipeline":
                return not later or "pipefail" in self._shell_options
            case "list":
                return any(child.type == "&&" for child in node.children) and all(map(self._changes_no_files, later))
            case "program" | "subshell" | "compound_statement":
                if part.next_sibling and part.next_sibling.type == "&":
                    return False
                # `set -e` does not act inside a list, nor on anything that a list holds.
                ends_shell = "errexit" in self._shell_options and node.type == "program" and "&&" not in text_of(part)
                return not later or (ends_shell and all(map(self._changes_no_files, later)))
        return False

    def _changes_no_files(self, node: Node) -> bool:
        """A check's result no longer counts if a later part of the command changes files."""
        programs = analyse(Command(text_of(node), self._command.cwd), Path.home())
        return text_of(node).strip("()") in self._named or all(
            (effects.read_only and not effects.outputs) or any(map(_only_checks_or_commits, effects.deny_forms))
            for effects in programs
        )

    def _visit_command(self, node: Node, required: bool) -> Iterator[tuple[Check, bool]]:
        words = invocations(text_of(node), self._command.cwd, Path.home())[-1].words
        folder = next((each.folder for each in self._invocations if each.words == words), self._command.cwd)
        if words[:1] == ("set",):
            self._apply_set(words[1:], not node.start_byte or bool(node.parent and node.parent.type == "program"))
        elif not (words and folder and folder.is_relative_to(self._project)):
            return
        elif script := inline_script(program_name(words[0]), words[1:], None):
            inner = checks_in(Command(script, folder), self._project, self._named)
            yield from ((check, required and proven) for check, proven in inner.items())
        elif (check := _parse_check(words)) and not self._targets_outside(check, words, folder):
            relative = folder.relative_to(self._project).as_posix()
            yield Check(check.runner, check.targets, "" if relative == "." else relative), required

    def _targets_outside(self, check: Check, words: Words, folder: Path) -> bool:
        script = "" if CHECK.fullmatch(check.runner) else check.runner
        return any(
            not (folder / word).resolve().is_relative_to(self._project)
            for before, word in pairwise(["", *filter(None, words)])
            if word.startswith(("/", ".."))
            and (program_name(word) == script or (word in check.targets and not _NON_TARGET_OPTION.fullmatch(before)))
        )

    def _apply_set(self, arguments: Words, surely_ran: bool) -> None:
        flags = [word or "+" for word in arguments]
        if any(flag.startswith("+") for flag in flags):
            self._shell_options.clear()
        elif surely_ran:
            self._shell_options |= {"errexit" if re.fullmatch(r"-[a-z]*e[a-z]*", flag) else flag for flag in flags}


def only_checks(words: Words) -> bool:
    """Whether it tests or lints, and neither builds nor fixes."""
    check = _parse_check(words)
    return bool(check and _FIX_OPTIONS.isdisjoint(words) and check.runner != "make" and "build" not in check.runner)


def checks_or_builds(words: Words) -> bool:
    return bool(_parse_check(words) and _FIX_OPTIONS.isdisjoint(words))


def _only_checks_or_commits(words: Words) -> bool:
    commits = words[:2] in (("git", "add"), ("git", "commit"))
    return commits or checks_or_builds(words)


def _parse_check(words: Words, depth: int = 0) -> Check | None:
    while words and re.match(r"\w+=", words[0] or ""):
        words = words[1:]
    if not words or depth > 5:
        return None
    program, arguments = program_name(words[0]), [word or "$" for word in words[1:]]
    if any(map((_MAKE_NO_CHECK_OPTION if program == "make" else _NO_CHECK_OPTION).fullmatch, arguments)):
        return None
    if interprets := INTERPRETER.fullmatch(program) or program in SHELLS:
        if program.startswith("py") and arguments and _HARMLESS_PYTHON_OPTION.fullmatch(arguments[0]):
            return _parse_check((words[0], *words[2:]), depth + 1)
        if arguments[:1] == ["-m"]:
            return _parse_check(words[2:], depth + 1)
        if arguments and CHECK_SCRIPT.fullmatch(program_name(arguments[0])):
            return Check(program_name(arguments[0]), _targets(arguments[1:]))
    if not interprets and "/" in (words[0] or "") and CHECK_SCRIPT.fullmatch(program):
        return Check(program, _targets(arguments))
    line = [program, *(word for word in arguments if word != "run" and not re.fullmatch(r"-[sqB]|-j\d*", word))]
    for length in (3, 2, 1):
        if CHECK.fullmatch(name := " ".join(line[:length])) and (program != "make" or length > 1 or not line[1:]):
            return Check(name, _targets(line[length:]))
    started = (_parse_check(inner, depth + 1) for inner in started_by_runner(program, words[1:]))
    return None if program in ("setsid", "xargs", "watch") else next(filter(None, started), None)


def _targets(arguments: list[str]) -> tuple[str, ...]:
    narrowing = (word for word in arguments if not word.startswith("-") or _FILTERS.match(word))
    return tuple(sorted({word.removeprefix("./") for word in narrowing if not _NOT_A_TARGET.fullmatch(word)}))
