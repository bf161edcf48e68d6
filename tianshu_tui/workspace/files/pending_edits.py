"""Collects a tool's file changes in memory. The preview shows them, and the run computes them again and writes them."""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.text import join_limited
from tianshu_tui.base.threads import run_unstoppable
from tianshu_tui.protocol.entries import Entry, FileSeen, FileWritten, LineRanges
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Interrupted, Output
from tianshu_tui.workspace.files.changes import PendingChange, check_writable, commit, unified_diff
from tianshu_tui.workspace.files.diffs import lines_of, text_differences
from tianshu_tui.workspace.files.known_files import Files, Target, digest_of
from tianshu_tui.workspace.files.matching import Mismatch
from tianshu_tui.workspace.files.notebooks import edit_cells, parse_notebook
from tianshu_tui.workspace.files.reading import WHOLE_FILE_BYTES, open_regular_file, read_error
from tianshu_tui.workspace.files.seen_lines import (
    dropped_lines,
    known_after,
    range_text,
    refuse_placeholders,
    refuse_unseen,
)
from tianshu_tui.workspace.files.source import definitions, enclosing, new_syntax_error
from tianshu_tui.workspace.files.text import BOM, Replacement, Text, decode, with_lf

MAX_EDIT_BYTES = 16 * 2**20
_DETAILED_FILES = 20
_NAMED_PLACES = 8
_WRITE_LOCK = threading.Lock()


class PendingEdits:
    """File changes that have not been written yet. No method here changes the disk."""

    def __init__(self, files: Files) -> None:
        self.remarks: list[str] = []  # Extra sentences for the tool's result.
        self._files = files
        self._changes: dict[Path, PendingChange] = {}
        self._seen: dict[Path, LineRanges | None] = {}  # What the model has seen of each file's pending content.

    @property
    def changes(self) -> list[PendingChange]:
        return [change for change in self._changes.values() if change.before != change.after or _takes_mode(change)]

    def model_has_seen(self, target: Target) -> bool:
        return target.path in self._seen

    def known_lines(self, target: Target) -> LineRanges | None:
        return self._seen.get(target.path, ())

    def edit_text(self, target: Target, find: Callable[[str], Sequence[Replacement]]) -> int:
        """Like `edit`, but on the text that a read shows, which for a notebook is the source of its cells."""
        text = decode(self._existing(target)) if target.path.suffix == ".ipynb" else None
        if not (text and (notebook := parse_notebook(text.content))):
            return self.edit(target, find)
        found: list[Replacement] = []

        def find_in_cells(sources: str) -> Sequence[Replacement]:
            found.extend(find(sources))
            refuse_placeholders(target.label, sources, Text(sources).replaced(found).raw)
            if any(part.unquoted for part in found):
                raise ToolError("In a notebook, quote all of old_string.")
            return found

        content, cells = edit_cells(text.content, notebook, find_in_cells)
        self.edit(target, lambda old: [Replacement(0, len(old), content)])
        self.remarks.append(f"That is cell {', '.join(map(str, cells))}; no cell was run.")
        return len(found)

    def edit(self, target: Target, find: Callable[[str], Sequence[Replacement]]) -> int:
        """Applies the replacements that `find` returns for the file's content, and returns their number."""
        if (text := decode(self._existing(target))) is None:
            raise ToolError(
                f"{target.label} holds NUL bytes, so it counts as binary and cannot be edited. Use a command."
            )
        replacements = find(text.content)
        edited, known = text.replaced(replacements), self.known_lines(target)
        if unquoted := [number for part in replacements for number in part.unquoted]:
            refuse_unseen(target.label, text.content, unquoted, known)
        refuse_placeholders(target.label, text.content, edited.content)
        self._set(target, _encode(edited, target))
        if self.model_has_seen(target):
            self._seen[target.path] = known_after(text.content, edited.content, known)
        if not text.encoding.startswith("utf") and not all(part.new.isascii() for part in replacements):
            self.remarks.append(f"The encoding of {target.label} was taken to be {text.encoding}.")
        return len(replacements)

    def write(self, target: Target, content: str) -> None:
        def whole(old: str) -> list[Replacement]:
            new = with_lf(content.removeprefix(BOM))
            refuse_unseen(target.label, old, dropped_lines(old, new), self.known_lines(target))
            return [Replacement(0, len(old), new)]

        data = self._load(target).after
        if not data:
            self._set(target, _encode(Text(content), target))
        elif self.model_has_seen(target):
            self.edit(target, whole)
        elif len(data) > WHOLE_FILE_BYTES or decode(data) is None:
            raise ToolError(f"{target.label} exists and is binary or over 2 MB. To replace it, delete it first.")
        else:
            cause = "has changed since you read it" if self._files.known_digest(target.path) else "already exists"
            raise ToolError(f"{target.label} {cause}, so nothing was written: read it first.")
        self._seen[target.path] = None

    def transform(self, target: Target, to: Callable[[bytes | None], bytes | None], like: Target | None) -> None:
        """Changes bytes that the model has not seen. The file takes the mode of `like`."""
        change = self._load(target)
        self._changes[target.path] = replace(change, after=to(change.after), moved_from=like)
        self._seen.pop(target.path, None)

    def delete(self, target: Target) -> None:
        if target.given.is_symlink():
            raise ToolError(f"{target.given.name} is a link to {target.label}. Move or delete it with a command.")
        self._existing(target)
        self._set(target, None)

    def move(self, source: Target, destination: Target) -> None:
        data = self._existing(source)
        if self._load(destination).after is not None:
            raise ToolError(f"{destination.label} already exists, so nothing was changed. Delete it first.")
        self.delete(source)
        origin = self._load(source)
        moved_from = origin.moved_from or (None if origin.before is None else source)
        self._changes[destination.path] = replace(self._load(destination), after=data, moved_from=moved_from)
        if self.model_has_seen(source):
            self._seen[destination.path] = self.known_lines(source)
        else:
            self._seen.pop(destination.path, None)

    def _existing(self, target: Target) -> bytes:
        if (data := self._load(target).after) is None:
            raise read_error(target, FileNotFoundError())
        return data

    def _set(self, target: Target, data: bytes | None) -> None:
        self._changes[target.path] = replace(self._load(target), after=data)

    def _load(self, target: Target) -> PendingChange:
        if target.path not in self._changes:
            data = _read_if_exists(target)
            self._changes[target.path] = PendingChange(target, data, data)
            if data is not None and digest_of(data) == self._files.known_digest(target.path):
                self._seen[target.path] = self._files.known_lines(target.path)
        return self._changes[target.path]


