"""Wraps each tool call that may change files, and logs what it changed."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from tianshu_tui.base.atomic_write import TEMP_FILE_GLOB
from tianshu_tui.base.text import one_line
from tianshu_tui.base.threads import defer_cancellation
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Checkpoint, Entry, FilesChanged, Irreversible
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.attribution import ChangeSource, CommandPeriod, split_off_unsure
from tianshu_tui.rewind.checkpoints.change_detector import ChangeDetector
from tianshu_tui.rewind.checkpoints.history import (
    ChangedFile,
    changed_files,
    last_checkpoint,
    last_turn,
    records_after,
    written_versions,
)
from tianshu_tui.rewind.checkpoints.snapshots import CannotSnapshot, Snapshots
from tianshu_tui.rewind.checkpoints.storage import evict_to_limit, record_growth, session_store
from tianshu_tui.rewind.checkpoints.uncovered_changes import UncoveredChanges
from tianshu_tui.rewind.checkpoints.versions import escape_path, unescape_path
from tianshu_tui.rewind.checkpoints.written_files import WrittenFiles
from tianshu_tui.session.log import ROOT, SessionLog

T = TypeVar("T")

_TURNS_PER_STORE = 16  # One turn may fill a sixteenth of the size limit.
_IRREVERSIBLE_COMMAND = re.compile(
    r"\b(?:git(?:\s+-[cC]\s*\S+|\s+--\S+)*\s+(?:commit|push|pull|merge|rebase|cherry-pick|revert|reset|switch|checkout"
    r"|stash(?!\s+(?:list|show))|am)|gh\s+\w+\s+(?:create|merge|close|delete)|(?:npm|pnpm|yarn|cargo|uv)\s+publish)(?![\w-])"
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
        self._periods: list[CommandPeriod] = []  # This turn's commands.
        self._snapshots = Snapshots(paths)
        self._snapshots.free_bytes = limit // _TURNS_PER_STORE
        self._detector = ChangeDetector(paths.project, self._snapshots, self.copies)
        self._written = WrittenFiles(self.copies, written_versions(log))
        self._detector_lock, self._written_lock = asyncio.Lock(), asyncio.Lock()
        self._last_checkpoint = last_checkpoint(log)
        self._was_killed = self._last_checkpoint != Checkpoint()
        self._snapshot_failure: Irreversible | None = None  # Set while no snapshot can be taken, and says why.
        self._job_ran = self._is_prepared = False
        self._background: set[asyncio.Task[None]] = set()
        self._snapshot_timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def turn(self, *, may_change: bool) -> AsyncIterator[None]:
        """Wraps a turn. Its first snapshot is taken in the background while the model responds."""
        await self._recover()
        if self._snapshot_failure and self._snapshot_failure.is_fault:
            self._snapshot_failure = None
        self._is_prepared, self._periods = False, []
        if may_change:
            self._start_preparing()
        try:
            yield
        finally:
            if self._detector.periods:
                await defer_cancellation(self.catch_up())
            record_growth(self._paths, self.copies, self._snapshots.store)

    def around(self, effects: Effects) -> AbstractAsyncContextManager[None]:
        """Wraps an action that may change files."""
        if effects.runs:
            return self._command(effects.runs)
        if effects.mcp_server:
            return self._command(Command("", self._paths.launch))
        return self.writing([str(path) for path in effects.writes], "tool")

    @asynccontextmanager
    async def writing(
        self, paths: Sequence[str], by: Literal["tool", "rewind"], reverses: tuple[int, ...] = ()
    ) -> AsyncIterator[None]:
        async def before() -> None:
            if any(path not in self._written.versions and self._detector.may_have_missed(path) for path in paths):
                await self._snapshot()
            async with self._written_lock:
                await asyncio.to_thread(self._written.refresh, paths, durably=by == "rewind")
                self._log_entries(files={escape_path(path): self._written.versions[path] for path in paths})

        async def after() -> None:
            async with self._written_lock:
                changes = await asyncio.to_thread(self._written.refresh, paths)
                self._log_entries(*([FilesChanged(by, tuple(changes), reverses)] if changes else []), files={})

        try:
            await defer_cancellation(before())
            yield
        finally:
            await defer_cancellation(after())

    async def catch_up(self) -> None:
        """Logs every change of the agent's that is still pending."""
        await self._recover()
        self._cancel_snapshot_timer()
        if self._detector.periods or self._job_ran:
            await asyncio.shield(self._snapshot())

    async def changed_files(self, *, last_turn_only: bool) -> list[ChangedFile]:
        await self.catch_up()
        records = records_after(self.log, (last_turn_only and last_turn(self.log)) or ROOT)
        return await asyncio.to_thread(changed_files, records, self.copies)

    def close(self) -> None:
        self._cancel_snapshot_timer()
        self._snapshots.store.stop()

    @asynccontextmanager
    async def _command(self, command: Command) -> AsyncIterator[None]:
        self._cancel_snapshot_timer()
        self._start_preparing()  # The turn may have begun in plan mode.
        record_state = partial(UncoveredChanges, command, self._paths.project, self._added_folders())
        uncovered = await asyncio.shield(self._detect_around_command(record_state))
        if self._needs_snapshot(uncovered):
            await asyncio.shield(self._snapshot())
        self._detector.periods.append(period := CommandPeriod(command, time.time()))
        self._periods.append(period)
        irreversible = dict.fromkeys(one_line(match[0]) for match in _IRREVERSIBLE_COMMAND.finditer(command.text))
        notes = [Irreversible(f"`{each}` ran. Only its changes to files go back.") for each in irreversible]
        self._log_entries(*notes, *filter(None, [self._snapshot_failure]))
        try:
            yield
        finally:
            period.end = time.time()
            await defer_cancellation(self._after_command(uncovered, already_noted=bool(irreversible)))

    async def _after_command(self, uncovered: UncoveredChanges, *, already_noted: bool) -> None:
        self._job_ran = self._jobs() > 0
        if not already_noted and (move := uncovered.head_move().strip()):
            self._log_entries(Irreversible(f"Git's HEAD moved while a command ran ({move}), and stays there."))
        if names := await self._detect_around_command(partial(self._uncovered_names, uncovered), "command"):
            self._log_entries(Irreversible("Not restored, as it is ignored or outside the project", names=tuple(names)))
        if self._detector.has_unlogged_changes:
            delay = 0 if self._needs_snapshot(uncovered) else self._detector.seconds_until_due
            loop = asyncio.get_running_loop()
            self._snapshot_timer = loop.call_later(delay, lambda: self._in_background(self.catch_up()))

    def _needs_snapshot(self, uncovered: UncoveredChanges) -> bool:
        """Whether a file that the command names has changed. A snapshot must then separate the two changes."""
        named = uncovered.named_paths.keys() - self._written.versions.keys()
        return not self._snapshot_failure and any(map(self._detector.changed_since_snapshot, named))

    def _uncovered_names(self, uncovered: UncoveredChanges) -> list[str]:
        if self._snapshot_failure:
            return []
        own = (f"{self._paths.home}/", f"{self._paths.sessions.parent}/")
        paths = [path for path in uncovered.changed() if path not in self._written.versions]
        paths = [path for path in paths if path.startswith(f"{self._paths.project}/") or not path.startswith(own)]
        return [escape_path(name) for name in self._detector.not_covered(paths)]

    def _active_source(self) -> ChangeSource:
        """Returns who, besides the user, may have changed files since the last check."""
        if any(period.end > time.time() for period in self._detector.periods):
            return "command"
        job_ran, self._job_ran = self._job_ran, self._jobs() > 0
        return "unsure" if job_ran else None

    def _start_preparing(self) -> None:
        if not self._is_prepared:
            self._is_prepared = True
            self._in_background(self._prepare())

    async def _prepare(self) -> None:
        budget, store = self._limit // _TURNS_PER_STORE, self._snapshots.store
        async with self._detector_lock:
            if not self._detector.periods:
                # Leave space for this turn's snapshots, and for the session's copies of the changed files.
                await asyncio.to_thread(evict_to_limit, self._limit - 3 * budget, self._paths, lambda: store.stopped)
                if not store.folder.exists():
                    self._detector.reset()
            self._snapshots.free_bytes = budget
            await self._snapshot_locked(self._active_source())

    async def _snapshot(self) -> None:
        async with self._detector_lock:
            await self._snapshot_locked(self._active_source())

    async def _snapshot_locked(self, source: ChangeSource) -> None:
        await self._run_detector(partial(self._detector.detect, source=source, force_snapshot=True))
        await self._check_written_files(source)

    async def _detect_around_command(self, read_disk: Callable[[], T], source: ChangeSource = None) -> T:
        """Detects changes before or after a command. It first calls `read_disk` in a thread, and returns its result."""
        async with self._detector_lock:
            source = source or self._active_source()
            result = await asyncio.to_thread(read_disk)
            # After a command, a large project is listed later, while the model responds.
            if source != "command" or self._detector.is_small:
                await self._run_detector(partial(self._detector.detect, source=source, force_snapshot=False))
            await self._check_written_files(source)
        return result

    async def _run_detector(self, detect: Callable[[set[str]], list[FilesChanged]]) -> None:
        found: Sequence[Entry] = []
        try:
            if not self._snapshot_failure:
                found = await self._split_off_unsure(await asyncio.to_thread(detect, set(self._written.versions)))
        except (CannotSnapshot, OSError) as error:
            fault = isinstance(error, OSError)
            cause = f"no checkpoint could be taken ({error})" if fault else error
            self._snapshot_failure = Irreversible(f"What commands changed is unknown, because {cause}.", fault)
            found = [self._snapshot_failure] if self._detector.periods or self._was_killed else []
        if self._snapshot_failure:
            self._detector.reset()
        self._log_entries(*found)

    async def _check_written_files(self, source: ChangeSource) -> None:
        async with self._written_lock:
            # Files that a tool is writing are checked when it has finished.
            paths = [path for path in self._written.versions if escape_path(path) not in self._last_checkpoint.files]
            if paths and (changes := await asyncio.to_thread(self._written.refresh, paths)) and source:
                self._log_entries(*await self._split_off_unsure([FilesChanged(source, tuple(changes))]))

    async def _split_off_unsure(self, found: list[FilesChanged]) -> list[FilesChanged]:
        periods = list(self._periods)
        return [part for entry in found for part in await asyncio.to_thread(split_off_unsure, entry, periods)]

    async def _recover(self) -> None:
        """Logs the changes that an earlier process made but was killed before logging."""

        async def recover(pending: Checkpoint) -> None:
            paths = list(self._written.versions if pending.tree else map(unescape_path, pending.files))
            self._written.versions |= {unescape_path(path): version for path, version in pending.files.items()}
            written = [Path(unescape_path(path)) for path in pending.files]
            await asyncio.to_thread(_remove_staged, written, self._paths.project)
            if changes := await asyncio.to_thread(self._written.refresh, paths):
                self._record(FilesChanged("unsure", tuple(changes)))
            if pending.tree:
                await self._run_detector(partial(self._detector.changes_since, pending.tree))
            self._log_entries(files={})
            self._was_killed = False

        async with self._detector_lock if self._was_killed else nullcontext():
            if self._was_killed:
                await defer_cancellation(recover(self._last_checkpoint))

    def _log_entries(self, *entries: Entry, files: dict[str, str] | None = None) -> None:
        """Logs the entries, and a `Checkpoint` that tells a later process what to check if this one is killed."""
        if self._snapshots.store.stopped:
            return  # The session is closed, so another process may own the log.
        tree = self._detector.tree if self._detector.has_unlogged_changes else ""
        now = Checkpoint(tree, self._last_checkpoint.files if files is None else files)
        if now != self._last_checkpoint:
            entries, self._last_checkpoint = (*entries, now), now
        self._record(*entries)

    def _in_background(self, work: Coroutine[object, None, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    def _cancel_snapshot_timer(self) -> None:
        if self._snapshot_timer:
            self._snapshot_timer.cancel()


def _remove_staged(written: list[Path], project: Path) -> None:
    """A temp file lies beside its target or, if that folder did not exist yet, further up."""
    folders = {up for path in written for up in path.parents if up == path.parent or up.is_relative_to(project)}
    for folder in folders:
        with suppress(OSError):
            for staged in folder.glob(TEMP_FILE_GLOB):
                staged.unlink()
