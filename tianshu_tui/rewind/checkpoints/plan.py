"""Plans what a rewind would do to each file, without writing anything."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import FileChange, FilesChanged, Irreversible
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.history import changes_by_path
from tianshu_tui.rewind.checkpoints.merging import MergeConflict, revert_change
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    MAX_FILE_BYTES,
    UNKNOWN,
    FileContent,
    blob_ids,
    is_kept,
    read_content,
)
from tianshu_tui.session.log import Record
from tianshu_tui.workspace.files.changes import unified_diff
from tianshu_tui.workspace.git.formats import EXECUTABLE

PathLabeler = Callable[[Path], str]
Doubt = Literal["", "overlap", "unsure"]
_DOUBTS = {
    "overlap": "was edited since, in the same place as the agent's change",
    "unsure": "was changed either by a command or by you",
}


class CheckpointMissing(TianshuError):
    pass


class FileRestore(Value):
    path: Path
    label: str
    now: FileContent | None
    wanted: FileContent | None  # What to write by default. It keeps the changes that are in doubt.
    doubt: Doubt = ""
    forced_content: FileContent | None = None  # What to write if the user agrees to lose those changes.

    @property
    def warning(self) -> str:
        return f"{self.label} {_DOUBTS[self.doubt]}"

    def forced(self) -> "FileRestore":
        """Returns the step that also reverts the changes that are in doubt."""
        return FileRestore(self.path, self.label, self.now, self.forced_content)

    def diff(self) -> str:
        text = unified_diff(self.label, *(content.data if content else None for content in (self.now, self.wanted)))
        if self.now and self.wanted and self.now.mode != self.wanted.mode:
            return f"{text}It becomes {'executable' if self.wanted.mode == EXECUTABLE else 'not executable'}.\n"
        return text


class RewindPlan(Struct):
    reverses: tuple[int, ...] = ()
    steps: list[FileRestore] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # Sentences that say what cannot be restored.

    @property
    def changes(self) -> list[FileRestore]:
        return [step for step in self.steps if step.wanted != step.now]


def plan_reversal(records: list[Record], copies: CheckpointStore, label: PathLabeler) -> RewindPlan:
    """Raises `CheckpointMissing` rather than plan a partial rewind."""
    notes = [record.entry for record in records if isinstance(record.entry, Irreversible)]
    if fault := next((note for note in notes if note.is_fault), None):
        raise CheckpointMissing(fault.text)
    plan = RewindPlan(tuple(record.id for record in records if isinstance(record.entry, FilesChanged)))
    by_path = sorted(changes_by_path(records).items())
    histories = {path: runs for path, changes in by_path if (runs := _to_runs(changes))}
    blobs = copies.read_blobs(blob_ids(*(version for runs in histories.values() for version in _versions(runs))))
    unseen, too_large = [], []
    for path, runs in histories.items():
        now, name, versions = read_content(path), label(Path(path)), _versions(runs)
        if (now.version if now else ABSENT) == versions[0]:
            continue
        if UNKNOWN in versions:
            unseen.append(name)
        elif not all(map(is_kept, [*versions, now.mode if now else ABSENT])):
            too_large.append(name)
        elif not blob_ids(*versions) <= blobs.keys():
            raise CheckpointMissing(f"The checkpoint of {name} is missing from {copies.folder}.")
        else:
            plan.steps.append(_plan_file(FileRestore(Path(path), name, now, now), runs, blobs))
    plan.limits = _describe_irreversible(notes)
    if unseen:
        cause = "git ignored it or it came from outside the project"
        plan.limits.append(f"Not restored, as {cause}: {join_limited(unseen)}.")
    if too_large:
        cause = f"over {MAX_FILE_BYTES >> 20} MB, unreadable or past the store's room"
        plan.limits.append(f"Not restored, as it is {cause}: {join_limited(too_large)}.")
    return plan


def _describe_irreversible(notes: list[Irreversible]) -> list[str]:
    names: dict[str, set[str]] = {}
    for note in notes:
        names.setdefault(note.text, set()).update(note.names)
    return [f"{text}: {join_limited(sorted(each))}." if each else text for text, each in names.items()]


class _ChangeRun(Value):
    """Consecutive changes to one file, with no change by the user between them."""

    before: str
    after: str
    sure: bool


def _to_runs(changes: Sequence[tuple[str, FileChange]]) -> list[_ChangeRun]:
    runs: list[_ChangeRun] = []
    for by, change in changes:
        run = _ChangeRun(change.before, change.after, by != "unsure")
        if not runs or runs[-1].after != run.before:
            runs.append(run)
        elif runs[-1].before == run.after:
            runs.pop()
        elif runs[-1].sure == run.sure:
            runs[-1] = replace(runs[-1], after=run.after)
        else:
            runs.append(run)
    return runs


def _versions(runs: list[_ChangeRun]) -> list[str]:
    return [version for run in runs for version in (run.before, run.after)]


def _plan_file(step: FileRestore, runs: list[_ChangeRun], blobs: Mapping[str, bytes]) -> FileRestore:
    def content(version: str) -> FileContent | None:
        mode, _, blob = version.partition(" ")
        return FileContent(mode, blobs[blob]) if version else None

    def without(taken: list[_ChangeRun]) -> FileContent | None:
        result = step.now
        for run in reversed(taken):
            result = revert_change(result, content(run.before), content(run.after))
        return result

    doubt: Doubt = "unsure"
    try:
        forced_content = without(runs)
    except MergeConflict:
        doubt, forced_content = "overlap", content(runs[0].before)
    try:
        wanted = without([run for run in runs if run.sure])
    except MergeConflict:
        wanted = step.now
    return replace(step, wanted=wanted, doubt="" if wanted == forced_content else doubt, forced_content=forced_content)
