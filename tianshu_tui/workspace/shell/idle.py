"""Notices when a foreground command has done its work and only waits, as a watch mode or a server does."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.process import Process

if TYPE_CHECKING:
    import psutil

Idleness = Literal["watches", "waits"]  # Only the first is certain enough to end a command for.

SAYS_SO_SECONDS = 1.0
SEEMS_SO_SECONDS = 10.0
_SAMPLE_SECONDS = 0.5
_BUSY_SHARE = 0.1  # Of one core. A watcher that polls uses less.
_LINES_READ = 4
_WATCHES = re.compile(
    r"(?im)\b(waiting|watching) for (\w+ ){0,2}changes\W*$|\bwatch (usage|mode)\b.*\bpress\b|press q to quit watch"
)
_SERVES = re.compile(r"(?i)\b(ctrl|control)\W*c\)? to (quit|exit|stop)\b|\bwith control-c\b|\bpress h .*to show help\b")
_ASKS = re.compile(r"(?i)(^|\s)\?|\?(\s|$)|\by/n\b")
_LISTEN_STATE = "0A"


class IdleWatch:
    def __init__(self, process: Process, last_lines: Callable[[], list[str]], now: float) -> None:
        self._process, self._last_lines = process, last_lines
        self._active_at = self._sampled_at = now
        self._cpu: dict[int, float] | None = None

    def check(self, now: float, *, active: bool) -> Idleness | None:
        """`active` says that the command has just printed, or that the user is typing into it."""
        if active:
            self._active_at, self._sampled_at, self._cpu = now, now, None
        if now - self._sampled_at < _SAMPLE_SECONDS:
            return None
        members = self._process.members()
        before, self._cpu = self._cpu, _cpu_seconds(members)
        elapsed, self._sampled_at = now - self._sampled_at, now
        if before is None:
            return None
        if before.keys() != self._cpu.keys() or sum(self._cpu.values()) - sum(before.values()) > _BUSY_SHARE * elapsed:
            self._active_at = now
        if now - self._active_at < SAYS_SO_SECONDS:
            return None
        lines = [line for line in self._last_lines() if line.strip()][-_LINES_READ:]
        wait = self._process.waiting()
        is_asking = _ASKS.search("".join(lines[-1:])) or (wait and wait.line_mode and (wait.blocked or not wait.echo))
        if is_asking or any(map(_is_sleep, members)):
            return None
        if _WATCHES.search(text := "\n".join(lines)):
            return "watches"
        if wait and not wait.line_mode and not _SERVES.search(text):  # It reads single keys, as a menu does.
            return None
        is_due = _SERVES.search(text) or now - self._active_at >= SEEMS_SO_SECONDS
        return "waits" if is_due and any(map(_serves_or_watches, members)) else None


def _cpu_seconds(members: tree.Processes) -> dict[int, float]:
    import psutil

    seconds = {}
    for member in members:
        with suppress(psutil.Error):
            seconds[member.pid] = sum(member.cpu_times()[:4])
    return seconds


def _is_sleep(member: "psutil.Process") -> bool:
    """A script that sleeps, as in `server & sleep 5; curl`, has more to do."""
    import psutil

    with suppress(psutil.Error):
        return bool(member.name() == "sleep")
    return False


def _serves_or_watches(member: "psutil.Process") -> bool:
    import psutil

    with suppress(OSError, psutil.Error):
        if sys.platform != "linux":
            return any(each.status == psutil.CONN_LISTEN for each in member.net_connections())
        # psutil would look at our own network, not at the sandbox's.
        folder = Path(f"/proc/{member.pid}")
        rows = (row.split() for table in folder.glob("net/tcp*") for row in table.read_text().splitlines())
        wanted = {"anon_inode:inotify", *(f"socket:[{row[9]}]" for row in rows if row[3] == _LISTEN_STATE)}
        return not wanted.isdisjoint(map(os.readlink, (folder / "fd").iterdir()))
    return False
