"""Finds and ends the processes that a command started. psutil is imported late, as most commands leave none."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import psutil

Processes: TypeAlias = "list[psutil.Process]"
MARK = "TIANSHU_COMMAND"  # A process inherits this even if it leaves its parent and its session.


def new_mark() -> str:
    return os.urandom(8).hex()


def related_pids(pids: set[int], mark: str) -> set[int]:
    """Returns `pids`, the processes that carry the marker, and the descendants of both."""
    found = set(pids)
    children: dict[int | None, list[int]] = {}
    for pid in all_pids():
        parent, marked = _parent_and_mark(pid, mark)
        children.setdefault(parent, []).append(pid)
        if marked:
            found.add(pid)
    unvisited = list(found)
    while unvisited:
        child_pids = children.pop(unvisited.pop(), [])
        found.update(child_pids)
        unvisited += child_pids
    return found


def live_processes(pids: set[int]) -> Processes:
    if not pids:
        return []
    import psutil

    processes = []
    for pid in sorted(pids):
        with suppress(psutil.Error):
            processes.append(psutil.Process(pid))
    return list(filter(is_alive, processes))


def is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def terminate(processes: "Iterable[psutil.Process]", *, force: bool) -> None:
    """Signals parents first, because a shell that sees its child die starts its next command."""
    import psutil

    for process in _parents_first(processes):
        with suppress(psutil.Error):
            if force:
                process.kill()
            else:
                process.terminate()
                process.resume()  # A stopped process would never act on the signal.


def _parents_first(processes: "Iterable[psutil.Process]") -> Processes:
    """Sorting by pid would not do, as pids wrap around."""
    import psutil

    parents: dict[psutil.Process, int] = {}
    for process in processes:
        with suppress(psutil.Error):
            parents[process] = process.ppid()
    ordered: Processes = []
    while parents:
        pids = {process.pid for process in parents}
        roots = [process for process, parent in parents.items() if parent not in pids]
        # Windows still names a dead parent's pid. If a descendant now has that pid, there is a cycle and no root.
        for process in roots or list(parents):
            ordered.append(process)
            del parents[process]
    return ordered


def _parent_and_mark(pid: int, mark: str) -> tuple[int | None, bool]:
    parent = None
    if sys.platform == "linux":  # This is several times faster than psutil, and Esc waits for the whole scan.
        with suppress(OSError, IndexError):
            parent = int(stat_fields(f"/proc/{pid}")[1])
            return parent, f"{MARK}={mark}".encode() in Path(f"/proc/{pid}/environ").read_bytes()
    else:
        import psutil

        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parent = process.ppid()
            return parent, process.environ().get(MARK) == mark
    return parent, False


def stat_fields(folder: str) -> list[bytes]:
    """State, parent, group, session, terminal and the terminal's foreground group, from a folder under /proc."""
    return Path(folder, "stat").read_bytes().rpartition(b")")[2].split(maxsplit=6)[:6]


def all_pids() -> list[int]:
    if sys.platform == "linux":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import psutil

    return list(psutil.pids())
