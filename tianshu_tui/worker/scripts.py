"""Reads and runs the `[scripts]` of a repository's .tianshu/settings.toml. No script outlives the worker."""

import asyncio
import tempfile
import threading
import time
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tianshu_tui.base.parsing import InputModel, parse
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.clone import Clone
from tianshu_tui.workspace.shell import tree
from tianshu_tui.workspace.shell.process import Launch
from tianshu_tui.workspace.shell.program import spawn, users_shell

SETTINGS_PATH = ".tianshu/settings.toml"
TAIL_BYTES = 16 * 1024
_POLL_SECONDS = 0.25
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class TaskScripts:
    """This is a dataclass because pydantic parses it from the settings, and msgspec stores it in task.json."""

    setup: str = ""
    """This runs once, before the agent starts."""
    run: str = ""
    """This starts in the background after `setup`."""
    cleanup: str = ""
    """This runs when the task closes."""


class _SettingsFile(InputModel):
    scripts: TaskScripts = TaskScripts()


async def scripts_at(clone: Clone, commit: str) -> TaskScripts:
    """Reads the scripts from the commit, never from the worktree, where the agent could have rewritten them."""
    found = await clone.run("cat-file", "blob", f"{commit}:{SETTINGS_PATH}")
    try:
        return parse(_SettingsFile, tomllib.loads(found.output.decode("utf-8-sig"))).scripts
    except ValueError as error:
        raise TianshuError(f"{SETTINGS_PATH}: {error}. Mend the file, and push it.") from None


class RunningScript:
    """Starts the script at once. Processes that it leaves running live until `stop`."""

    def __init__(self, text: str, folder: Path, environment: Mapping[str, str]) -> None:
        loop = asyncio.get_running_loop()
        self._status: asyncio.Future[int] = loop.create_future()
        self._tail = b""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(loop, text, folder, environment), daemon=True)
        self._thread.start()

    @property
    def output(self) -> str:
        """The last `TAIL_BYTES` of the script's output."""
        return self._tail.decode(errors="replace").strip()

    async def status(self) -> int:
        return await asyncio.shield(self._status)

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.to_thread(self._thread.join)

    def _run(self, loop: asyncio.AbstractEventLoop, text: str, folder: Path, environment: Mapping[str, str]) -> None:
        try:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="\n", delete=False) as file:
                file.write(text)
            argv = users_shell().argv(Path(file.name))
            process = spawn(Launch(argv, environment, folder, None, False, temp_file=file.name))
        except OSError as error:
            self._tail = str(error).encode()
            loop.call_soon_threadsafe(self._status.set_result, 126)
            return

        def read() -> None:
            self._tail = (self._tail + process.read(_POLL_SECONDS))[-TAIL_BYTES:]

        try:
            while process.status is None and not self._stopping.is_set():
                read()
            loop.call_soon_threadsafe(self._status.set_result, -1 if process.status is None else process.status)
            while not self._stopping.is_set():
                read()
            tree.terminate(members := process.members(thorough=True), force=False)
            deadline = time.monotonic() + _GRACE_SECONDS
            while any(map(tree.is_alive, members)) and time.monotonic() < deadline:
                read()
            tree.terminate(members, force=True)
        finally:
            process.close()
            Path(file.name).unlink(missing_ok=True)
