"""Works out what taking changes back would do to each file. Nothing here writes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.base.text import listed
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import FileChange, FilesChanged, Irreversible
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.history import changes_by_path
from tianshu_tui.rewind.checkpoints.merging import Overlap, without_change
from tianshu_tui.rewind.checkpoints.repository import Repository
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    LARGEST_FILE,
    UNKNOWN,
    Content,
    blobs_of,
    content_of,
    is_kept,
)
from tianshu_tui.session.log import Record
from tianshu_tui.workspace.files.changes import unified_diff
from tianshu_tui.workspace.git.formats import EXECUTABLE

Label = Callable[[Path], str]
Doubt = Literal["", "overlap", "unsure"]
_DOUBTS = {
    "overlap": "was edited since, in the same place as the agent's change",
    "unsure": "was changed either by a command or by you",
}


class CheckpointMissing(TianshuError):
    pass


class Step(Value):
    path: Path
    label: str
    now: Content | None
    wanted: Content | None  # Keeps whatever is in doubt.
    doubt: Doubt = ""
    insisted: Content | None = None  # If the user gives up what is in doubt.

    @property
    def trouble(self) -> str:
        return f"{self.label} {_DOUBTS[self.doubt]}"

    def insisting(self) -> "Step":
        return Step(self.path, self.label, self.now, self.insisted)

    def diff(self) -> str:
        text = unified_diff(self.label, *(content.data if content else None for content in (self.now, self.wanted)))
        if self.now and self.wanted and self.now.mode != self.wanted.mode:
            return f"{text}It becomes {'executable' if self.wanted.mode == EXECUTABLE else 'not executable'}.\n"
        return text


class Plan(Struct):
    reverses: tuple[int, ...] = ()
    steps: list[Step] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # What cannot be restored, in sentences.

    @property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if step.wanted != step.now]


def plan_reversal(records: list[Record], copies: Repository, label: Label) -> Plan:
    """Raises `CheckpointMissing` rather than go back by halves."""
    notes = [record.entry for record in records if isinstance(record.entry, Irreversible)]
    if fault := next((note for note in notes if note.is_fault), None):
        raise CheckpointMissing(fault.text)
    plan = Plan(tuple(record.id for record in records if isinstance(record.entry, FilesChanged)))
    histories = {path: runs for path, changes in sorted(changes_by_path(records).items()) if (runs := _runs(changes))}
    blobs = copies.read(blobs_of(*(version for runs in histories.values() for version in _versions(runs))))
    unseen, too_large = [], []
    for path, runs in histories.items():
        now, name, versions = content_of(path), label(Path(path)), _versions(runs)
        if (now.version if now else ABSENT) == versions[0]:
            continue
        if UNKNOWN in versions:
            unseen.append(name)
        elif not all(map(is_kept, [*versions, now.mode if now else ABSENT])):
            too_large.append(name)
        elif not blobs_of(*versions) <= blobs.keys():
            raise CheckpointMissing(f"The checkpoint of {name} is missing from {copies.folder}.")
        else:
            plan.steps.append(_step(Step(Path(path), name, now, now), runs, blobs))
    plan.limits = _sentences(notes)
    if unseen:
        plan.limits.append(f"Not restored, as git ignored it or it came from outside the project: {listed(unseen)}.")
    if too_large:
        cause = f"over {LARGEST_FILE >> 20} MB, unreadable or past the store's room"
        plan.limits.append(f"Not restored, as it is {cause}: {listed(too_large)}.")
    return plan


def _sentences(notes: list[Irreversible]) -> list[str]:
    names: dict[str, set[str]] = {}
    for note in notes:
        names.setdefault(note.text, set()).update(note.names)
    return [f"{text}: {listed(sorted(each))}." if each else text for text, each in names.items()]


class _Run(Value):
    """Changes to one file, with none of the user's between them."""

    before: str
    after: str
    sure: bool


def _runs(changes: Sequence[tuple[str, FileChange]]) -> list[_Run]:
    runs: list[_Run] = []
    for by, change in changes:
        run = _Run(change.before, change.after, by != "unsure")
        if not runs or runs[-1].after != run.before:
            runs.append(run)
        elif runs[-1].before == run.after:
            runs.pop()
        elif runs[-1].sure == run.sure:
            runs[-1] = replace(runs[-1], after=run.after)
        else:
            runs.append(run)
    return runs


def _versions(runs: list[_Run]) -> list[str]:
    return [version for run in runs for version in (run.before, run.after)]


def _step(step: Step, runs: list[_Run], blobs: Mapping[str, bytes]) -> Step:
    def content(version: str) -> Content | None:
        mode, _, blob = version.partition(" ")
        return Content(mode, blobs[blob]) if version else None

    def without(taken: list[_Run]) -> Content | None:
        result = step.now
        for run in reversed(taken):
            result = without_change(result, content(run.before), content(run.after))
        return result

    doubt: Doubt = "unsure"
    try:
        insisted = without(runs)
    except Overlap:
        doubt, insisted = "overlap", content(runs[0].before)
    try:
        wanted = without([run for run in runs if run.sure])
    except Overlap:
        wanted = step.now
    return replace(step, wanted=wanted, doubt="" if wanted == insisted else doubt, insisted=insisted)
