"""All that `tianshu worker status` shows. No token is part of it."""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker import control
from tianshu_tui.worker.agents.discovery import AgentCli, discover
from tianshu_tui.worker.caches import clones_folder
from tianshu_tui.worker.connection import CONNECT, Terms, saved_terms, token_name
from tianshu_tui.worker.logs import log_file
from tianshu_tui.worker.service.background import last_run
from tianshu_tui.worker.service.manager import Manager
from tianshu_tui.worker.tunables import MAX_OPEN_TASKS, read_tunables
from tianshu_tui.worker.worktree import worktrees_folder

Row = tuple[str, str]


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
    connection: Terms | None
    token_place: str | None
    service: ServiceState
    running: bool  # As the service, or in a terminal.
    worker: control.Status | None  # None also if it does not answer.
    agents: tuple[AgentCli, ...]
    repositories: tuple[str, ...]
    worktrees: tuple[str, ...]
    log: str


def survey(home: Path, manager: Manager) -> Overview:
    terms, credentials = saved_terms(home), Credentials(home)
    name = token_name(terms.url) if terms else ""
    try:
        live, running = (found := control.status(home)), bool(found)
    except TianshuError:
        live, running = None, True
    return Overview(
        connection=terms,
        token_place=credentials.place(name) if credentials.has(name) else None,
        service=_service_state(home, manager, running),
        running=running,
        worker=live,
        agents=asyncio.run(discover(read_tunables())),
        repositories=_folders_in(clones_folder(home)),
        worktrees=_folders_in(worktrees_folder(home)),
        log=str(log_file(home)),
    )


def rows(overview: Overview) -> Iterator[Row]:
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


def _service_state(home: Path, manager: Manager, is_any_running: bool) -> ServiceState:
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


def _connection_rows(terms: Terms | None, token_place: str | None) -> Iterator[Row]:
    if not terms:
        yield "Server", f"none is saved; {CONNECT} connects to one"
        return
    yield "Server", terms.url
    yield "Name", terms.name
    yield "Token", f"in {token_place}" if token_place else "missing"
    yield "Max workers", str(terms.max_workers or f"up to {MAX_OPEN_TASKS}")
    switches = {"direct": terms.direct, "loopback": terms.loopback, "auto-update": terms.auto_update}
    switches["scripts"] = terms.scripts
    yield "Options", ", ".join(f"{name} {'on' if is_on else 'off'}" for name, is_on in switches.items())


def _service_rows(service: ServiceState) -> Iterator[Row]:
    if service.installed:
        starts = "starts by itself" if service.enabled else "does not start by itself"
        logout = "outlives a logout" if service.outlives_logout else "stops at logout"
        yield "Service", f"{'running' if service.running else 'stopped'}, {starts}, {logout}"
        yield "Definition", service.definition
    else:
        yield "Service", "not installed" if service.supported else f"not installed; {service.manager} is not available"
    if service.problem:
        yield "Problem", service.problem


def _worker_rows(live: control.Status) -> Iterator[Row]:
    yield "Worker", f"{'idle' if live.is_idle else 'busy'}, version {live.version}, process {live.pid}"
    matches = "matches the server's" if live.heartbeat_at else "not yet confirmed"
    yield "Protocol", matches if live.protocol_matches else "differs from the server's; update the older of the two"
    yield "Heartbeat", f"{max(0, time.time() - live.heartbeat_at):,.0f} s ago" if live.heartbeat_at else "none yet"
    yield "Jobs", ", ".join(live.jobs) or "none"
    yield "Open tasks", str(live.open_tasks)
    yield "Terminals", str(live.terminals)
    yield "Previews", str(live.previews)
    yield "Queued events", f"{live.queued_events:,}"
    yield "Stall", live.stall or "none"
    yield "Crashes", ", ".join(time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) for at in live.crashes) or "none"
