"""Validates a team's plan, picks the tasks for each wave, and tells from the checks whether a wave broke anything."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

from tianshu_tui.protocol.entries import CheckRan, TeamTask
from tianshu_tui.protocol.errors import ToolError

_NAMED_FAILURES = 5


def check_plan(tasks: Sequence[TeamTask]) -> None:
    ids = Counter(task.id for task in tasks)
    for task in tasks:
        if ids[task.id] > 1:
            raise ToolError(f"{ids[task.id]} tasks have the id {task.id}. Give each its own.")
        if unknown := [name for name in task.after if name not in ids]:
            raise ToolError(f"{task.id} comes after {unknown[0]}, which is no task. The ids are: {', '.join(ids)}.")
    try:
        TopologicalSorter({task.id: task.after for task in tasks}).prepare()
    except CycleError as error:
        cycle = " after ".join(reversed(error.args[1]))
        raise ToolError(f"The plan has a cycle: {cycle}. Drop one of these dependencies, or join the tasks.") from None


def next_wave(waiting: Iterable[TeamTask], done: Collection[str]) -> list[TeamTask]:
    """Of two tasks that are ready and share a file, the earlier in the plan goes first."""
    wave: list[TeamTask] = []
    taken: set[PurePosixPath] = set()
    above: set[PurePosixPath] = set()
    for task in waiting:
        if not all(name in done for name in task.after):
            continue
        # On macOS and Windows, names that differ only in case are one file.
        paths = {PurePosixPath(name.casefold()) for name in task.files}
        parents = {parent for path in paths for parent in path.parents}
        if taken.isdisjoint(paths | parents) and above.isdisjoint(paths):
            wave.append(task)
            taken |= paths
            above |= parents
    return wave


def files_outside_task(task: TeamTask, changed: Iterable[str]) -> list[str]:
    return [path for path in changed if not any(map(PurePosixPath(path).is_relative_to, task.files))]


def is_worse(now: CheckRan, before: CheckRan | None) -> bool:
    was = before.outcome if before else None
    if now.outcome == "blocked":
        return was in ("passed", "failed")
    if now.outcome != "failed":
        return False
    if before is None or was != "failed":
        return True
    # A runner that named failures and now names none has crashed, or has too many.
    return not set(now.failures) <= set(before.failures) if now.failures else bool(before.failures)


def verdict(check: CheckRan | None) -> str:
    if check is None:
        return "Unverified: no check ran."
    names = f": {', '.join(check.failures[:_NAMED_FAILURES])}" if check.failures else ""
    return f"`{check.title}` {check.detail}{names}."
