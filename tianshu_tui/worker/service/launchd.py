"""Runs the worker as a launchd agent in the user's background domain, which does not depend on a desktop session."""

import os
import plistlib
import re
import sys
import time
from pathlib import Path

from tianshu_tui.worker.programs import run_program, try_program
from tianshu_tui.worker.service.manager import STOP_SECONDS, TIMEOUT_SECONDS, ServiceManager


class Launchd(ServiceManager):
    kind = "launchd"
    logout_advice = ""

    @property
    def definition(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{self.label}.plist"

    def check(self) -> None:
        run_program("launchctl", "print-disabled", self._domain)

    def enable(self) -> None:
        agent = {
            "Label": self.label,
            "ProgramArguments": [*self._launcher, str(self._home)],
            "LimitLoadToSessionType": "Background",
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": STOP_SECONDS,
            "ProcessType": "Interactive",  # Or launchd would throttle the tasks' builds.
        }
        self._write_file(plistlib.dumps(agent))
        run_program("launchctl", "enable", self._target)

    def disable(self) -> None:
        run_program("launchctl", "disable", self._target)

    def start(self) -> None:
        run_program("launchctl", "bootstrap", self._domain, str(self.definition))

    def stop(self) -> None:
        if self._is_loaded():
            try_program("launchctl", "bootout", self._target)  # It may fail only to say that it is under way.
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._is_loaded():
            if time.monotonic() > deadline:
                run_program("launchctl", "bootout", self._target)
                return
            time.sleep(0.1)

    def is_enabled(self) -> bool:
        listed = try_program("launchctl", "print-disabled", self._domain)
        disabled = re.search(f'"{self.label}" => (disabled|true)', listed or "")
        return self.definition.exists() and listed is not None and not disabled

    def outlives_logout(self) -> bool:
        return True

    def _is_loaded(self) -> bool:
        return try_program("launchctl", "print", self._target) is not None

    @property
    def _domain(self) -> str:
        if sys.platform == "win32":
            raise NotImplementedError(sys.platform)
        return f"user/{os.getuid()}"

    @property
    def _target(self) -> str:
        return f"{self._domain}/{self.label}"
