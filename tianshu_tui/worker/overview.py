"""Collects and formats what `tianshu worker status` shows, which never includes a token."""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker import control
from tianshu_tui.worker.agents.discovery import AgentCli, discover
from tianshu_tui.worker.clone_cache import clones_folder
from tianshu_tui.worker.connection import CONNECT_COMMAND, ConnectionSettings, saved_settings, token_name
from tianshu_tui.worker.logs import log_file
from tianshu_tui.worker.service.background import last_run
from tianshu_tui.worker.service.manager import ServiceManager
from tianshu_tui.worker.tunables import MAX_OPEN_TASKS, read_tunables
from tianshu_tui.worker.worktree import worktrees_folder


class ServiceState(Value):
    manager: str
    label: str
    definition: str
    supported: bool
    installed: bool
    enabled: bool
    running: bool
    outlives_logout: bool
    problem: str


class Overview(Value):
    connection: ConnectionSettings | None
    token_place: str | None
    service: ServiceState
    running: bool  # True for the service, and for a worker in a terminal.
    worker: control.Status | None  # None also if it does not answer.
    agents: tuple[AgentCli, ...]
    repositories: tuple[str, ...]
    worktrees: tuple[str, ...]
    log: str


def collect_overview(home: Path, manager: ServiceManager) -> Overview:
    settings, credentials = saved_settings(home), Credentials(home)
    name = token_name(settings.url) if settings else ""
    try:
        status, running = (found := control.status(home)), bool(found)
    except TianshuError:
        status, running = None, True
    return Overview(
        connection=settings,
        token_place=credentials.place(name) if credentials.has(name) else None,
        service=_service_state(home, manager, running),
        running=running,
        worker=status,
        agents=asyncio.run(discover(read_tunables())),
        repositories=_folders_in(clones_folder(home)),
        worktrees=_folders_in(worktrees_folder(home)),
        log=str(log_file(home)),
    )


def overview_rows(overview: Overview) -> Iterator[tuple[str, str]]:
    yield from _connection_rows(overview.connection, overview.token_place)
    yield from _service_rows(overview.service)
    if overview.worker:
        yield from _worker_rows(overview.worker)
    else:
        yield "Worker", "does not answer; run `tianshu worker restart --force`" if overview.running else "not running"
    for cli in overview.agents:
        yield cli.agent, cli.problem or f"{cli.version} at {cli.path}"
    yield "Repositories", "\n".join(overview.repositories) or "none"
    yield "Worktrees", "\n".join(overview.worktrees) or "none"
    yield "Log", overview.log


def _service_state(home: Path, manager: ServiceManager, is_any_running: bool) -> ServiceState:
    run, unsupported = last_run(home), ""
    try:
        manager.check()
    except TianshuError as error:
        unsupported = str(error)
    installed = manager.definition.exists()
    return ServiceState(
        manager=manager.kind,
        label=manager.label,
        definition=str(manager.definition),
        supported=not unsupported,
        installed=installed,
        enabled=installed and manager.is_enabled(),
        running=is_any_running and run.is_alive,
        outlives_logout=installed and not unsupported and manager.outlives_logout(),
        problem=unsupported or (run.failure if installed else ""),
    )


def _folders_in(parent: Path) -> tuple[str, ...]:
    return tuple(sorted(str(path) for path in parent.glob("*") if path.is_dir()))


def _connection_rows(settings: ConnectionSettings | None, token_place: str | None) -> Iterator[tuple[str, str]]:
    if not settings:
        yield "Server", f"none is saved; {CONNECT_COMMAND} connects to one"
        return
    yield "Server", settings.url
    yield "Name", settings.name
    yield "Token", f"in {token_place}" if token_place else "missing"
    yield "Max workers", str(settings.max_workers or f"up to {MAX_OPEN_TASKS}")
    switches = {"direct": settings.direct, "loopback": settings.loopback, "auto-update": settings.auto_update}
    switches["scripts"] = settings.scripts
    yield "Options", ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in switches.items())


def _service_rows(service: ServiceState) -> Iterator[tuple[str, str]]:
    if service.installed:
        starts = "starts by itself" if service.enabled else "does not start by itself"
        logout = "outlives a logout" if service.outlives_logout else "stops at logout"
        yield "Service", f"{'running' if service.running else 'stopped'}, {starts}, {logout}"
        yield "Definition", service.definition
    else:
        yield "Service", "not installed" if service.supported else f"not installed; {service.manager} is not available"
    if service.problem:
        yield "Problem", service.problem


def _worker_rows(status: control.Status) -> Iterator[tuple[str, str]]:
    yield "Worker", f"{'idle' if status.is_idle else 'busy'}, version {status.version}, process {status.pid}"
    matches = "matches the server's" if status.heartbeat_at else "not yet confirmed"
    yield "Protocol", matches if status.protocol_matches else "differs from the server's; update the older of the two"
    yield "Heartbeat", f"{max(0, time.time() - status.heartbeat_at):,.0f} s ago" if status.heartbeat_at else "none yet"
    yield "Jobs", ", ".join(status.jobs) or "none"
    yield "Open tasks", str(status.open_tasks)
    yield "Terminals", str(status.terminals)
    yield "Previews", str(status.previews)
    yield "Queued events", f"{status.queued_events:,}"
    yield "Stall", status.stall or "none"
    yield "Crashes", ", ".join(time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) for at in status.crashes) or "none"
