"""Finds what commands did to the project, by comparing snapshots."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from tianshu_tui.protocol.entries import FileChange, FilesChanged
from tianshu_tui.rewind.checkpoints.blame import (
    Culprit,
    Glance,
    Span,
    blame_by_time,
    glance_at,
    is_newer,
    may_be_moved_in,
)
from tianshu_tui.rewind.checkpoints.repository import Repository
from tianshu_tui.rewind.checkpoints.snapshots import Differences, Snapshots
from tianshu_tui.rewind.checkpoints.versions import (
    ABSENT,
    NOT_KEPT,
    UNKNOWN,
    Content,
    blobs_of,
    content_of,
    is_kept,
    status_of,
    to_log,
)
from tianshu_tui.workspace.search.ignoring import Rules

_TIME_PER_LISTING = 20  # A large project is listed for at most a twentieth of the time.
_MOST_HELD = 100
_MOST_HELD_BYTES = 1 << 20


class Survey:
    """A small project is glanced at around each command. In a large one, the times of files tell who changed them."""

    def __init__(self, project: Path, snapshots: Snapshots, copies: Repository) -> None:
        self._project = project
        self._snapshots = snapshots
        self._copies = copies
        self._taken_at = 0.0
        self._job_ran = False
        self.start_over()

    def start_over(self) -> None:
        self.tree = ""  # The last snapshot.
        self.spans: list[Span] = []  # The commands since then.
        self._seen: Glance = {}  # The files at that time.
        self._glance: Glance | None = None  # The latest.
        self._held: dict[str, Content | None] = {}  # As commands left them, until the next snapshot.

    @property
    def is_small(self) -> bool:
        return self._glance is not None

    @property
    def unlogged(self) -> bool:
        """Whether a command may have changed something that the log lacks."""
        return bool(self._held) or any(not self.is_small or span.end > time.time() for span in self.spans)

    @property
    def due_in(self) -> float:
        """Seconds until the next snapshot is worth its cost."""
        return self._taken_at + max(1, _TIME_PER_LISTING * self._snapshots.listing_seconds) - time.time()

    def may_have_missed(self, path: str) -> bool:
        if self.is_small:
            return path in map(self._path, self._held)
        return bool(self.spans) and blame_by_time(path, self._taken_at, self.spans) is not None

    def is_behind_on(self, path: str) -> bool:
        """Whether this file of a large project has changed since the last snapshot."""
        if self.is_small or not Path(path).is_relative_to(self._project) or not os.path.isfile(path):
            return False
        return bool((status := status_of(path)) and is_newer(status, self._taken_at))

    def out_of_sight(self, paths: Collection[str]) -> list[str]:
        """Those whose changes no look would report, as they are shown. What is in a listed folder is left out."""
        top = f"{self._project}/"
        inside = [name for path in paths if (name := path.removeprefix(top)) != path and name not in self._seen]
        with suppress(OSError):
            inside = self._snapshots.ignored(inside)
        names = [*inside, *(path for path in paths if not path.startswith(top))]
        folders = tuple(name for name in names if name.endswith("/"))
        return [name for name in names if not name.rstrip("/").startswith(folders)]

    def look(self, watched: Collection[str], culprit: Culprit, *, thorough: bool) -> list[FilesChanged]:
        """`culprit` is whoever was at work since the last look. The `watched` files are followed elsewhere."""
        began, earlier = time.time(), self._glance
        self._job_ran |= culprit == "unsure"
        glance = glance_at(self._project) if self.is_small or not self.tree else None
        if earlier is None or glance is None:
            touched, can_wait = set(), earlier is None and self.due_in > 0
        else:
            touched = {name for name, _ in glance.items() ^ earlier.items() if self._path(name) not in watched}
            can_wait = not touched or (culprit == "command" and self._hold(touched, glance))
        if self.tree and can_wait and not thorough:
            self._glance = glance
            return []

        tree = self._snapshots.take()
        blamed: dict[Culprit, list[FileChange]] = {"command": []}
        if self.tree and (self.spans or self._job_ran):
            for name, by, before, after in self._changes(tree, touched, culprit):
                if before != after and self._path(name) not in watched:
                    blamed.setdefault(by, []).append(FileChange(to_log(self._path(name)), before, after))
        found = self._kept([FilesChanged(by, tuple(changes)) for by, changes in blamed.items() if by and changes])
        self.tree, self._taken_at, self._glance, self._seen = tree, began, glance, glance or {}
        self.spans, self._held, self._job_ran = [span for span in self.spans if span.end > began], {}, False
        return found

    def since(self, tree: str, watched: Collection[str]) -> list[FilesChanged]:
        """After a kill, nobody knows when the command ended."""
        differences = self._snapshots.compare(tree, self._snapshots.take())
        paths = {self._path(name): versions for name, versions in differences.items()}
        changes = tuple(FileChange(to_log(path), *paths[path]) for path in paths if path not in watched)
        return self._kept([FilesChanged("unsure", changes)] if changes else [])

    def _hold(self, names: set[str], glance: Glance) -> bool:
        """Reading a few small files is much quicker than starting git."""
        held = names | self._held.keys()
        if len(held) > _MOST_HELD or sum(glance[name].size for name in held if name in glance) > _MOST_HELD_BYTES:
            return False
        self._held |= {name: content_of(self._path(name)) for name in names}
        return True

    def _changes(self, tree: str, touched: set[str], culprit: Culprit) -> Iterator[tuple[str, Culprit, str, str]]:
        differences = self._differences(tree)
        for name, (before, after) in differences.items():
            if name in self._held:
                content = self._held[name]
                if content and content.mode != NOT_KEPT:
                    self._copies.keep(content.data)
                left = content.version if content else ABSENT
                yield name, "command", before, left
                if name in touched:
                    yield name, culprit, left, after
            elif name in touched:
                yield name, culprit, before, after
            else:
                by_time = blame_by_time(self._path(name), self._taken_at, self.spans)
                yield name, by_time or ("unsure" if self._job_ran else None), before, after
        by_commands = self._held.keys() | (touched if culprit == "command" else ())
        for name in self._snapshots.ignored(sorted(by_commands & self._seen.keys() - differences.keys())):
            yield name, "command", UNKNOWN, ABSENT

    def _differences(self, tree: str) -> Differences:
        """A file that the last snapshot lacks may have been there all the same: ignored, or outside the project."""
        differences = self._snapshots.compare(self.tree, tree)
        moved = {before for before, _ in differences.values()}
        known, old_rules = blobs_of(*moved), self._old_rules(differences)
        for name, (before, after) in differences.items():
            is_foreign = is_kept(after) and not blobs_of(after) <= known
            if is_foreign and may_be_moved_in(self._path(name), self._taken_at, self.spans):
                differences[name] = (UNKNOWN, after)
            elif before == ABSENT:
                status = status_of(self._path(name))
                is_old = status and not is_newer(status, self._taken_at) and after not in moved
                if is_old or name in self._seen or _ignored(name, old_rules):
                    differences[name] = (UNKNOWN, after)
        return differences

    def _old_rules(self, differences: Differences) -> dict[str, Rules]:
        """By folder, for each .gitignore that has changed."""
        return {
            name.removesuffix(".gitignore"): Rules(filter(None, os.fsdecode(data).splitlines()))
            for name, (before, _) in differences.items()
            if name.rpartition("/")[2] == ".gitignore"
            for data in self._snapshots.store.read(blobs_of(before)).values()
        }

    def _kept(self, found: list[FilesChanged]) -> list[FilesChanged]:
        versions = [version for entry in found for each in entry.changes for version in (each.before, each.after)]
        self._snapshots.store.copy_to(
            self._copies, {blob for blob in blobs_of(*versions) if not self._copies.has_loose(blob)}
        )
        return found

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._project, name))


def _ignored(name: str, rules_by_folder: dict[str, Rules]) -> bool:
    for folder, rules in rules_by_folder.items():
        if name.startswith(folder):
            path = PurePosixPath(name.removeprefix(folder))
            if rules.verdict(str(path), False) or any(rules.verdict(str(up), True) for up in path.parents[:-1]):
                return True
    return False
