"""/review has a read-only subagent review a diff."""

import asyncio
import re
from pathlib import Path

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.values import Value
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.prompt.review import REVIEW_PROMPT, format_review
from tianshu_tui.protocol.entries import Notice
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced
from tianshu_tui.subagents.subagent import Subagent
from tianshu_tui.workspace.files.comparison import MayShow, join_within_limit, shown_to_model
from tianshu_tui.workspace.git.branches import default_base
from tianshu_tui.workspace.git.commands import require_repository, resolve_commit, try_git_without_hooks
from tianshu_tui.workspace.git.comparing import DiffRange, compare, fork_point, range_of_commit
from tianshu_tui.workspace.git.github import pull_request_patches

MAX_DIFF_CHARACTERS = 200_000
_PULL_REQUEST = re.compile(r"#?(\d{1,9})|(https://\S+/pull/\d+)\S*")
_NOT_ON_DISK = " The files on disk may be another version."


class _ReviewTarget(Value):
    name: str
    patches: dict[str, str]
    caveat: str = ""


async def _review(engine: EngineState, target: str) -> None:
    session = engine.session
    project = engine.paths.project
    require_repository(project)
    subject = await _subject(project, target, shown_to_model(engine.permissions.may_read))
    if not subject.patches:
        engine.say(f"There is nothing to review in {subject.name}.")
        return
    engine.emit(Announced(f"Reviewing {subject.name}: {pluralize(len(subject.patches), 'file')}."))
    # At some four characters a token, this leaves three quarters of the window for reading around the diff.
    diff = join_within_limit(subject.patches, min(MAX_DIFF_CHARACTERS, engine.model.context_window))
    order = REVIEW_PROMPT.format(subject=subject.name, caveat=subject.caveat, project=project, diff=diff)
    answer = await Subagent(session.subagents().pool, "review", engine.choice).work_on(order)
    if not (findings := format_review(answer)):
        raise TianshuError("The model ended the review without an answer. Try /review again.")
    session.journal.record(Notice("review", f"The user had {subject.name} reviewed, and saw this:\n{findings}"))
    engine.say(findings)


async def _subject(project: Path, target: str, may_show: MayShow) -> _ReviewTarget:
    async def over(span: DiffRange, name: str, caveat: str = "") -> _ReviewTarget:
        found = await compare(project, span, may_show)
        patches = await asyncio.to_thread(lambda: {file.label: file.unified() for file in found})
        return _ReviewTarget(name, patches, caveat)

    if not target:
        uncommitted = await over(DiffRange(), "the uncommitted changes")
        if uncommitted.patches or not (target := await default_base(project)):
            return uncommitted
    # Digits alone are a commit only if there are as many as git itself would print.
    commit = "" if target.isdecimal() and len(target) < 7 else await resolve_commit(project, target)
    if not commit and (request := _PULL_REQUEST.fullmatch(target)):
        which = request[1] or request[2]
        patches = await pull_request_patches(project, which, may_show)
        return _ReviewTarget(f"pull request {which}", patches, _NOT_ON_DISK)
    if not commit:
        raise TianshuError(f"{target} is no branch, commit or pull request. Write /review main, HEAD or 123.")
    if target not in ("HEAD", "@") and await try_git_without_hooks(
        project, "rev-parse", "--symbolic-full-name", target
    ):
        span = DiffRange(await fork_point(project, target))
        return await over(span, f"the changes since {target}", f" Their base is {span.start[:12]}.")
    return await over(await range_of_commit(project, commit), f"commit {commit[:12]}", _NOT_ON_DISK)


COMMANDS = (SlashCommand("review", "Review a diff in a fresh context", _review, "[PR|BASE|COMMIT]"),)
