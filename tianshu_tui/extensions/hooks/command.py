"""Runs a command hook, which reads JSON on standard input and answers with an exit code and optional JSON."""

import asyncio
import json
import re
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.base.threads import defer_cancellation, spawn_with_cleanup
from tianshu_tui.config.paths import project_variables
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.extensions.hooks.hook import HookError, HookResult, parse_hook_output, truncate
from tianshu_tui.protocol.entries import Json
from tianshu_tui.workspace.servers import end_processes
from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.program import environment, users_shell

BLOCKING_EXIT = 2
MAX_OUTPUT_BYTES = 8 << 20
_DRAIN_SECONDS = 0.2  # A hook's background process may keep the pipes open forever.
_STDOUT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit", "PreCompact")
# Python run in these ways imports from the working folder, which only the project's tests should do.
_FILELESS_PYTHON = re.compile(r"\bpython[\d.]*(\s+-\w+)*\s+(-\w*c|-\w*m(?!\s*(pytest|unittest)\b)|-\s|<<)")
_QUOTED_OR_BARE_PROJECT = re.compile(
    r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)(\$\w+_PROJECT_DIR\b|\$\{\w+_PROJECT_DIR\})"""
)


class _HookOutputCapture(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.printed = {1: bytearray(), 2: bytearray()}
        self.ended, self.drained = asyncio.Event(), asyncio.Event()
        self.overflowed = False

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.printed[fd]) > MAX_OUTPUT_BYTES:
            self.overflowed = True
            self.ended.set()
        else:
            self.printed[fd] += data

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(
    command: str, project: Path, hidden: Collection[str], payload: Json, *, is_users: bool
) -> HookResult:
    """Cancelling this kills the command and every process that it started."""
    mark = tree.new_mark()
    variables = environment(hidden, project, editors=False) | project_variables(project)
    if is_users:  # The user's own hook runs in every project, trusted or not.
        variables["PATH"] = trusted_environment()["PATH"]
        variables |= {"PYTHONSAFEPATH": "1"} if _FILELESS_PYTHON.search(command) else {}
    # Stdin is a file, so that the hook gets the whole payload and then EOF, however and whenever it reads.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(payload, ensure_ascii=False).encode(errors="replace") + b"\n")
        stdin.seek(0)
        spawning = asyncio.get_running_loop().subprocess_exec(
            _HookOutputCapture,
            *_argv(command),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=project,
            env=variables | {tree.MARK: mark},
            start_new_session=True,  # Detaches it from the app's terminal.
        )
        process, capture = await spawn_with_cleanup(spawning, lambda started: _terminate(started[0], mark))
    try:
        await capture.ended.wait()
        await asyncio.wait([drained := asyncio.create_task(capture.drained.wait())], timeout=_DRAIN_SECONDS)
        drained.cancel()
    finally:
        await defer_cancellation(_terminate(process, mark))
    if capture.overflowed:
        raise HookError(f"printed over {MAX_OUTPUT_BYTES >> 20} MB")
    out, err = (capture.printed[fd].decode("utf-8-sig", errors="replace").strip() for fd in (1, 2))
    return _parse_result(payload["hook_event_name"], process.get_returncode(), out, err)


async def _terminate(process: asyncio.SubprocessTransport, mark: str) -> None:
    if process.get_returncode() is None:
        await asyncio.to_thread(end_processes, mark)
    process.close()


def _argv(command: str) -> list[str]:
    shell = users_shell()
    if shell.name == "PowerShell":
        return [shell.path, "-NoProfile", "-NonInteractive", "-Command", command]
    # People leave the variable unquoted, which works until a project's path has a space.
    command = _QUOTED_OR_BARE_PROJECT.sub(lambda match: f'"{match[1]}"' if match[1] else match[0], command)
    return [shell.path if shell.name == "bash" else "/bin/sh", "-c", command]


def _parse_result(event: str, status: int | None, out: str, err: str) -> HookResult:
    if status == BLOCKING_EXIT:
        return HookResult("block", truncate(err or out))
    if status != 0:
        raise HookError(f"exited with {status}" + (f": {err.splitlines()[-1][:300]}" if err else ""))
    # A script may print other lines before its JSON, and that must not lose a refusal.
    for text in (out, out.rpartition("\n")[2]):
        if text.startswith("{"):
            try:
                return parse_hook_output(json.loads(text))
            except ValueError:
                continue
    if event in _STDOUT_IS_CONTEXT:
        return HookResult(context=truncate(out))
    if out.startswith("{") or '"permissionDecision"' in out:
        raise HookError("printed JSON that does not parse")
    return HookResult()
