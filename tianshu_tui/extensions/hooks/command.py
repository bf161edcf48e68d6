"""Running a command hook: JSON on its standard input, and an exit code and perhaps JSON back."""

import asyncio
import json
import re
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path

from tianshu_tui.base.threads import spawned, to_the_end
from tianshu_tui.config.paths import project_variables
from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.extensions.hooks.hook import Answer, HookError, answer_from, clipped
from tianshu_tui.protocol.entries import Json
from tianshu_tui.workspace.servers import end_processes
from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.program import environment, users_shell

BLOCKING_EXIT = 2
MOST_BYTES = 8 << 20
_LINGER_SECONDS = 0.2  # What a hook leaves running may hold its pipes open for good.
_PRINTING_IS_CONTEXT = ("SessionStart", "UserPromptSubmit", "PreCompact")
# These import from the folder that they run in. Only the project's tests are meant to.
_FILELESS_PYTHON = re.compile(r"\bpython[\d.]*(\s+-\w+)*\s+(-\w*c|-\w*m(?!\s*(pytest|unittest)\b)|-\s|<<)")
_QUOTED_OR_BARE_PROJECT = re.compile(
    r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)(\$\w+_PROJECT_DIR\b|\$\{\w+_PROJECT_DIR\})"""
)


class _Capture(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.printed = {1: bytearray(), 2: bytearray()}
        self.ended, self.drained = asyncio.Event(), asyncio.Event()
        self.flooded = False

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.printed[fd]) > MOST_BYTES:
            self.flooded = True
            self.ended.set()
        else:
            self.printed[fd] += data

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(command: str, project: Path, hidden: Collection[str], payload: Json, *, is_users: bool) -> Answer:
    """Cancelling it ends the command and all that it started."""
    mark = tree.new_mark()
    variables = environment(hidden, project, editors=False) | project_variables(project)
    if is_users:  # It runs in every project, trusted or not.
        variables["PATH"] = trusted_environment()["PATH"]
        variables |= {"PYTHONSAFEPATH": "1"} if _FILELESS_PYTHON.search(command) else {}
    # A file, so that the whole payload and then its end are there however and whenever the hook reads.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(json.dumps(payload, ensure_ascii=False).encode(errors="replace") + b"\n")
        stdin.seek(0)
        spawning = asyncio.get_running_loop().subprocess_exec(
            _Capture,
            *_argv(command),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=project,
            env=variables | {tree.MARK: mark},
            start_new_session=True,  # Away from the app's terminal.
        )
        process, capture = await spawned(spawning, lambda started: _end(started[0], mark))
    try:
        await capture.ended.wait()
        await asyncio.wait([drained := asyncio.create_task(capture.drained.wait())], timeout=_LINGER_SECONDS)
        drained.cancel()
    finally:
        await to_the_end(_end(process, mark))
    if capture.flooded:
        raise HookError(f"printed over {MOST_BYTES >> 20} MB")
    out, err = (capture.printed[fd].decode("utf-8-sig", errors="replace").strip() for fd in (1, 2))
    return _answer(payload["hook_event_name"], process.get_returncode(), out, err)


async def _end(process: asyncio.SubprocessTransport, mark: str) -> None:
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


def _answer(event: str, status: int | None, out: str, err: str) -> Answer:
    if status == BLOCKING_EXIT:
        return Answer("block", clipped(err or out))
    if status != 0:
        raise HookError(f"exited with {status}" + (f": {err.splitlines()[-1][:300]}" if err else ""))
    # A script may print a line of its own before its answer, and a refusal must not be lost for that.
    for text in (out, out.rpartition("\n")[2]):
        if text.startswith("{"):
            try:
                return answer_from(json.loads(text))
            except ValueError:
                continue
    if event in _PRINTING_IS_CONTEXT:
        return Answer(context=clipped(out))
    if out.startswith("{") or '"permissionDecision"' in out:
        raise HookError("printed JSON that does not parse")
    return Answer()
