"""/diff."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from tianshu_tui.engine.commands.command import Command
from tianshu_tui.engine.workbench import Workbench
from tianshu_tui.protocol.entries import FileWritten, Notice
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.hunks import Hunk, Remark
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.text import counted
from tianshu_tui.workspace.comparison import Comparison, line_ranges, shown_to_model, unified
from tianshu_tui.workspace.git.comparing import Span, compare
from tianshu_tui.workspace.reverting import revert

QUOTED_LINES = 12
QUOTED_CHARACTERS = 200  # Of each line.
QUOTED_HUNKS = 20
_TITLES = {"turn": "the last turn", "session": "this session", "tree": "the working tree"}


async def _diff(bench: Workbench, scope: str) -> None:
    if scope and scope not in _TITLES:
        raise TianshuError("Write /diff turn, /diff session or /diff tree.")
    scope = scope or "tree"
    files = await _changes(bench, scope)
    places = await asyncio.to_thread(lambda: [(file, n) for file in files for n in range(len(file.hunks))])
    if not files:
        bench.say(f"There are no changes in {_TITLES[scope]}.")
    elif not bench.services.options.full_screen:
        bench.say(unified(files).removesuffix("\n"))
    else:
        hunks = [file.hunks[number] for file, number in places]
        answer = await bench.services.dialogs.go_through(f"Changes in {_TITLES[scope]}", hunks)
        remarks = [remark for remark in answer if 0 <= remark.hunk < len(hunks)]
        _revert(bench, [places[remark.hunk] for remark in remarks if remark.revert and hunks[remark.hunk].revertible])
        _send_comments(bench, hunks, remarks)


async def _changes(bench: Workbench, scope: str) -> list[Comparison]:
    # What is shown can be quoted to the model in a comment, or piped anywhere.
    may_show = shown_to_model(bench.services.permissions.may_read)
    return await compare(bench.services.paths.project, Span(), may_show, renames=False)


def _revert(bench: Workbench, places: Sequence[tuple[Comparison, int]]) -> None:
    """It never waits, so no Esc can come between a write and its record."""
    chosen: defaultdict[Comparison, set[int]] = defaultdict(set)
    for file, number in places:
        chosen[file].add(number)
    reverted: list[Hunk] = []
    for file, numbers in chosen.items():
        try:
            revert(file, numbers)
        except ToolError as error:
            bench.services.warn(str(error))
        else:
            bench.session.journal.record(FileWritten(str(file.path)))
            reverted += [file.hunks[number] for number in sorted(numbers)]
    if reverted:
        told = [*map(_quoted, reverted[:QUOTED_HUNKS]), *map(_place, reverted[QUOTED_HUNKS:])]
        heading = "The user reverted these changes. Do not make them again unless asked."
        bench.session.journal.record(Notice("reverted", "\n".join([heading, *told])))
        names = ", ".join(dict.fromkeys(hunk.file for hunk in reverted))
        bench.say(f"Reverted {counted(len(reverted), 'hunk')} in {names}.")


def _send_comments(bench: Workbench, hunks: Sequence[Hunk], remarks: Sequence[Remark]) -> None:
    if comments := [
        f"{_quoted(hunks[remark.hunk])}\nComment: {remark.comment}" for remark in remarks if remark.comment
    ]:
        bench.services.inbox.put(Prompt("\n\n".join(["Act on my comments on the diff.", *comments])))


def _quoted(hunk: Hunk) -> str:
    changed = [line[:QUOTED_CHARACTERS] for line in hunk.text.split("\n") if line.startswith(("+", "-"))]
    more = [f"({counted(len(changed) - QUOTED_LINES, 'more line')})"] if len(changed) > QUOTED_LINES else []
    return "\n".join([_place(hunk), *changed[:QUOTED_LINES], *more])


def _place(hunk: Hunk) -> str:
    return f"{hunk.file} ({hunk.note})" if hunk.note else f"{hunk.file}:{line_ranges(hunk)[1].start + 1}"


COMMANDS = (Command("diff", "Go through the changes: keep, revert or comment", _diff, "[turn|session|tree]"),)
