"""Wraps each tool call that may change files, and logs what it changed."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from msgspec.structs import replace

from tianshu_tui.base.atomic_write import TEMP_FILE_GLOB
from tianshu_tui.base.text import join_limited, one_line
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.config.paths import Paths
from tianshu_tui.policy.boundary import below, is_within
from tianshu_tui.protocol.entries import Checkpoint, Entry, Irreversible
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.activity import Activities, Activity
from tianshu_tui.rewind.checkpoints.attribution import CommandPeriod, parents
from tianshu_tui.rewind.checkpoints.change_detector import ChangeDetector, ChangeEntry, is_covered
from tianshu_tui.rewind.checkpoints.history import (
    ChangedFile,
    changed_files,
    last_checkpoint,
    last_turn,
    records_after,
    written_paths,
)
from tianshu_tui.rewind.checkpoints.scanning import CannotSnapshot
from tianshu_tui.rewind.checkpoints.snapshots import Snapshots
from tianshu_tui.rewind.checkpoints.storage import activity_file, evict_to_limit, record_growth, session_store
from tianshu_tui.rewind.checkpoints.uncovered_changes import UncoveredChanges
from tianshu_tui.rewind.checkpoints.versions import escape_path, unescape_path
from tianshu_tui.rewind.checkpoints.written_files import WrittenFiles
from tianshu_tui.session.log import ROOT, SessionLog

T = TypeVar("T")

AWAITED_FILES = 2000  # In a larger project, a command's result does not wait for the scan after it.
_FRESH_SECONDS = 0.05
_SAVED = "saved"
_IRREVERSIBLE_COMMAND = re.compile(
    r"\b(?:git(?:\s+-[cC]\s*\S+|\s+--\S+)*\s+push|gh\s+\w+\s+(?:create|merge|close|delete)"
    r"|(?:npm|pnpm|yarn|cargo|uv)\s+publish)(?![\w-])"
)


class Checkpoints:
    def __init__(
        self,
        paths: Paths,
        log: SessionLog,
        record: Callable[..., None],
        jobs: Callable[[], int],
        limit: int,
        added_folders: Callable[[], Sequence[Path]],
    ) -> None:
        self.copies = session_store(paths, log.id)
        self._paths = paths
        self.log = log
        self._record = record
        self._jobs = jobs
        self._limit = limit
        self._added_folders = added_folders
        self._activities = Activities(activity_file(paths), log.id)
        self._snapshots = Snapshots(paths, log.id, limit)
        self._detector = ChangeDetector(self._snapshots, self.copies, self._activities)
        self._written = WrittenFiles(self.copies, written_paths(log), self._snapshots)
        self._lock = asyncio.Lock()
        self._last_checkpoint = last_checkpoint(log)
        self._was_killed = self._last_checkpoint != Checkpoint()
        self._failure: CannotSnapshot | OSError | None = None  # Set while no snapshot can be taken.
        self._job_ran = self._is_prepared = self._may_run_uncovered = False
        self._preparing: asyncio.Task[None] | None = None
        self._checked: tuple[Command, float] | None = None  # The command for which a snapshot was just taken.
        self._unprotected: set[str] = set()  # Files with no copy that the user has let the next command write.
        self._open_writes: dict[object, dict[str, str]] = {}  # The versions before each write that is under way.
        self._background: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def turn(self, *, may_change: bool) -> AsyncIterator[None]:
        """Wraps a turn. Its first snapshot is taken in the background while the model responds."""
        await self._recover()
        self._is_prepared = False
        if may_change:
            self._start_preparing()
        try:
            yield
        finally:
            if self._detector.periods:
                await defer_cancellation(self.catch_up())
            record_growth(self._paths, self.copies, self._snapshots.store)

    def around(self, effects: Effects) -> AbstractAsyncContextManager[object]:
        """Wraps an action that may change files."""
        if effects.runs:
            return self._command(effects.runs)
        if effects.mcp_server:
            return self._command(Command("", self._paths.launch))
        return self.writing([str(path) for path in effects.writes], "tool")

    async def risk(self, command: Command) -> str:
        """Takes the command's checkpoint. Says why the user must be asked first, if it could not be taken back."""
        await self._take_before_command()
        self._checked, self._unprotected = (command, time.monotonic()), set()
        if self._failure:
            question = f"It could not be taken back, nor could later commands, because {self._cause}."
            return "" if self._may_run_uncovered else question
        if not (paths := await asyncio.to_thread(self._uncovered_targets, command)):
            return ""
        names = join_limited([below(path, self._paths.project) or path for path in paths])
        return f"The checkpoint has no room for a copy of {names}, so a change to it may not be taken back."

    async def accept_risk(self, command: Command) -> None:
        """The user has allowed the command in spite of its `risk`."""
        self._may_run_uncovered |= bool(self._failure)
        self._unprotected = set(await asyncio.to_thread(self._uncovered_targets, command))

    def read_only_paths(self) -> list[str]:
        """Lists what the sandbox must not let a command write, as it could not be brought back."""
        return [path for path in self._snapshots.uncovered() if path not in self._unprotected]

    @asynccontextmanager
    async def writing(
        self,
        paths: Sequence[str],
        by: Literal["tool", "rewind"],
        reverses: tuple[int, ...] = (),
        folders: Collection[str] = (),
    ) -> AsyncIterator[dict[str, str]]:
        """Yields the version that each file has before the write. `folders` may change besides those of the files."""
        versions: dict[str, str] = {}
        self._open_writes[key := object()] = versions
        activity: Activity | None = None
        marks: dict[str, str] = {}
        old_folders: dict[str, str] = {}

        async def before() -> None:
            nonlocal activity
            if self._may_have_changes:
                async with self._lock:  # A snapshot under way may have seen a change that it has not logged yet.
                    if self._may_have_changes and any(map(self._written.changed_since_snapshot, paths)):
                        await self._snapshot_locked()
            activity = self._activities.begin(paths)
            marks.update(await asyncio.to_thread(self._written.marks, paths))
            old_folders.update(await asyncio.to_thread(self._written.folders, paths, folders))
            versions.update(await asyncio.to_thread(self._written.save, paths, durably=by == "rewind"))
            self._log_entries()

        async def after() -> None:
            if by == "tool":
                self._written.paths.update(paths)
            found = await asyncio.to_thread(self._written.changes, versions, old_folders, by, reverses)
            del self._open_writes[key]
            # The undo tool's write lies inside the one that its call opened, which must not log it again.
            for change in (change for entry in found for change in entry.changes):
                for outer in self._open_writes.values():
                    outer.update({path: change.after for path in [unescape_path(change.path)] if path in outer})
            self._log_entries(*found)
            if activity:
                now = await asyncio.to_thread(self._written.marks, list(marks))
                made = {escape_path(path): (marks[path], now[path]) for path in marks}
                self._activities.publish(replace(activity, end=time.time(), made=made))

        try:
            await defer_cancellation(before())
            yield versions
        finally:
            await defer_cancellation(after())

    async def catch_up(self) -> None:
        """Logs every change of the agent's that is still pending."""
        await self._recover()
        if self._background - {self._preparing}:
            await asyncio.wait(self._background)
        if self._may_have_changes:
            await asyncio.shield(self._snapshot())

    async def changed_files(self, *, last_turn_only: bool) -> list[ChangedFile]:
        await self.catch_up()
        records = records_after(self.log, (last_turn_only and last_turn(self.log)) or ROOT)
        return await asyncio.to_thread(changed_files, records, self.copies)

    def close(self) -> None:
        self._snapshots.store.stop()
        if not self._last_checkpoint.tree:
            self._snapshots.delete_saved()

    @property
    def _may_have_changes(self) -> bool:
        return bool(self._detector.periods) or self._job_ran

    @property
    def _cause(self) -> str:
        is_fault = isinstance(self._failure, OSError)
        return f"no checkpoint could be taken ({self._failure})" if is_fault else str(self._failure)

    @asynccontextmanager
    async def _command(self, command: Command) -> AsyncIterator[None]:
        checked, self._checked = self._checked, None
        was_checked = checked is not None and checked[0] == command
        if not (checked and was_checked and time.monotonic() - checked[1] < _FRESH_SECONDS):
            await self._take_before_command()
        period = CommandPeriod(command)
        uncovered, activity = await defer_cancellation(self._begin(period, was_checked))
        irreversible = dict.fromkeys(one_line(match[0]) for match in _IRREVERSIBLE_COMMAND.finditer(command.text))
        notes = [Irreversible(f"`{each}` ran, and what it sent stays sent.") for each in irreversible]
        self._log_entries(*notes, *self._failure_notes())
        try:
            yield
        finally:
            period.end, self._unprotected = time.time(), set()
            self._activities.publish(activity := replace(activity, end=period.end))
            after = self._in_background(self._after_command(uncovered, activity))
            if len(self._snapshots.versions) <= AWAITED_FILES:
                await defer_cancellation(asyncio.wait([after]))

    async def _take_before_command(self) -> None:
        """A command that has to wait for the turn's first snapshot needs no second one."""
        self._start_preparing()  # The turn may have begun in plan mode.
        if self._preparing and not self._preparing.done():
            await asyncio.shield(self._preparing)
            if len(self._snapshots.versions) > AWAITED_FILES:
                return
        await asyncio.shield(self._snapshot())

    async def _begin(self, period: CommandPeriod, was_checked: bool) -> tuple[UncoveredChanges, Activity]:
        def prepare() -> tuple[UncoveredChanges, bool]:
            scan, named = self._snapshots.scan, period.named
            if not self._failure:
                # A file that it moves away would be left with only a link, which a later write still reaches.
                self._snapshots.copier.finish(lambda path: path in named or period.names_folder_of(path))
                self._snapshots.copier.protect()
                self._snapshots.save()
            own = (self._paths.home, self._paths.all_sessions)
            # Tools make their caches again unasked, so nobody misses them.
            inside = [path for path in scan.left_out if not path.endswith(("cache", "__pycache__"))]
            paths = [path for path in (*named, *inside, *self._snapshots.crowded) if not is_covered(path, scan)]
            paths = [path for path in paths if not self._failure and not is_within(path, own)]
            return UncoveredChanges(paths), bool(period.git_subcommands)

        async with self._lock:
            try:
                uncovered, uses_git = await self._in_thread(prepare)
            except OSError as error:
                self._failure, uncovered, uses_git = error, UncoveredChanges(()), False
            if self._failure and was_checked and not self._may_run_uncovered:
                raise ToolError(f"Not run, because {self._cause}. Run it again, and the user will be asked.")
            period.start = time.time()
            self._detector.periods.append(period)
        return uncovered, self._activities.begin(period.named, is_command=True, uses_git=uses_git)

    async def _after_command(self, uncovered: UncoveredChanges, activity: Activity) -> None:
        async with self._lock:
            await self._snapshot_locked()
            if self._detector.made:
                self._activities.publish(replace(activity, made=self._detector.made))
        if paths := await asyncio.to_thread(uncovered.changed, self._snapshots.scan.left_out):
            names = tuple(escape_path(path.replace(f"{self._paths.project}{os.sep}", "")) for path in paths)
            self._log_entries(Irreversible("Not restored, as checkpoints do not cover it", names=names))

    def _uncovered_targets(self, command: Command) -> list[str]:
        """Lists the files and folders with no copy that the command is seen to aim at."""
        if not (paths := self._snapshots.uncovered()):
            return []
        targets = CommandPeriod(command).predicted or ()
        return [path for path in paths if any(t in (path, *parents(path)) or is_within(t, [path]) for t in targets)]

    def _start_preparing(self) -> None:
        if not self._is_prepared:
            self._is_prepared = True
            self._preparing = self._in_background(self._prepare())

    async def _prepare(self) -> None:
        async with self._lock:
            if not self._detector.periods:
                await self._in_thread(
                    partial(evict_to_limit, self._limit, self._paths, lambda: self._snapshots.store.stopped)
                )
            await self._snapshot_locked()

    async def _snapshot(self) -> None:
        async with self._lock:
            await self._snapshot_locked()

    async def _snapshot_locked(self) -> None:
        job_ran, self._job_ran = self._job_ran, self._jobs() > 0
        if not self._detector.periods and not self._snapshots.is_intact:
            self._snapshots.reset()
        await self._run_detector(partial(self._detector.detect, job_ran=job_ran))

    async def _run_detector(self, detect: Callable[[Sequence[Path], set[str]], list[ChangeEntry]]) -> None:
        found: Sequence[Entry] = []
        try:
            if not isinstance(self._failure, CannotSnapshot):
                had_commands = bool(self._detector.periods)
                found = await self._in_thread(partial(detect, self._added_folders(), set(self._written.paths)))
                self._failure = None
        except (CannotSnapshot, OSError) as error:
            self._failure = error
            found = self._failure_notes() if had_commands or self._was_killed else []
        if self._failure:
            self._snapshots.reset()
            self._detector.periods.clear()
        # A command stays pending until its changes are logged, so that the turn's end and later writes wait for that.
        self._detector.periods = [each for each in self._detector.periods if each.end > self._snapshots.scan.began]
        self._log_entries(*found)

    def _failure_notes(self) -> list[Irreversible]:
        text = f"What commands changed is unknown, because {self._cause}."
        return [Irreversible(text, isinstance(self._failure, OSError))] if self._failure else []

    async def _recover(self) -> None:
        """Logs the changes that an earlier process made but was killed before logging."""

        async def recover(pending: Checkpoint) -> None:
            versions = {unescape_path(path): version for path, version in pending.files.items()}
            await asyncio.to_thread(_remove_staged, [*map(Path, versions)], self._paths.project)
            self._record(*await asyncio.to_thread(self._written.changes, versions, {}, "unsure", ()))
            if pending.tree:
                await self._run_detector(self._detector.changes_since_saved)
            self._log_entries()
            self._was_killed, self._failure = False, None

        if self._was_killed:
            async with self._lock:
                if self._was_killed:
                    await defer_cancellation(recover(self._last_checkpoint))

    def _log_entries(self, *entries: Entry) -> None:
        """Logs the entries, and a `Checkpoint` that tells a later process what to check if this one is killed."""
        if self._snapshots.store.stopped:
            return  # The session is closed, so another process may own the log.
        tree = _SAVED if self._detector.periods and not self._failure else ""
        files = {escape_path(path): each[path] for each in self._open_writes.values() for path in each}
        now = Checkpoint(tree, files)
        if now != self._last_checkpoint:
            entries, self._last_checkpoint = (*entries, now), now
        self._record(*entries)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        with self._snapshots.copier.paused():
            return await asyncio.to_thread(work)

    def _in_background(self, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task


def _remove_staged(written: list[Path], project: Path) -> None:
    """A temp file lies beside its target or, if that folder did not exist yet, further up."""
    folders = {up for path in written for up in path.parents if up == path.parent or up.is_relative_to(project)}
    for folder in folders:
        with suppress(OSError):
            for staged in folder.glob(TEMP_FILE_GLOB):
                staged.unlink()
