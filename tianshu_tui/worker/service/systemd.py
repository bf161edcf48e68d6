"""Runs the worker as a systemd user unit."""

import getpass
import os
import re
from pathlib import Path

from tianshu_tui.worker.programs import run_program, try_program
from tianshu_tui.worker.service.manager import RESTART_CODE, STOP_SECONDS, ServiceManager

# The shell is there because systemd refuses a program whose path has a quote or a backslash in it.
_UNIT = """\
[Unit]
Description=Tianshu worker
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c 'exec "$$@"' sh {command}
Restart=on-failure
RestartSec=2
SuccessExitStatus={restart_code}
RestartForceExitStatus={restart_code} SIGHUP SIGINT SIGTERM SIGPIPE
KillMode=mixed
TimeoutStopSec={stop_seconds}
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Systemd(ServiceManager):
    kind = "systemd"
    logout_advice = "Run `sudo loginctl enable-linger $USER`."

    @property
    def definition(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", self._unit)

    def check(self) -> None:
        _systemctl("show", "--property=Version")

    def enable(self) -> None:
        command = " ".join(map(_quoted, (*self._launcher, str(self._home))))
        self._write_file(_UNIT.format(command=command, restart_code=RESTART_CODE, stop_seconds=STOP_SECONDS).encode())
        _systemctl("enable", str(self.definition))  # A path is given, as systemd's XDG_CONFIG_HOME may differ.
        if not self.outlives_logout():
            try_program("loginctl", "--no-ask-password", "enable-linger", getpass.getuser())

    def disable(self) -> None:
        if self.is_enabled():
            _systemctl("disable", self._unit)

    def start(self) -> None:
        _systemctl("start", self._unit)

    def stop(self) -> None:
        if _systemctl("show", "--property=ActiveState", "--value", self._unit).strip() != "inactive":
            _systemctl("stop", self._unit)

    def remove(self) -> None:
        super().remove()
        _systemctl("daemon-reload")

    def is_enabled(self) -> bool:
        return (try_program("systemctl", "--user", "is-enabled", self._unit) or "").strip() == "enabled"

    def outlives_logout(self) -> bool:
        return "Linger=yes" in (try_program("loginctl", "show-user", getpass.getuser(), "--property=Linger") or "")

    @property
    def _unit(self) -> str:
        return f"{self.label}.service"


def _systemctl(*arguments: str) -> str:
    return run_program("systemctl", "--user", *arguments)


def _quoted(word: str) -> str:
    """Even in quotes, % starts a specifier and $ a variable."""
    escaped = re.sub(rb"[^ -~]|[\\\"']", lambda match: b"\\x%02x" % match[0][0], os.fsencode(word))
    return f'"{escaped.decode().replace("%", "%%").replace("$", "$$")}"'
