"""The `diff` tool, which shows git's changes without the content of secret or denied files."""

import asyncio
import re
import shlex

from pydantic import Field

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Command, Effects, Output, ToolInput
from tianshu_tui.workspace.files.comparison import join_within_limit, shown_to_model
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.git.comparing import DiffRange, compare, fork_point

DIFF_CHARACTERS = 30_000


class DiffInput(ToolInput):
    """Show uncommitted changes, new files too."""

    path: str | None = None
    base: str = Field(default="HEAD", description="or A..B")
    staged: bool = False


def diff(files: Files, args: DiffInput) -> Action:
    project = files.paths.project
    within = files.resolve(args.path) if args.path else project
    if not (revisions := re.fullmatch(r"(\w[\w./~^@{}+#-]*?)(?:(\.\.\.?)(\w[\w./~^@{}+#-]*))?", args.base)):
        raise ToolError("base must name a commit, or two as A..B.")
    start, dots, end = revisions.groups("")
    # The policy judges a command that shows only names, because a secret or denied file's content is never read.
    words = ["git", "diff", "--name-only", *(["--cached"] if args.staged else ()), args.base, "--", str(within)]

    async def run(context: CallContext) -> Output:
        try:
            span = DiffRange(await fork_point(project, start, end) if dots == "..." else start, end, args.staged)
            found = await compare(project, span, shown_to_model(context.may_read), within=within)
        except TianshuError as error:
            raise ToolError(str(error)) from None
        patches = await asyncio.to_thread(lambda: {file.label: file.unified() for file in found})
        return Output(join_within_limit(patches, DIFF_CHARACTERS) or "No changes.", pluralize(len(found), "file"))

    title = [] if args.base == "HEAD" else [args.base]
    if args.staged:
        title.append("staged")
    if args.path:
        title.append(files.label(within))
    return Action(" ".join(title), Effects(runs=Command(shlex.join(words), project)), run)
