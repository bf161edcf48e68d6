"""What the three service managers have in common.

Each starts the worker again when it exits with anything but 0. A definition holds only the command, so that nothing
secret is in it and a restart is enough for new settings to apply.
"""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.protocol.errors import TianshuError

RESTART_CODE = 75  # EX_TEMPFAIL
STOP_SECONDS = 30
TIMEOUT_SECONDS = 2 * STOP_SECONDS


class ServiceManager(ABC):
    kind: str
    logout_advice: str

    def __init__(self, home: Path, launcher: Sequence[str]) -> None:
        self.label = f"tianshu-worker-{hashlib.sha256(os.fsencode(home)).hexdigest()[:12]}"
        self._home = home
        self._launcher = (*launcher, "worker", "background")

    @property
    @abstractmethod
    def definition(self) -> Path: ...

    @abstractmethod
    def check(self) -> None:
        """Raises if this manager cannot be used here."""

    @abstractmethod
    def enable(self) -> None:
        """Writes the definition, and turns on automatic starts. A running worker is left alone."""

    @abstractmethod
    def disable(self) -> None:
        """Turns off automatic starts. A running worker is left alone."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def is_enabled(self) -> bool: ...

    @abstractmethod
    def outlives_logout(self) -> bool: ...

    def remove(self) -> None:
        self.definition.unlink(missing_ok=True)

    def prevent_restart(self) -> None:  # noqa: B027  (Most managers need only the exit code 0.)
        """The worker calls this when restarting it cannot help."""

    def _write_file(self, content: bytes) -> None:
        try:
            write_private(self.definition, content)
        except OSError as error:
            raise TianshuError(f"Cannot write {self.definition}: {error.strerror}.") from None
