"""A session's shell: its working folder, its foreground command and its jobs."""

import asyncio
import os
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import CallContext, Command, Interrupted, Output
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.shell.check_commands import CheckHandling, handling_of
from tianshu_tui.workspace.shell.jobs import MAX_RUNNING, BackgroundJobs
from tianshu_tui.workspace.shell.process import Launch, TerminalSize
from tianshu_tui.workspace.shell.program import environment, spawn, users_shell
from tianshu_tui.workspace.shell.report import exit_notes, job_note, survivor_notes, with_notes
from tianshu_tui.workspace.shell.run import CommandRun
from tianshu_tui.workspace.shell.script_file import ScriptFile

DEFAULT_TIMEOUT_SECONDS = 120
_JOB_START_SECONDS = 0.3  # Long enough to report a mistyped command at once, which saves a request.


class Shell:
    def __init__(
        self,
        paths: Paths,
        hidden_variables: Collection[str],
        *,
        attended: bool = False,
        sandbox: Sandbox | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """`attended` says that somebody can type into a foreground command."""
        self.jobs = BackgroundJobs(self._explain)
        self._sandbox = sandbox
        self._project = paths.project
        self._folder = paths.launch
        self._hidden_variables = hidden_variables
        self._own_variables = dict(variables or {})
        self._attended = attended
        self._program = users_shell()
        self._size = TerminalSize(120, 40)
        self._runs: list[CommandRun] = []
        self._foreground: list[CommandRun] = []

    @property
    def description(self) -> str:
        return self._program.name

    @property
    def cwd(self) -> Path:
        """Where the next command starts."""
        return self._folder if os.path.isdir(self._folder) else self._project

    def sibling(self, paths: Paths, sandbox: Sandbox | None, variables: Mapping[str, str]) -> "Shell":
        """Returns a shell for a subagent, with its own commands and jobs."""
        if paths.project == self._project:
            paths = replace(paths, launch=self._folder)
        other = Shell(paths, self._hidden_variables, sandbox=sandbox, variables=variables)
        other.resize(self._size.columns, self._size.rows)
        return other

    def resize(self, columns: int, rows: int) -> None:
        # Programs cut their lines to fit, so a very narrow pane would cost the model information.
        self._size = TerminalSize(min(max(columns, 40), 1000), min(max(rows, 5), 1000))
        for run in self._foreground:
            run.size = self._size

    def type(self, text: str) -> None:
        for run in self._foreground[-1:]:
            run.keyboard.type(text.encode(errors="replace"))

    def interrupt(self) -> bool:
        """Ends the foreground command. False if there is none, or it is being ended already."""
        running = [run for run in self._foreground if not run.stopped]
        for run in running:
            run.stop()
        return bool(running)

    async def aclose(self) -> None:
        for run in self._runs:
            run.stop()
        for run in self._runs:
            await run.ended.wait()

    async def run(
        self, command: Command, context: CallContext, timeout_s: float | None = None, *, may_outlast: bool = False
    ) -> Output:
        """With `may_outlast`, a command that reaches its timeout becomes a job instead of being ended."""
        timeout_s = timeout_s or DEFAULT_TIMEOUT_SECONDS
        began = time.monotonic()
        notes = self._reset_missing_folder()
        may_outlast = may_outlast and self.jobs.running() < MAX_RUNNING
        run = await self._start(command, context, timeout_s, background=False, may_outlast=may_outlast)
        cancelled = await self._wait_in_foreground(run)
        decisions = self._sandbox.grants.take_decisions() if self._sandbox else ()
        if run.outlasted.is_set() and not run.stopped:
            number = self.jobs.add(command.text, run)
            notes.append(job_note(run, number, timeout_s))
            return Output(
                with_notes(await run.take_text(), notes), f"goes on as job {number}", facts=decisions, job=number
            )
        notes += exit_notes(run, timeout_s) + survivor_notes(run)
        if run.left_children and not run.stopped:
            notes.append(f"What it left running is job {self.jobs.add(command.text, run)}.")
        notes += self._change_folder(run.script.last_folder or command.cwd, command.cwd)
        summary = f"{run.stopped or f'exit {run.status or run.piped_failure}'} · {time.monotonic() - began:.1f} s"
        text = await run.take_text()
        text = with_notes(text, notes + self._explain(run, text))
        code = None if run.stopped else run.status
        failed = run.stopped != "left watching" and bool(run.stopped or run.status or run.piped_failure)
        output = Output(text, summary, failed=failed, exit_code=code, facts=decisions)
        output = replace(output, piped_codes=run.script.piped_codes)
        if cancelled:
            raise Interrupted(output)
        return output

    async def start_job(self, command: Command, context: CallContext, timeout_s: float | None = None) -> Output:
        self.jobs.check_limit()
        notes = self._reset_missing_folder()
        number = self.jobs.add(command.text, await self._start(command, context, timeout_s, background=True))
        first = await self.jobs.read(number, _JOB_START_SECONDS, until_exit=True)
        return replace(first, text=with_notes(first.text, notes), summary=f"job {number} · {first.summary}")

    async def _start(
        self,
        command: Command,
        context: CallContext,
        timeout_s: float | None,
        *,
        background: bool,
        may_outlast: bool = False,
    ) -> CommandRun:
        is_plain = context.own or self._program.name == "PowerShell"
        handling = CheckHandling() if is_plain else await handling_of(command)
        attended = self._attended and not background
        sandbox = self._sandbox if context.sandboxed else None
        assert sandbox or not context.sandboxed
        terminal = None if os.environ.get("TIANSHU_NO_PTY", "") not in ("", "0") else self._size
        # A wait for input can only be detected on Linux. Jobs keep stdin open, since watchers like esbuild exit at EOF.
        keyboard = attended or background or sys.platform == "linux"
        keyboard &= background or not handling.piped  # Behind a pipe, nobody would see that a check began to watch.
        shielded = bool(sandbox) and sys.platform == "linux"
        try:
            with ExitStack() as on_failure:
                script = ScriptFile(command.text, sandbox.scripts if sandbox else None, handling.piped)
                on_failure.callback(script.collect)
                argv = self._program.argv(script.path)
                variables = environment(self._hidden_variables, command.cwd, editors=attended and context.own)
                variables |= self._own_variables
                if sandbox:
                    wrapper, variables = await sandbox.enter(
                        command.cwd, script.path, variables, read_only=context.read_only
                    )
                    on_failure.callback(sandbox.leave)
                    argv = wrapper + argv
                temp_file = "" if sandbox else str(script.path)  # The sandbox deletes its own files.
                process = spawn(Launch(argv, variables, command.cwd, terminal, keyboard, shielded, temp_file))
                on_failure.pop_all()
        except OSError as error:
            raise ToolError(f"The command could not be started: {error}") from error
        run = CommandRun(process, script, self._size, context, attended=attended, folds=handling.folds)
        if sandbox:
            run.on_end.append(sandbox.leave)
        run.start(timeout_s, background=background, may_outlast=may_outlast, handling=handling)
        self._runs = [*(other for other in self._runs if not other.ended.is_set()), run]
        return run

    async def _wait_in_foreground(self, run: CommandRun) -> bool:
        """Waits for a foreground command, and says whether the turn was cancelled meanwhile."""
        self._foreground.append(run)
        try:
            await run_until_first_ends(run.returned.wait(), run.outlasted.wait())
            if run.stopped:
                await run.ended.wait()
        except asyncio.CancelledError:
            run.stop()
            await run.ended.wait()
            return True
        finally:
            self._foreground.remove(run)
        return False

    def _explain(self, run: CommandRun, text: str) -> list[str]:
        return (
            self._sandbox.explain(text, failed=bool(run.status or run.piped_failure))
            if self._sandbox and run.sandboxed
            else []
        )

    def _reset_missing_folder(self) -> list[str]:
        previous, self._folder = self._folder, self.cwd
        return [] if previous == self._folder else [f"{previous} no longer exists, so this ran in {self._folder}."]

    def _change_folder(self, folder: Path, started_in: Path) -> list[str]:
        if folder != started_in:
            self._folder = folder
        if self.cwd != self._folder:
            return [f"The working folder no longer exists. The next command starts in {self.cwd}."]
        return [] if folder == started_in else [f"The working folder is now {folder}."]
