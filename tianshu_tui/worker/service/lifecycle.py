"""Installs, starts and stops the service without interrupting its work."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.text import pluralize
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release.installation import stable_command
from tianshu_tui.worker import control
from tianshu_tui.worker.connection import saved_connection, token_name
from tianshu_tui.worker.service.background import last_run, save_environment
from tianshu_tui.worker.service.launchd import Launchd
from tianshu_tui.worker.service.manager import TIMEOUT_SECONDS, ServiceManager
from tianshu_tui.worker.service.systemd import Systemd
from tianshu_tui.worker.service.windows import TaskScheduler
from tianshu_tui.worker.tunables import read_tunables


def manager_for(home: Path) -> ServiceManager:
    kinds: dict[str, type[ServiceManager]] = {"darwin": Launchd, "win32": TaskScheduler}
    return kinds.get(sys.platform, Systemd)(home, stable_command())


class Service:
    """Each action returns what to tell the user."""

    def __init__(self, home: Path, manager: ServiceManager) -> None:
        self._home = home
        self._manager = manager

    def connect(self) -> str:
        self._prepare()
        self._enable()
        if self._is_running() and (live := control.ask_to_exit(self._home, "once_idle")) and not live.is_exiting:
            return f"The worker is busy with {_activity(live)}. It restarts with these settings once it is idle."
        return self._start_and_wait()

    def install(self, *, force: bool) -> str:
        self._prepare()
        self._ask_to_exit(force)
        self._enable()
        return self._start_and_wait()

    def restart(self, *, force: bool) -> str:
        if not self._manager.is_enabled():
            raise TianshuError("The service is stopped or not installed. Start it with `tianshu worker install`.")
        self._prepare()
        self._ask_to_exit(force)
        return self._start_and_wait()

    def stop(self, *, force: bool) -> str:
        if not self._manager.definition.exists():
            return self._not_installed()
        self._manager.check()
        self._ask_to_exit(force)
        self._manager.disable()
        self._manager.stop()
        return "The service is stopped, and will not start by itself. `tianshu worker install` starts it again."

    def uninstall(self, *, force: bool) -> str:
        if not self._manager.definition.exists():
            return self._not_installed()
        self.stop(force=force)
        self._manager.remove()
        return f"The service is removed. The connection, logs and worktrees stay in {self._home}."

    def _not_installed(self) -> str:
        self._refuse_if_in_foreground()
        return "The service is not installed."

    def _prepare(self) -> None:
        connection = saved_connection(self._home)
        read_tunables()
        self._refuse_if_in_foreground()
        try:
            self._manager.check()
        except TianshuError as error:
            raise TianshuError(
                f"{self._manager.kind} cannot run the service. {error} Run `tianshu worker run` instead."
            ) from None
        # After a reboot, nobody is there to unlock a keyring.
        Credentials(self._home).set_in_file(token_name(connection.url), connection.token)

    def _refuse_if_in_foreground(self) -> None:
        if not self._is_running() and (live := control.status(self._home)) and not self._is_running():
            raise TianshuError(f"`tianshu worker run` is using {self._home}, as process {live.pid}. Stop it first.")

    def _is_running(self) -> bool:
        """This does not ask the worker, which may hang."""
        return control.is_running(self._home) and last_run(self._home).is_alive

    def _enable(self) -> None:
        save_environment(self._home)
        self._manager.enable()

    def _ask_to_exit(self, force: bool) -> None:
        """The worker itself decides, so that it cannot take a task between the idle check and the stop."""
        if not self._is_running():
            return
        if force:
            with suppress(TianshuError):  # The manager ends a worker that hangs.
                control.ask_to_exit(self._home, "now")
        elif (live := control.ask_to_exit(self._home, "if_idle")) and not live.is_exiting:
            raise TianshuError(f"The worker is busy with {_activity(live)}. Wait, or interrupt it with --force.")

    def _start_and_wait(self) -> str:
        self._manager.stop()
        before = last_run(self._home)
        self._manager.start()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if (run := last_run(self._home)) != before:
                if run.failure:
                    raise TianshuError(f"The service did not start. {run.failure}")
                if (live := control.status(self._home)) and (live.heartbeat_at or live.stall):
                    return self._running_message(live)
            time.sleep(0.05)
        raise TianshuError(f"The service did not start. See `tianshu worker logs`, or ask {self._manager.kind}.")

    def _running_message(self, live: control.Status) -> str:
        running = f"The worker is running as {self._manager.label}. {live.stall}".strip()
        if self._manager.outlives_logout():
            return running
        return f"{running}\nIt will stop when you log out. {self._manager.logout_advice}"


def _activity(live: control.Status) -> str:
    counts = {"job": len(live.jobs), "terminal": live.terminals, "preview": live.previews}
    counts["queued event"] = live.queued_events
    return ", ".join(pluralize(count, noun) for noun, count in counts.items() if count)