def write_action(
    files: Files, targets: Sequence[Target], compose: Callable[[PendingEdits], None], copied: Sequence[Target] = ()
) -> Action:
    """Builds a writing tool's action. `copied` files count as read, because their content gets another name."""
    links = tuple(link for target in targets for link in target.links)

    def prepare() -> PendingEdits:
        try:
            compose(draft := PendingEdits(files))
        except Mismatch as mismatch:
            if not links:
                raise
            # The full message quotes the file, and a rule may protect that file under the link's name only.
            raise ToolError(f"{mismatch.cause} Read it first.") from None
        for change in draft.changes:
            check_writable(change)
        return draft

    def write(context: CallContext) -> Output:
        with _WRITE_LOCK:
            try:
                draft = prepare()
            except Mismatch as mismatch:
                if all(_may_show(target, context) for target in targets):
                    raise
                raise ToolError(f"{mismatch.cause} Read it first.") from None
            _refuse_masks(draft, context)
            output = _report(draft, context)
            commit(draft.changes)
        return output

    async def preview() -> str:
        return await asyncio.to_thread(lambda: "".join(map(_diff, prepare().changes)))

    async def run(context: CallContext) -> Output:
        return await run_unstoppable(lambda: write(context), Interrupted)

    labels = {target.path: target.label for target in targets}
    title = join_limited(list(labels.values()), 3)
    return Action(title, Effects(tuple(target.path for target in copied), tuple(labels), links=links), run, preview)


def _takes_mode(change: PendingChange) -> bool:
    return change.after is not None and change.moved_from not in (None, change.target)


def _read_if_exists(target: Target) -> bytes | None:
    target.confirm()
    if not os.path.lexists(target.path):
        return None
    with open_regular_file(target) as file:
        data = file.read(MAX_EDIT_BYTES + 1)
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"{target.label} is over the {MAX_EDIT_BYTES >> 20} MB limit for edits. Use a command.")
    return data


