"""Runs the worker as a Windows scheduled task.

Task Scheduler does not look at exit codes, so a trigger fires each minute and is ignored while the worker runs.
"""

import getpass
import os
import subprocess
import time
from pathlib import Path
from xml.sax.saxutils import escape

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.connection import worker_folder
from tianshu_tui.worker.control import is_running
from tianshu_tui.worker.programs import run_program, try_program
from tianshu_tui.worker.service.manager import STOP_SECONDS, ServiceManager

# Task Scheduler expands %NAME% and has no escape for it. No Windows path holds a star.
PERCENT_PLACEHOLDER = "*"
_WITHOUT_LOGIN, _WHILE_LOGGED_IN = "S4U", "InteractiveToken"
_TASK = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Tianshu worker</Description></RegistrationInfo>
  <Triggers>
    <TimeTrigger>
      <StartBoundary>2020-01-01T00:00:00</StartBoundary>
      <Repetition><Interval>PT1M</Interval></Repetition>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Owner">
      <UserId>{user}</UserId>
      <LogonType>{logon}</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Owner">
    <Exec><Command>"{program}"</Command><Arguments>{arguments}</Arguments></Exec>
  </Actions>
</Task>
"""


class TaskScheduler(ServiceManager):
    kind = "Task Scheduler"
    logout_advice = "Run `tianshu worker install` from an administrator's terminal."

    @property
    def definition(self) -> Path:
        return worker_folder(self._home) / "task.xml"

    def check(self) -> None:
        if self._launcher[0].count("%") > 1:
            raise TianshuError(f"Task Scheduler would take part of {self._launcher[0]} for a variable.")

    def enable(self) -> None:
        try:
            self._register(_WITHOUT_LOGIN)
        except TianshuError:  # Not every account may run a task while it is logged out.
            self._register(_WHILE_LOGGED_IN)

    def disable(self) -> None:
        if self.is_enabled():
            run_program("schtasks", "/Change", "/TN", self.label, "/DISABLE")

    def prevent_restart(self) -> None:
        self.disable()

    def start(self) -> None:
        run_program("schtasks", "/Run", "/TN", self.label)

    def stop(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS  # /End kills, so the worker gets its time first.
        while is_running(self._home) and time.monotonic() < deadline:
            time.sleep(0.1)
        try_program("schtasks", "/End", "/TN", self.label)

    def remove(self) -> None:
        if self._registered_xml():
            run_program("schtasks", "/Delete", "/TN", self.label, "/F")
        super().remove()

    def is_enabled(self) -> bool:
        return bool(task := self._registered_xml()) and "<Enabled>false<" not in task

    def outlives_logout(self) -> bool:
        return f"<LogonType>{_WITHOUT_LOGIN}<" in self._registered_xml()

    def _register(self, logon: str) -> None:
        program, *arguments = (*self._launcher, str(self._home).replace("%", PERCENT_PLACEHOLDER))
        user = "\\".join(filter(None, (os.environ.get("USERDOMAIN"), getpass.getuser())))
        values = {"user": user, "program": program, "arguments": subprocess.list2cmdline(arguments)}
        task = _TASK.format(logon=logon, **{name: escape(value) for name, value in values.items()})
        self._write_file(task.encode("utf-16"))
        run_program("schtasks", "/Create", "/TN", self.label, "/XML", str(self.definition), "/F")

    def _registered_xml(self) -> str:
        """Returns the task as XML, since the other listings are in the user's language."""
        return try_program("schtasks", "/Query", "/TN", self.label, "/XML") or ""
