"""Stores what the owner has allowed for a task, since the engine's process ends with each result."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.values import Value
from tianshu_tui.policy.rules import Rule, RuleSet


class GrantsFile(Value):
    version: Literal[1]
    allow: tuple[Rule, ...]


class SavedGrants:
    """If the file cannot be read or written, the owner is only asked again."""

    def __init__(self, file: Path) -> None:
        self.rules = RuleSet()
        self._file = file
        with suppress(OSError, msgspec.DecodeError):
            self.rules = RuleSet(allow=msgspec.json.decode(file.read_bytes(), type=GrantsFile).allow)

    def update(self, rules: RuleSet | None) -> None:
        if rules is not None and rules != self.rules:
            self.rules = rules
            with suppress(OSError):
                write_private(self._file, msgspec.json.encode(GrantsFile(1, rules.allow)))
