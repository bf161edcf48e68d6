"""What the service manager runs, and what passes between it and the commands."""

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
from tianshu_tui.worker.connection import FORMAT_VERSION, Revoked, read_versioned, saved_connection, worker_folder
from tianshu_tui.worker.logs import keep_log
from tianshu_tui.worker.service.manager import RESTART_CODE, Manager

RETRY_SECONDS = 30
_CARRIED = re.compile(
    r"(?i)PATH|SHELL|LANG|LC_ALL|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|CODEX_HOME|CLAUDE_CONFIG_DIR"
    r"|TIANSHU_((CLAUDE|CODEX)_MODELS|CLAUDE_MAX_IDLE_SESSIONS|\w+_MS)"
    r"|(UV|PIP)_(\w*INDEX\w*|CONFIG_FILE|CERT)"  # Or an update would turn to the public package index.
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


def carry_environment(home: Path) -> None:
    """A service starts with next to none, so it would not find the user's tools or proxy."""
    carried = {name: value for name, value in trusted_environment().items() if _CARRIED.fullmatch(name)}
    with editing_json(_file(home)) as saved:
        saved.update(version=FORMAT_VERSION, environment=carried)


def last_run(home: Path) -> LastRun:
    saved = read_versioned(_file(home))
    return LastRun(saved.get("pid", 0), saved.get("failure", ""))


def serve(home: Path, manager: Manager) -> int:
    """Returns the exit code, which is 0 only to stay down."""
    began = time.monotonic()
    keep_log(home)
    try:
        _work(home)
    except Revoked as refusal:
        _fail(home, str(refusal))
        manager.stay_down()
        return 0
    except TianshuError as error:
        _fail(home, str(error))
    except Exception as crash:
        log.exception("The worker crashed.")
        _note(home, f"It crashed with {type(crash).__name__}. See `tianshu worker logs`.")
    else:
        return RESTART_CODE
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    time.sleep(max(0, began + RETRY_SECONDS - time.monotonic()))  # What fails at once must not spin.
    return 1


def _work(home: Path) -> None:
    _note(home, "")
    os.environ.update(read_versioned(_file(home)).get("environment", {}), TIANSHU_HOME=str(home))
    connection = saved_connection(home)
    keep_log(home, (connection.token, connection.secret))
    from tianshu_tui.worker.main import work

    asyncio.run(work(connection))


def _fail(home: Path, why: str) -> None:
    log.error("%s", why)
    _note(home, why)


def _note(home: Path, failure: str) -> None:
    with suppress(TianshuError), editing_json(_file(home)) as saved:  # The disk may be full.
        saved.update(version=FORMAT_VERSION, pid=os.getpid(), failure=failure)


def _file(home: Path) -> Path:
    return worker_folder(home) / "service.json"
