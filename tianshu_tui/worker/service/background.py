"""The service's entry point, and the file through which it shares state with the `tianshu worker` commands."""

import asyncio
import logging
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tianshu_tui.base.values import Value
from tianshu_tui.config.jsonfile import editing_json
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.connection import FORMAT_VERSION, WorkerRevoked, read_versioned, saved_connection, worker_folder
from tianshu_tui.worker.logs import start_logging
from tianshu_tui.worker.main import run_worker
from tianshu_tui.worker.service.manager import RESTART_CODE, ServiceManager

RETRY_SECONDS = 30
_SAVED_VARIABLES = re.compile(
    r"(?i)PATH|SHELL|LANG|LC_ALL|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|CODEX_HOME|CLAUDE_CONFIG_DIR"
    r"|TIANSHU_((CLAUDE|CODEX)_MODELS|CLAUDE_MAX_IDLE_SESSIONS|\w+_MS)"
    r"|(UV|PIP)_(\w*INDEX\w*|CONFIG_FILE|CERT)"  # Without these, an update would use the public package index.
)

log = logging.getLogger(__name__)


class LastRun(Value):
    pid: int = 0
    failure: str = ""

    @property
    def is_alive(self) -> bool:
        try:
            return not self.failure and "background" in psutil.Process(self.pid).cmdline()  # Pids are reused.
        except psutil.Error:
            return False


def save_environment(home: Path) -> None:
    """A service starts with almost no variables, so it would not find the user's tools or proxy."""
    variables = {name: value for name, value in trusted_environment().items() if _SAVED_VARIABLES.fullmatch(name)}
    with editing_json(_state_file(home)) as saved:
        saved.update(version=FORMAT_VERSION, environment=variables)


def last_run(home: Path) -> LastRun:
    saved = read_versioned(_state_file(home))
    return LastRun(saved.get("pid", 0), saved.get("failure", ""))


def serve(home: Path, manager: ServiceManager) -> int:
    """Returns the exit code. The manager restarts the worker unless it is 0."""
    started_at = time.monotonic()
    start_logging(home)
    try:
        _run(home)
    except WorkerRevoked as refusal:
        _fail(home, str(refusal))
        manager.prevent_restart()
        return 0
    except TianshuError as error:
        _fail(home, str(error))
    except Exception as crash:
        log.exception("The worker crashed.")
        _save_last_run(home, f"It crashed with {type(crash).__name__}. See `tianshu worker logs`.")
    else:
        return RESTART_CODE
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    time.sleep(max(0, started_at + RETRY_SECONDS - time.monotonic()))  # This keeps an instant failure from looping.
    return 1


def _run(home: Path) -> None:
    _save_last_run(home, "")
    os.environ.update(read_versioned(_state_file(home)).get("environment", {}), TIANSHU_HOME=str(home))
    connection = saved_connection(home)
    start_logging(home, (connection.token, connection.secret))

    asyncio.run(run_worker(connection))


def _fail(home: Path, why: str) -> None:
    log.error("%s", why)
    _save_last_run(home, why)


def _save_last_run(home: Path, failure: str) -> None:
    with suppress(TianshuError), editing_json(_state_file(home)) as saved:  # The disk may be full.
        saved.update(version=FORMAT_VERSION, pid=os.getpid(), failure=failure)


def _state_file(home: Path) -> Path:
    return worker_folder(home) / "service.json"