def _encode(text: Text, target: Target) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{target.label} is in {text.encoding}, which has no {error.object[error.start]!a}, so nothing was "
            "changed. Write that character as an escape, or convert the file with a command."
        ) from None


def _refuse_masks(draft: PendingEdits, context: CallContext) -> None:
    """The model sees masks in place of secrets, and writing one back would destroy the secret."""
    for change in draft.changes:
        if mask := context.masker.added_mask(change.before or b"", change.after or b""):
            raise ToolError(
                f"{mask} stands for a secret that you are not shown, so {change.target.label} was not changed. "
                "Edit around it, or ask the user to put it in."
            )


def _may_show(target: Target, context: CallContext) -> bool:
    return all(map(context.may_read, (target.path, *(link.name for link in target.links))))


def _report(draft: PendingEdits, context: CallContext) -> Output:
    changes = draft.changes
    if not changes:
        return Output("No change: that is the content already. (Encoding and line ends are always kept.)", "no change")
    facts: list[Entry] = []
    for change in changes:
        facts.append(FileWritten(str(change.target.path)))
        if change.after is not None and draft.model_has_seen(change.target):
            known = draft.known_lines(change.target)
            facts.append(FileSeen(str(change.target.path), digest_of(change.after), context.call_id, known=known))
    diffs = [_diff(change) for change in changes]
    marks = [line[:1] for diff in diffs for line in diff.split("\n")[2:]]
    visible = [change for change in changes if _may_show(change.target, context)]
    described = (_describe(change, in_detail=change in visible[:_DETAILED_FILES]) for change in changes)
    errors = filter(None, map(_syntax_error, visible[:_DETAILED_FILES]))
    text = "\n".join([" ".join([*described, *draft.remarks]), *errors])
    shown = "".join(diff for diff, change in zip(diffs, changes, strict=True) if change in visible)
    originals = tuple((change.target.path, change.before) for change in changes)
    return Output(text, f"+{marks.count('+')} -{marks.count('-')}", diff=shown, facts=tuple(facts), originals=originals)


def _describe(change: PendingChange, *, in_detail: bool) -> str:
    label = change.target.label
    if change.before is None or change.after is None:
        return f"{'Created' if change.before is None else 'Deleted'} {label}."
    # Writing through a hard link could not be atomic, and could reach a package store or a file outside the project.
    shared = change.target.path.stat().st_nlink > 1
    places = _places(change) if in_detail else ""
    return f"Changed {label}{places}{'; its other hard links keep the old content' if shared else ''}."


def _places(change: PendingChange) -> str:
    """Says where the change landed, by the new line numbers, so that the model need not look at a diff."""
    old, new = decode(change.before or b""), decode(change.after or b"")
    if not (old and new) or change.target.path.suffix == ".ipynb":
        return ""
    spans = [(come.start + 1, max(come.stop, come.start + 1)) for _, come in text_differences(old.content, new.content)]
    if not spans:
        return ""
    found = definitions(change.target.path, new.content, spans[0][0], spans[-1][1])
    places: list[tuple[int, int, str]] = []
    for first, last in spans:
        around = enclosing(found, first) or enclosing(found, (first + last) // 2)
        name = f" ({around.name})" if around else ""
        if places and places[-1][2] == name and (name or first - places[-1][1] <= 3):
            first = places.pop()[0]
        places.append((first, last, name))
    listed = join_limited([range_text(first, last) + name for first, last, name in places], _NAMED_PLACES)
    return f" at line {listed}"


def _syntax_error(change: PendingChange) -> str:
    old, new = decode(change.before or b""), decode(change.after or b"")
    if not new or change.after is None or change.moved_from:
        return ""
    if not (error := new_syntax_error(change.target.path, old.content if old else None, new.content)):
        return ""
    line, problem = error
    quoted = "".join(lines_of(new.content)[line - 1 : line]).rstrip()[:200]
    return f"This left a syntax error at {change.target.label}:{line}: {problem}\n{quoted}".rstrip()


def _diff(change: PendingChange) -> str:
    return unified_diff(change.target.label, change.before, change.after)
