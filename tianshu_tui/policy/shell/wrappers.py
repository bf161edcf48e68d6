"""Finds the commands that programs such as env, xargs, sudo and `sh -c` start."""

import re

from tianshu_tui.policy.shell import programs
from tianshu_tui.policy.shell.invocation import Words, known, program_name
from tianshu_tui.policy.shell.options import parse_options

_SUBCOMMAND = re.compile(r"(?=.{1,24}$)[a-z]+(?:\d\d?[a-z]+)?(?:[:_-][a-z]+(?:\d\d?[a-z]+)?)*")


def unwrap(program: str, arguments: Words) -> Words:
    if program not in programs.WRAPPERS:
        return ()
    usage, own_operands = programs.WRAPPERS[program]
    head = arguments[: arguments.index(None)] if None in arguments else arguments
    parsed = parse_options(known(head), usage, stop_at_operand=True)
    if parsed is None or len(parsed.operands) <= own_operands:
        return ()
    wrapped = arguments[len(head) - len(parsed.operands) + own_operands :]
    if program != "xargs":
        return wrapped
    placeholders = parsed.values("-I")
    return (*(None if word is None or any(mark in word for mark in placeholders) else word for word in wrapped), None)


def inline_script(program: str, arguments: Words, heredoc: str | None) -> str | None:
    if program == "eval" and None not in arguments:
        return " ".join(known(arguments))
    if program not in programs.SHELLS:
        return None
    if len(arguments) == 2 and re.fullmatch(r"-[eul]*c", arguments[0] or ""):
        return arguments[1]
    return heredoc if all(word in ("-s", "-e", "-") for word in arguments) else None


def find_execs(arguments: Words) -> list[Words]:
    started = []
    for index, word in enumerate(arguments[:200]):
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            rest = arguments[index + 1 :]
            end = next((i for i, part in enumerate(rest) if part in (";", "+")), len(rest))
            started.append(tuple(None if part is None or "{}" in part else part for part in rest[:end]))
    return started


def started_by_runner(program: str, arguments: Words) -> list[Words]:
    """A runner's options are unknown, so this returns every position where the inner command may start."""
    if program in programs.SHELLS:
        flag = next((i for i, word in enumerate(arguments) if re.fullmatch(r"-[a-z]*c[a-z]*", word or "")), None)
        return [] if flag is None or len(arguments) < flag + 2 else [("eval", arguments[flag + 1])]
    runner = _runner((program, *arguments))
    rest = arguments[len(runner) - 1 :] if runner else ()
    started = []
    for index, word in enumerate(rest[:8]):
        if not (word or "").startswith("-"):
            started.append(rest[index:])
            follows_option = index > 0 and (rest[index - 1] or "").startswith("-")
            if not follows_option and program not in ("timeout", "flock"):
                break
    return started


def _runner(words: Words) -> tuple[str, ...]:
    return next((runner for runner in programs.RUNNERS if words[: len(runner)] == runner), ())


def grant_prefix(words: Words) -> tuple[str, ...]:
    """The program and its subcommands, to allow for the session. It is empty if that would allow too much."""
    if (first := words[0]) is None or not re.fullmatch(r"[\w./][\w./+-]*", first):
        return ()
    if first in ("source", ".") and len(words) == 2 and re.fullmatch(r"[\w./-]+/bin/activate", words[1] or ""):
        return known(words)
    program = program_name(first)
    if runner := _runner((program, *words[1:])):
        inner = grant_prefix(words[len(runner) :]) if len(words) > len(runner) else ()
        return (first, *runner[1:], *inner) if inner else ()
    names = [program]
    while " ".join(names) in programs.WITH_SUBCOMMANDS:
        word = words[len(names)] if len(names) < len(words) else None
        if word is None or not _SUBCOMMAND.fullmatch(word):
            return ()
        names.append(word)
    refused = program in programs.READ_ONLY or programs.NEVER_GRANTED.fullmatch(" ".join(names))
    return () if refused else (first, *names[1:])
