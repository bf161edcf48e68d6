"""Opens a WebSocket to the server for each terminal, preview or diff that it asks for. Each is a `DialRequest`."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.protocol.workers import DialRequest
from tianshu_tui.worker.connection import WorkerConnection
from tianshu_tui.worker.diffs import current_diff
from tianshu_tui.worker.relay.direct import DirectListener
from tianshu_tui.worker.relay.pipes import CHUNK_BYTES, Pipe, send_json_line
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.workspace.git.commands import GitError

REMEMBERED_SECONDS = 20  # This is longer than the server keeps repeating a dial.

log = logging.getLogger(__name__)


class Dialler:
    def __init__(self, connection: WorkerConnection, tasks: Mapping[str, OpenTask]) -> None:
        self.dialled: list[str] = []
        self._connection = connection
        self._tasks = tasks
        self._streams: set[asyncio.Task[None]] = set()
        self._listeners: list[DirectListener] = []

    def open_streams(self, dials: tuple[DialRequest, ...]) -> None:
        for dial in dials:
            self.dialled.append(dial.id)
            asyncio.get_running_loop().call_later(REMEMBERED_SECONDS, self.dialled.remove, dial.id)
            self._streams.add(stream := asyncio.create_task(self._dial(dial)))
            stream.add_done_callback(self._streams.discard)

    async def aclose(self) -> None:
        for listener in self._listeners:
            listener.close()
        await cancel_and_wait(*self._streams)

    async def _dial(self, dial: DialRequest) -> None:
        from tianshu_tui.worker.relay.websocket import FAILURES, dialled_out

        try:
            url = f"{self._connection.url}/api/worker/dials/{dial.id}"
            async with dialled_out(url, self._connection.secret) as visitor:
                if dial.wants_diff:
                    await self._send_diff(dial, visitor)
                else:
                    await (self._serve_preview if dial.port else self._serve_terminal)(dial, visitor)
        except FAILURES as error:
            log.warning("Task %s: cannot open a WebSocket to the server (%s). Check its proxy.", dial.task, error)

    async def _send_diff(self, dial: DialRequest, reader: Pipe) -> None:
        if (task := self._tasks.get(dial.task)) and task.has_worktree:
            with suppress(GitError, OSError):  # The agent has removed a file meanwhile, say.
                diff = msgspec.json.encode(await current_diff(task.worktree, task.record.base))
                for start in range(0, len(diff), CHUNK_BYTES):
                    await reader.write(diff[start : start + CHUNK_BYTES])

    async def _serve_preview(self, dial: DialRequest, visitor: Pipe) -> None:
        if (task := self._tasks.get(dial.task)) and task.relay:
            task.used_at = time.time()
            await task.relay.previews.serve(dial.port, visitor)

    async def _serve_terminal(self, dial: DialRequest, viewer: Pipe) -> None:
        if not ((task := self._tasks.get(dial.task)) and task.has_worktree):
            return  # The page tries again.
        if not (relay := task.relay):
            await send_json_line(viewer, {"ended": "A worker on Windows has no terminals. Run it in WSL 2."})
            return
        handler = partial(relay.serve_terminal, task.folder, task.environment)
        offers = [await listener.offer(dial.origin, handler) for listener in self._direct_listeners()]
        await send_json_line(viewer, {"offers": [offer for offer in offers if offer]})
        await handler(viewer)

    def _direct_listeners(self) -> list[DirectListener]:
        if not self._listeners:
            self._listeners += [DirectListener("loopback")] if self._connection.loopback else []
            self._listeners += [DirectListener("Tailscale")] if self._connection.direct else []
        return self._listeners
