"""Lets the model's file tools see what its commands see: the project's own `/tmp`, and the private caches."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.policy.boundary import Boundary, below
from tianshu_tui.workspace.sandbox.sandbox import Sandbox

_IN_TEMP = re.compile(r"(?<![\w./~}-])/tmp/[\w.@+-]+")


class PrivatePaths(Value):
    boundary: Callable[[], Boundary]
    sandbox: Callable[[], Sandbox | None]  # It gives None while commands run without one.

    def real(self, path: Path) -> Path:
        """Where a path that the model names is on the disk. `//tmp` always means the machine's own."""
        if not (sandbox := self.sandbox()):
            return path
        plain, boundary = Path(os.path.normpath(path)), self.boundary()
        if (private := boundary.in_private_temp(plain)) and not boundary.only_in_real_temp(plain):
            return private
        return path if os.path.lexists(path) else sandbox.private_file(plain) or path

    def name(self, path: Path) -> str:
        """The opposite of `real`."""
        temp = self.boundary().temp
        if temp and (rest := below(path, temp)) is not None and self.real(short := Path("/tmp", rest)) == path:
            return str(short)
        return self.machines_own(str(path))

    def machines_own(self, text: str) -> str:
        """Spells a path so that it means the machine's own file, as it does when the user names it."""
        return f"/{text}" if text.startswith("/tmp") and self.real(Path(text)) != Path(text) else text


def temp_files_in(command: str, boundary: Boundary) -> dict[str, Path]:
    """Maps the names in the command that lie in the project's own `/tmp` to where they are on the disk."""
    return {name: path for name in _IN_TEMP.findall(command) if (path := boundary.in_private_temp(Path(name)))}
