"""Runs a command in a copy of the project as it was before the session, to tell an old failure from a new one."""

import asyncio
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.agent.goals.evidence import Evidence
from tianshu_tui.base.text import join_limited
from tianshu_tui.base.threads import StopCheck, defer_cancellation, run_stoppable
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import CallContext, Command, Output
from tianshu_tui.rewind.checkpoints.history import ChangedFile
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.checkpoints.versions import NOT_KEPT
from tianshu_tui.workspace.dependencies import FOLDER_NAMES, dependency_folders, mirror, worktree_variables
from tianshu_tui.workspace.files.known_files import Files
from tianshu_tui.workspace.git.commands import GitError, git_without_hooks
from tianshu_tui.workspace.git.formats import split_names
from tianshu_tui.workspace.shell import Shell
from tianshu_tui.workspace.testing import failures_in

_TIMEOUT_SECONDS = 600
_MAX_COPY_BYTES = 1 << 30
_MAX_IGNORED_FILE_BYTES = 50 << 20
_NAMED = 10


class BeforeChanges(Value):
    shell: Shell
    files: Files
    checkpoints: Checkpoints
    evidence: Evidence
    sandbox_temp: Callable[[], Path | None]

    async def run(self, command: Command, context: CallContext, timeout_s: float | None) -> Output:
        project = self.files.paths.project
        if self.shell.description == "PowerShell" or not command.cwd.is_relative_to(project):
            raise ToolError("before_changes needs a POSIX shell, and a working folder in the project.")
        changed = await self.checkpoints.changed_files(last_turn_only=False)
        changed = [file for file in changed if file.path.is_relative_to(project)]
        if lost := [self.files.label(file.path) for file in changed if file.modes[0] == NOT_KEPT]:
            raise ToolError(f"No checkpoint holds {join_limited(lost, _NAMED)} as before, so nothing was run.")
        names, ignored = await _list_files(project)
        if temp := self.sandbox_temp() if context.sandboxed else None:
            temp.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="before-", dir=temp)).resolve()
        try:
            copy = scratch / project.name
            # The sandbox shows its temporary folder under another name.
            seen_as = Path(self.files.private.name(copy)) if temp and self.files.private else copy
            await run_stoppable(lambda check: _copy(project, copy, names, ignored, changed, context.may_read, check))
            for name in dependency_folders(project, ignored):
                await asyncio.to_thread(mirror, project, copy, name, seen_as)
            text = _in_copy(command, project, copy, seen_as)
            output = await self.shell.run(replace(command, text=text), context, timeout_s or _TIMEOUT_SECONDS)
        finally:
            await defer_cancellation(asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True))
        note = "This ran in a copy from before the session's changes, without .git, secrets or ignored folders."
        return replace(
            output,
            text=f"{output.text}\n[{note}{self._comparison(output)}]",
            summary=f"before the changes · {output.summary}",
        )

    def _comparison(self, output: Output) -> str:
        runs = [ran.run for ran in sorted(self.evidence.checks.values(), key=lambda ran: ran.at)]
        now, before = runs[-1].failures if runs else (), failures_in(output.text)
        if not (old := [name for name in now if name in before]):
            return ""
        if new := [name for name in now if name not in before]:
            return f" Failed here too: {join_limited(old, _NAMED)}. Not named here: {join_limited(new, _NAMED)}."
        return " Each failure of your last check is here too."


async def _list_files(project: Path) -> tuple[list[str], list[str]]:
    """Returns what git does not ignore, and what it does. An ignored folder is one entry."""
    try:
        listing = ("ls-files", "-z", "--others", "--exclude-standard")
        names = split_names(await git_without_hooks(project, *listing, "--cached", offline=True))
        return names, split_names(await git_without_hooks(project, *listing, "--ignored", "--directory", offline=True))
    except GitError as error:
        raise ToolError(f"before_changes needs a git repository: {error}") from None


def _copy(
    project: Path,
    copy: Path,
    names: Sequence[str],
    ignored: Sequence[str],
    changed: Sequence[ChangedFile],
    may_read: Callable[[Path], bool],
    check: StopCheck,
) -> None:
    def destination(source: Path) -> Path | None:
        """Nothing is written through a link, and a secret is left out, since the sandbox would not hide its copy."""
        path = copy / source.relative_to(project)
        is_dependency = not set(FOLDER_NAMES).isdisjoint(path.relative_to(copy).parts[:-1])
        if is_dependency or not may_read(source) or path.parent.resolve() != path.parent or os.path.lexists(path):
            return None
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    copy.mkdir()
    for file in changed:
        if file.before is not None and (path := destination(file.path)):
            if file.modes[0].startswith("12"):  # Git's mode for a link.
                path.symlink_to(os.fsdecode(file.before))
            else:
                path.write_bytes(file.before)
                path.chmod(int(file.modes[0], 8) & 0o777)
    # Ignored files are often generated code or compiled modules, which the tests need.
    files = (name for name in ignored if (project / name).is_file())
    small = [name for name in files if (project / name).stat().st_size <= _MAX_IGNORED_FILE_BYTES]
    done, room = {file.path for file in changed}, _MAX_COPY_BYTES
    for source in (project / name for name in (*names, *small)):
        check()
        if source in done or not os.path.lexists(source) or not (path := destination(source)):
            continue
        if (room := room - source.lstat().st_size) < 0:
            raise ToolError(f"The project is over {_MAX_COPY_BYTES >> 30} GB, too large for before_changes.")
        if source.is_symlink() or source.is_file():
            shutil.copy2(source, path, follow_symlinks=False)
        elif source.is_dir():  # A submodule.
            path.symlink_to(source)


def _in_copy(command: Command, project: Path, copy: Path, seen_as: Path) -> str:
    """A subshell keeps the session's working folder. Paths into the project would reach the changed code."""
    variables = worktree_variables(project, copy, os.environ)
    exports = (
        f"export {name}={shlex.quote(value.replace(str(copy), str(seen_as)))}; " for name, value in variables.items()
    )
    text = re.sub(rf"(?<![\w./-]){re.escape(str(project))}(?![\w.-])", lambda _: str(seen_as), command.text)
    return f"(cd {shlex.quote(str(seen_as / command.cwd.relative_to(project)))} || exit; {''.join(exports)}\n{text}\n)"
