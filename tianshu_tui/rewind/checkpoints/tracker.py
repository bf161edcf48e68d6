"""Logs what each change of the agent's did to the disk."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from tianshu_tui.base.atomic_write import STAGED
from tianshu_tui.base.text import one_line
from tianshu_tui.base.threads import to_the_end
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Checkpoint, Entry, FilesChanged, Irreversible
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.blame import Culprit, Span, with_doubts
from tianshu_tui.rewind.checkpoints.history import (
    ChangedFile,
    changed_files,
    last_checkpoint,
    last_turn,
    records_after,
    written_versions,
)
from tianshu_tui.rewind.checkpoints.outskirts import Outskirts
from tianshu_tui.rewind.checkpoints.snapshots import OutOfReach, Snapshots
from tianshu_tui.rewind.checkpoints.space import copies_of, count_growth, keep_within
from tianshu_tui.rewind.checkpoints.survey import Survey
from tianshu_tui.rewind.checkpoints.versions import from_log, to_log
from tianshu_tui.rewind.checkpoints.watchlist import Watchlist
from tianshu_tui.session.log import ROOT, SessionLog

T = TypeVar("T")

_TURNS_PER_STORE = 16  # One turn may fill this part of the store.
_BEYOND_FILES = re.compile(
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
        self.copies = copies_of(paths, log.id)
        self._paths = paths
        self.log = log
        self._record = record
        self._jobs = jobs
        self._limit = limit
        self._added_folders = added_folders
        self._spans: list[Span] = []  # This turn's commands.
        self._snapshots = Snapshots(paths)
        self._snapshots.room = limit // _TURNS_PER_STORE
        self._survey = Survey(paths.project, self._snapshots, self.copies)
        self._watchlist = Watchlist(self.copies, written_versions(log))
        self._surveying, self._watching = asyncio.Lock(), asyncio.Lock()
        self._logged = last_checkpoint(log)
        self._was_killed = self._logged != Checkpoint()
        self._gap: Irreversible | None = None  # Why commands go unobserved.
        self._job_ran = self._is_prepared = False
        self._background: set[asyncio.Task[None]] = set()
        self._next_look: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def turn(self, *, may_change: bool) -> AsyncIterator[None]:
        """The first snapshot is taken while the model thinks."""
        await self._recover()
        if self._gap and self._gap.is_fault:
            self._gap = None
        self._is_prepared, self._spans = False, []
        if may_change:
            self._start_preparing()
        try:
            yield
        finally:
            if self._survey.spans:
                await to_the_end(self.catch_up())
            count_growth(self._paths, self.copies, self._snapshots.store)

    def around(self, effects: Effects) -> AbstractAsyncContextManager[None]:
        """For an action that may change something."""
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
            if any(path not in self._watchlist.versions and self._survey.may_have_missed(path) for path in paths):
                await self._look_thoroughly()
            async with self._watching:
                await asyncio.to_thread(self._watchlist.look, paths, durably=by == "rewind")
                self._note(files={to_log(path): self._watchlist.versions[path] for path in paths})

        async def after() -> None:
            async with self._watching:
                changes = await asyncio.to_thread(self._watchlist.look, paths)
                self._note(*([FilesChanged(by, tuple(changes), reverses)] if changes else []), files={})

        try:
            await to_the_end(before())
            yield
        finally:
            await to_the_end(after())

    async def catch_up(self) -> None:
        """Afterwards, the log has all that the agent has changed so far."""
        await self._recover()
        self._cancel_next_look()
        if self._survey.spans or self._job_ran:
            await asyncio.shield(self._look_thoroughly())

    async def changed_files(self, *, last_turn_only: bool) -> list[ChangedFile]:
        await self.catch_up()
        records = records_after(self.log, (last_turn_only and last_turn(self.log)) or ROOT)
        return await asyncio.to_thread(changed_files, records, self.copies)

    def close(self) -> None:
        self._cancel_next_look()
        self._snapshots.store.stop()

    @asynccontextmanager
    async def _command(self, command: Command) -> AsyncIterator[None]:
        self._cancel_next_look()
        self._start_preparing()  # The turn may have begun in plan mode.
        note_outskirts = partial(Outskirts, command, self._paths.project, self._added_folders())
        outskirts = await asyncio.shield(self._look_after(note_outskirts))
        if self._is_behind_on(outskirts):
            await asyncio.shield(self._look_thoroughly())
        self._survey.spans.append(span := Span(command, time.time()))
        self._spans.append(span)
        lasting = dict.fromkeys(one_line(match[0]) for match in _BEYOND_FILES.finditer(command.text))
        notes = [Irreversible(f"`{each}` ran. Only its changes to files go back.") for each in lasting]
        self._note(*notes, *filter(None, [self._gap]))
        try:
            yield
        finally:
            span.end = time.time()
            await to_the_end(self._after_command(outskirts, is_named=bool(lasting)))

    async def _after_command(self, outskirts: Outskirts, *, is_named: bool) -> None:
        self._job_ran = self._jobs() > 0
        if not is_named and (move := outskirts.head_move().strip()):
            self._note(Irreversible(f"Git's HEAD moved while a command ran ({move}), and stays there."))
        if names := await self._look_after(partial(self._out_of_sight, outskirts), "command"):
            self._note(Irreversible("Not restored, as it is ignored or outside the project", names=tuple(names)))
        if self._survey.unlogged:
            loop, delay = asyncio.get_running_loop(), 0 if self._is_behind_on(outskirts) else self._survey.due_in
            self._next_look = loop.call_later(delay, lambda: self._in_background(self.catch_up()))

    def _is_behind_on(self, outskirts: Outskirts) -> bool:
        """Only a snapshot between them keeps the user's and a command's changes to one file apart."""
        return not self._gap and any(
            map(self._survey.is_behind_on, outskirts.named.keys() - self._watchlist.versions.keys())
        )

    def _out_of_sight(self, outskirts: Outskirts) -> list[str]:
        if self._gap:
            return []
        own = (f"{self._paths.home}/", f"{self._paths.sessions.parent}/")
        paths = [path for path in outskirts.changed() if path not in self._watchlist.versions]
        paths = [path for path in paths if path.startswith(f"{self._paths.project}/") or not path.startswith(own)]
        return [to_log(name) for name in self._survey.out_of_sight(paths)]

    def _bystander(self) -> Culprit:
        """Who, besides the user, may have changed files since the last look."""
        if any(span.end > time.time() for span in self._survey.spans):
            return "command"
        job_ran, self._job_ran = self._job_ran, self._jobs() > 0
        return "unsure" if job_ran else None

    def _start_preparing(self) -> None:
        if not self._is_prepared:
            self._is_prepared = True
            self._in_background(self._prepare())

    async def _prepare(self) -> None:
        room, store = self._limit // _TURNS_PER_STORE, self._snapshots.store
        async with self._surveying:
            if not self._survey.spans:
                # It leaves room for this turn's snapshots, and for the session's copies of what they find.
                await asyncio.to_thread(keep_within, self._limit - 3 * room, self._paths, lambda: store.stopped)
                if not store.folder.exists():
                    self._survey.start_over()
            self._snapshots.room = room
            await self._look_now(self._bystander())

    async def _look_thoroughly(self) -> None:
        async with self._surveying:
            await self._look_now(self._bystander())

    async def _look_now(self, culprit: Culprit) -> None:
        await self._surveyed(partial(self._survey.look, culprit=culprit, thorough=True))
        await self._look_at_watchlist(culprit)

    async def _look_after(self, errand: Callable[[], T], culprit: Culprit = None) -> T:
        """Around a command. The errand reads the disk too, and shares the look's trip to a thread."""
        brought: list[T] = []

        def look(watched: set[str]) -> list[FilesChanged]:
            brought.append(errand())
            return self._survey.look(watched, culprit, thorough=False)

        async with self._surveying:
            culprit = culprit or self._bystander()
            # After a command, a large project is listed later, while the model thinks.
            if culprit != "command" or self._survey.is_small:
                await self._surveyed(look)
            await self._look_at_watchlist(culprit)
        return brought[0] if brought else await asyncio.to_thread(errand)

    async def _surveyed(self, look: Callable[[set[str]], list[FilesChanged]]) -> None:
        found: Sequence[Entry] = []
        try:
            if not self._gap:
                found = await self._weighed(await asyncio.to_thread(look, set(self._watchlist.versions)))
        except (OutOfReach, OSError) as error:
            fault = isinstance(error, OSError)
            cause = f"no checkpoint could be taken ({error})" if fault else error
            self._gap = Irreversible(f"What commands changed is unknown, because {cause}.", fault)
            found = [self._gap] if self._survey.spans or self._was_killed else []
        if self._gap:
            self._survey.start_over()
        self._note(*found)

    async def _look_at_watchlist(self, culprit: Culprit) -> None:
        async with self._watching:
            # Those that are being written are looked at afterwards.
            paths = [path for path in self._watchlist.versions if to_log(path) not in self._logged.files]
            if paths and (changes := await asyncio.to_thread(self._watchlist.look, paths)) and culprit:
                self._note(*await self._weighed([FilesChanged(culprit, tuple(changes))]))

    async def _weighed(self, found: list[FilesChanged]) -> list[FilesChanged]:
        return [part for entry in found for part in await asyncio.to_thread(with_doubts, entry, list(self._spans))]

    async def _recover(self) -> None:
        """Finds out what became of a change that an earlier process did not live to log."""

        async def recover(open_: Checkpoint) -> None:
            paths = list(self._watchlist.versions if open_.tree else map(from_log, open_.files))
            self._watchlist.versions |= {from_log(path): version for path, version in open_.files.items()}
            await asyncio.to_thread(_remove_staged, [Path(from_log(path)) for path in open_.files], self._paths.project)
            if changes := await asyncio.to_thread(self._watchlist.look, paths):
                self._record(FilesChanged("unsure", tuple(changes)))
            if open_.tree:
                await self._surveyed(partial(self._survey.since, open_.tree))
            self._note(files={})
            self._was_killed = False

        async with self._surveying if self._was_killed else nullcontext():
            if self._was_killed:
                await to_the_end(recover(self._logged))

    def _note(self, *entries: Entry, files: dict[str, str] | None = None) -> None:
        """Along with the entries, logs what a process that takes over from here would have to look into."""
        if self._snapshots.store.stopped:
            return  # The log is no longer ours.
        now = Checkpoint(
            self._survey.tree if self._survey.unlogged else "", self._logged.files if files is None else files
        )
        if now != self._logged:
            entries, self._logged = (*entries, now), now
        self._record(*entries)

    def _in_background(self, work: Coroutine[object, None, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    def _cancel_next_look(self) -> None:
        if self._next_look:
            self._next_look.cancel()


def _remove_staged(written: list[Path], project: Path) -> None:
    """A file is staged beside its place or, if its folder was yet to be made, further up."""
    folders = {up for path in written for up in path.parents if up == path.parent or up.is_relative_to(project)}
    for folder in folders:
        with suppress(OSError):
            for staged in folder.glob(STAGED):
                staged.unlink()
