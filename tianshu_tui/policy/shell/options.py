"""Parses a program's arguments against the options that it is known to take."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(slots=True)
class ParsedArgs:
    options: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    late_values: list[str] = field(default_factory=list)  # Option values after an operand; BSD reads them as files.

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.options)

    def values(self, names: str) -> tuple[str, ...]:
        return tuple(value for name, value in self.options if name in names.split() and value is not None)


def parse_options(words: Sequence[str], usage: str, *, stop_at_operand: bool = False) -> ParsedArgs | None:
    """Returns None if an option is not in `usage`, which looks like `-abc -no= --long --valued=` (`=` takes a value).

    Unlike getopt it accepts no abbreviations: `--pre` looks short for `--pretty`, but is another option to ripgrep.
    """
    takes_value = _parse_usage(usage)
    found, rest = ParsedArgs(), iter(words)
    for word in rest:
        if word == "--":
            found.operands += rest
        elif word == "-" or not word.startswith("-"):
            found.operands += [word, *rest] if stop_at_operand else [word]
        else:
            for name, value in _split_options(word, takes_value):
                if name not in takes_value:
                    return None
                if takes_value[name] and value is None:
                    if (value := next(rest, None)) is None:
                        return None
                    found.late_values += [value] if found.operands else []
                found.options.append((name, value))
    return found


def _parse_usage(usage: str) -> dict[str, bool]:
    options = {}
    for entry in usage.split():
        name = entry.removesuffix("=")
        for option in [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]:
            options[option] = entry.endswith("=")
    return options


def _split_options(word: str, takes_value: dict[str, bool]) -> list[tuple[str, str | None]]:
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return [(name, value if equals else None)]
    options: list[tuple[str, str | None]] = []
    for index, letter in enumerate(word[1:], 2):
        if takes_value.get(f"-{letter}"):
            return [*options, (f"-{letter}", word[index:] or None)]
        options.append((f"-{letter}", None))
    return options
