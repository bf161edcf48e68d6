"""Lets another process with the same TIANSHU_HOME read the worker's status, and ask it to exit.

The worker listens on loopback, which works on every system. The port and a key are in a file only the user can read.
"""

import asyncio
import hmac
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock, Timeout

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.connection import worker_folder

TIMEOUT_SECONDS = 10
_LOCK_SECONDS = 0.5  # `is_running` holds the lock for a moment.
_CRASHES_KEPT = 5

# "if_idle" does nothing to a busy worker. "once_idle" leaves it taking tasks until the first moment that it has none.
ExitWhen = Literal["if_idle", "once_idle", "now"]


class Status(Value, kw_only=True):
    pid: int
    version: str
    started_at: float
    heartbeat_at: float = 0  # When the server last answered one.
    protocol_matches: bool = True
    jobs: tuple[str, ...] = ()  # The tasks whose results the server does not have yet.
    open_tasks: int = 0
    terminals: int = 0
    previews: int = 0  # Counts only those whose server is listening.
    queued_events: int = 0
    stall: str = ""  # Why requests to the server are failing, if they are.
    crashes: tuple[float, ...] = ()  # The times of the last starts that followed a crash.
    is_exiting: bool = False

    @property
    def is_idle(self) -> bool:
        return not (self.jobs or self.terminals or self.previews or self.queued_events)


class _Endpoint(Value):
    version: Literal[1]
    port: int  # 0 once the worker has ended cleanly.
    key: str
    crashes: tuple[float, ...]


class _ControlRequest(Value):
    key: str
    exit: ExitWhen | None


def is_running(home: Path) -> bool:
    try:
        with _lock(home).acquire(blocking=False):
            return False
    except Timeout:
        return True


def status(home: Path) -> Status | None:
    """Returns None if no worker is running. It blocks."""
    return _send_request(home, None)


def ask_to_exit(home: Path, when: ExitWhen) -> Status | None:
    """Blocks until the worker answers, not until it exits. Once `is_exiting` is set, the worker takes no task."""
    return _send_request(home, when)


@contextmanager
def worker_lock(home: Path) -> Iterator[None]:
    try:
        held = _lock(home).acquire(timeout=_LOCK_SECONDS)
    except Timeout:
        raise TianshuError(
            f"A worker is already running for {home}. Stop it, or give this one another TIANSHU_HOME."
        ) from None
    with held:
        yield


def crash_times(home: Path) -> tuple[float, ...]:
    """Returns the times of recent crashes to a starting worker, adding now if the last run did not end cleanly."""
    last = _read_endpoint(home)
    return (*last.crashes, time.time())[-_CRASHES_KEPT:] if last.port else last.crashes


@asynccontextmanager
async def serving(home: Path, status: Callable[[], Status], on_exit: Callable[[ExitWhen], None]) -> AsyncIterator[None]:
    key = os.urandom(16).hex()

    async def handle_request(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError):
            line = await with_timeout(reader.readline(), TIMEOUT_SECONDS)
            request = msgspec.json.decode(line, type=_ControlRequest)
            if hmac.compare_digest(request.key.encode(), key.encode()):
                if request.exit:
                    on_exit(request.exit)
                writer.write(dumps(status()))
        writer.close()

    def save_endpoint(port: int) -> None:
        with suppress(OSError):  # On a full disk, a worker can still deliver what it has.
            write_private(_endpoint_file(home), dumps(_Endpoint(1, port, key, status().crashes)), durably=False)

    server = await asyncio.start_server(handle_request, "127.0.0.1", 0)
    save_endpoint(server.sockets[0].getsockname()[1])
    try:
        yield
    except TianshuError:
        save_endpoint(0)
        raise
    else:
        save_endpoint(0)
    finally:
        server.close()


def _send_request(home: Path, when: ExitWhen | None) -> Status | None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while is_running(home):
        endpoint = _read_endpoint(home)
        with suppress(OSError, ValueError), socket.create_connection(("127.0.0.1", endpoint.port), 3) as connection:
            connection.sendall(dumps(_ControlRequest(endpoint.key, when)) + b"\n")
            return msgspec.json.decode(connection.makefile("rb").read(), type=Status)
        if time.monotonic() > deadline:
            raise TianshuError("The worker is running, but does not answer. Run `tianshu worker restart --force`.")
        time.sleep(0.05)  # The worker is starting or exiting.
    return None


def _read_endpoint(home: Path) -> _Endpoint:
    try:
        return msgspec.json.decode(_endpoint_file(home).read_bytes(), type=_Endpoint)
    except (OSError, ValueError):
        return _Endpoint(1, 0, "", ())


def _endpoint_file(home: Path) -> Path:
    return worker_folder(home) / "control.json"


def _lock(home: Path) -> FileLock:
    make_private_folder(worker_folder(home))
    return FileLock(worker_folder(home) / "worker.lock", mode=PRIVATE_FILE)
