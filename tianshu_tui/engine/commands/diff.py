"""/diff shows the changes, and reverts or comments on the hunks that the user picks."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.text import pluralize
from tianshu_tui.config.paths import is_repository
from tianshu_tui.engine.commands.command import SlashCommand, fixed_choices
from tianshu_tui.engine.state import EngineState
from tianshu_tui.policy.boundary import below
from tianshu_tui.prompt.diff_comments import comments_prompt, hunk_location, quote_hunk
from tianshu_tui.protocol.entries import FileWritten, Notice
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.rewind.checkpoints.history import ChangedFile
from tianshu_tui.rewind.checkpoints.versions import NOT_KEPT
from tianshu_tui.workspace.files.comparison import (
    COMPARED_FILE_BYTES,
    TOO_LARGE,
    WITHHELD,
    Comparison,
    MayShow,
    shown_to_model,
    unified,
)
from tianshu_tui.workspace.files.generated import is_generated
from tianshu_tui.workspace.files.reverting import revert
from tianshu_tui.workspace.git.comparing import DiffRange, compare
from tianshu_tui.workspace.git.formats import EXECUTABLE, LINK

QUOTED_HUNKS = 20
_TITLES = {"turn": "the last turn", "session": "this session", "tree": "the working tree"}


async def _diff(engine: EngineState, scope: str) -> None:
    if scope and scope not in _TITLES:
        raise TianshuError("Write /diff turn, /diff session or /diff tree.")
    in_repository = is_repository(engine.paths.project)
    scopes = [scope] if scope else [each for each in _TITLES if each != "tree" or in_repository]
    for scope in scopes:
        if files := await _changes(engine, scope):
            break
    generated = {file for file in files if is_generated(file.label, file.after or file.before or b"")}
    files.sort(key=generated.__contains__)
    places = await asyncio.to_thread(lambda: [(file, n) for file in files for n in range(len(file.hunks))])
    if not files:
        engine.say(f"There are no changes in {_TITLES[scope]}.")
    elif not engine.options.full_screen:
        engine.emit(Announced(f"Changes in {_TITLES[scope]}:"))
        engine.quote(unified(files).removesuffix("\n"))
    else:
        hunks = [replace(file.hunks[number], is_generated=file in generated) for file, number in places]
        if engine.session.tally.ended == "running":  # A revert would race with the agent's own edits.
            hunks = [replace(hunk, revertible=False) for hunk in hunks]
        answer = await engine.dialogs.review_diff(f"Changes in {_TITLES[scope]}", hunks)
        remarks = [remark for remark in answer if 0 <= remark.hunk < len(hunks)]
        to_revert = [remark.hunk for remark in remarks if remark.revert and hunks[remark.hunk].revertible]
        await _revert(engine, [places[at] for at in to_revert])
        if comments := comments_prompt(hunks, remarks):
            engine.inbox.put(comments)


async def _changes(engine: EngineState, scope: str) -> list[Comparison]:
    # Secrets are withheld, because a comment quotes its hunk to the model.
    may_show = shown_to_model(engine.permissions.may_read)
    project = engine.paths.project
    if scope == "tree":
        return await compare(project, DiffRange(), may_show, renames=False)
    changed = await engine.session.checkpoints.changed_files(last_turn_only=scope == "turn")
    return await asyncio.to_thread(lambda: [_compared(file, project, may_show) for file in changed])


def _compared(file: ChangedFile, project: Path, may_show: MayShow) -> Comparison:
    label = below(file.path, project) or str(file.path)
    if not may_show(file.path):
        return Comparison(file.path, label, skip_reason=WITHHELD)
    if LINK in file.modes:
        return Comparison(file.path, label, skip_reason="a link")
    if NOT_KEPT in file.modes:
        return Comparison(file.path, label, skip_reason="no copy of it was kept")
    if max(len(file.before or b""), len(file.now or b"")) > COMPARED_FILE_BYTES:
        return Comparison(file.path, label, skip_reason=TOO_LARGE)
    return Comparison(file.path, label, file.before, file.now, was_executable=file.modes[0] == EXECUTABLE)


async def _revert(engine: EngineState, places: Sequence[tuple[Comparison, int]]) -> None:
    """It counts as one edit, which /undo takes back."""
    chosen: defaultdict[Comparison, set[int]] = defaultdict(set)
    for file, number in places:
        chosen[file].add(number)
    if chosen and engine.session.tally.ended == "running":
        engine.warn("Nothing was reverted, because a turn has begun. Try again when it has ended.")
    elif chosen:
        async with engine.session.checkpoints.writing([str(file.path) for file in chosen], "tool"):
            _write_and_tell(engine, chosen)


def _write_and_tell(engine: EngineState, chosen: Mapping[Comparison, set[int]]) -> None:
    """This is not async, so that Esc cannot interrupt between a write and the notice about it."""
    reverted: list[Hunk] = []
    for file, numbers in chosen.items():
        try:
            revert(file, numbers)
        except ToolError as error:
            engine.warn(str(error))
        else:
            engine.session.journal.record(FileWritten(str(file.path)))
            reverted += [file.hunks[number] for number in sorted(numbers)]
    if reverted:
        told = [*map(quote_hunk, reverted[:QUOTED_HUNKS]), *map(hunk_location, reverted[QUOTED_HUNKS:])]
        heading = "The user reverted these changes. Do not make them again unless asked."
        engine.session.journal.record(Notice("reverted", "\n".join([heading, *told])))
        names = ", ".join(dict.fromkeys(hunk.file for hunk in reverted))
        engine.say(f"Reverted {pluralize(len(reverted), 'hunk')} in {names}.")


COMMANDS = (
    SlashCommand(
        "diff",
        "Go through the changes: keep, revert or comment",
        _diff,
        "[turn|session|tree]",
        at_once=True,
        choices=fixed_choices(turn="the last turn's", session="this session's", tree="all that is not committed"),
    ),
)
