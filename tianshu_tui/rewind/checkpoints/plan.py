"""Plans what a rewind would do to each file, without writing anything."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.values import Value
from tianshu_tui.policy.secrets import is_secret
from tianshu_tui.protocol.entries import FilesChanged, Irreversible
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.rewind.checkpoints.databases import apply_database_rules, database_of
from tianshu_tui.rewind.checkpoints.folders import plan_folders
from tianshu_tui.rewind.checkpoints.git_files import read_current
from tianshu_tui.rewind.checkpoints.git_plan import apply_git_rules
from tianshu_tui.rewind.checkpoints.history import LoggedChange, changes_by_path, read_versions
from tianshu_tui.rewind.checkpoints.merging import MergeConflict, revert_change
from tianshu_tui.rewind.checkpoints.steps import GONE, OVERLAP, UNSURE, FileRestore
from tianshu_tui.rewind.checkpoints.store import CheckpointStore
from tianshu_tui.rewind.checkpoints.versions import (
    NOT_KEPT,
    UNKNOWN,
    FileContent,
    LargeContent,
    blob_ids,
    id_of,
    is_whole,
    lstat_or_none,
    stat_signature,
    whole_version,
    with_permissions,
)
from tianshu_tui.session.log import Record

PathLabeler = Callable[[Path], str]
MAX_NAMES = 1000  # In one sentence of a report.


class CheckpointMissing(TianshuError):
    pass


class RewindPlan(Struct):
    reverses: tuple[int, ...] = ()
    steps: list[FileRestore] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)  # Sentences that say what cannot be restored.
    folders: dict[str, str] = field(default_factory=dict)  # The version that each should get.

    @property
    def changes(self) -> list[FileRestore]:
        return [step for step in self.steps if step.wanted != step.now]

    def leave_out(self, labels: Collection[str], cause: str) -> None:
        self.steps = [step for step in self.steps if step.label not in labels]
        if labels:
            self.limits.append(f"Not restored, as {cause}: {join_limited(sorted(labels), MAX_NAMES)}.")


class _ChangeRun(Value):
    """Consecutive changes to one file, with no change by the user between them."""

    before: str
    after: str
    doubt: str


def plan_reversal(
    records: list[Record], copies: CheckpointStore, label: PathLabeler, only: Callable[[str], bool] = bool
) -> RewindPlan:
    """Raises `CheckpointMissing` rather than plan a partial rewind. `only` picks the paths."""
    notes = [record.entry for record in records if isinstance(record.entry, Irreversible)]
    if fault := next((note for note in notes if note.is_fault), None):
        raise CheckpointMissing(fault.text)
    reverses = tuple(record.id for record in records if isinstance(record.entry, FilesChanged))
    plan = RewindPlan(reverses, limits=_describe_irreversible(notes), folders=plan_folders(records, only))
    logged = {
        path: changes for path, changes in sorted(changes_by_path(records, with_others=True).items()) if only(path)
    }
    histories = {path: runs for path, changes in logged.items() if (runs := _to_runs(changes))}
    contents = read_versions({version for runs in histories.values() for version in _versions(runs)}, copies)
    unseen: set[str] = set()
    uncopied: set[str] = set()
    idle: dict[str, FileRestore] = {}
    for path, runs in histories.items():
        git_folder = logged[path][0].git_folder
        now = read_current(path, git_folder)
        step = FileRestore(Path(path), label(Path(path)), now, now, git_folder=git_folder)
        versions = _versions(runs)
        found = _contents_of(step, versions, contents)
        if found[versions[0]] == now:
            idle[path] = replace(step, forced_content=now, logged=((now, now, False),))
            continue
        if not blob_ids(*versions) <= {id_of(version) for version in versions if version in contents}:
            raise CheckpointMissing(f"The checkpoint of {step.label} is missing from {copies.folder}.")
        step = _plan_file(step, [(found[run.before], found[run.after], run.doubt) for run in runs])
        sources = {LargeContent.of(each).data: copies.find_whole(id_of(each)) for each in versions if is_whole(each)}
        step = replace(step, sources={data: source for data, source in sources.items() if source})
        if UNKNOWN in versions or not step.can_be_written:
            (unseen if UNKNOWN in versions else uncopied).add(label(Path(git_folder or database_of(path))))
        elif step.doubt or step.wanted != now:
            plan.steps.append(step)
        else:
            idle[path] = step
    plan.steps, git_limits = apply_git_rules(apply_database_rules(plan.steps, idle), copies, label)
    plan.limits += git_limits
    uncopied |= {step.label for step in plan.steps if not step.can_be_written}
    plan.leave_out(unseen, "no checkpoint covered it")
    plan.leave_out(uncopied, "it is unreadable or the store had no room for a copy")
    plan.leave_out(_held_open(plan.steps), "a running program has it open")
    return plan


def _describe_irreversible(notes: list[Irreversible]) -> list[str]:
    names: dict[str, set[str]] = {}
    for note in notes:
        names.setdefault(note.text, set()).update(note.names)
    return [f"{text}: {join_limited(sorted(each), MAX_NAMES)}." if each else text for text, each in names.items()]


def _to_runs(changes: Sequence[LoggedChange]) -> list[_ChangeRun]:
    runs: list[_ChangeRun] = []
    for change in changes:
        run = _ChangeRun(change.before, change.after, (change.reason or UNSURE) if change.by == "unsure" else "")
        if not runs or runs[-1].after != run.before:
            runs.append(run)
        elif runs[-1].before == run.after != run.before:
            runs.pop()
        elif runs[-1].doubt == run.doubt:
            runs[-1] = replace(runs[-1], after=run.after)
        else:
            runs.append(run)
    return runs


def _versions(runs: list[_ChangeRun]) -> list[str]:
    return [version for run in runs for version in (run.before, run.after)]


def _contents_of(
    step: FileRestore, versions: list[str], contents: dict[str, FileContent]
) -> dict[str, FileContent | None]:
    """A version of which there is no copy can still be compared."""
    now, status = step.now, lstat_or_none(str(step.path))
    usual = int(now.mode, 8) if now and len(now.mode) == 4 else 0o600 if is_secret(step.path) else 0o644
    on_disk = id_of(whole_version(stat_signature(status))) if status else ""

    def content(version: str) -> FileContent | None:
        if version in contents:
            return with_permissions(contents[version], usual)
        if now and (version == now.version or id_of(version) == on_disk):
            return replace(now, mode=version.partition(" ")[0])
        return LargeContent.of(version) if is_whole(version) else FileContent(NOT_KEPT, version.encode())

    return {version: content(version) if version else None for version in versions}


def _plan_file(step: FileRestore, runs: list[tuple[FileContent | None, FileContent | None, str]]) -> FileRestore:
    def without(*, unsure: bool) -> FileContent | None:
        result = step.now
        for before, after, doubt in reversed(runs):
            if unsure or not doubt:
                result = revert_change(result, before, after)
        return result

    doubt = next((doubt for _, _, doubt in runs if doubt), "")
    is_all_unsure = all(doubt for _, _, doubt in runs)
    try:
        forced_content = without(unsure=True)
    except MergeConflict:
        doubt, forced_content = doubt if is_all_unsure else OVERLAP, runs[0][0]
    try:
        wanted = without(unsure=False)
    except MergeConflict:
        wanted, doubt = step.now, doubt or OVERLAP
    doubt = GONE if doubt == OVERLAP and not step.now else doubt
    step = replace(step, wanted=wanted, doubt="" if wanted == forced_content else doubt, forced_content=forced_content)
    return replace(step, logged=tuple((before, after, bool(doubt)) for before, after, doubt in runs))


def _held_open(steps: list[FileRestore]) -> set[str]:
    """Replacing a file that a program is writing, such as a live database, would lose its writes or corrupt it."""
    if not (labels := {database_of(str(step.path)): step.label for step in steps if step.now and not step.git_folder}):
        return set()
    import psutil  # It is slow to import.

    held: set[str] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Only Linux says whether a file is open for writing.
            files = process.open_files() if process.pid != os.getpid() else ()
            written = {database_of(each.path) for each in files if getattr(each, "mode", "") != "r"}
            held.update(labels[path] for path in written & labels.keys())
    return held
