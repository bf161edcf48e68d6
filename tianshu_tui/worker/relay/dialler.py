"""Makes the dials that the server asks for."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from tianshu_tui.base.cancellation import stop
from tianshu_tui.protocol.workers import Dial
from tianshu_tui.worker.connection import Connection
from tianshu_tui.worker.publishing import work_so_far
from tianshu_tui.worker.relay.pipes import CHUNK_BYTES, Pipe, tell
from tianshu_tui.worker.task import OpenTask
from tianshu_tui.workspace.git.running import GitError

if TYPE_CHECKING:
    from tianshu_tui.worker.relay.direct import Entrance

REMEMBERED_SECONDS = 20  # Longer than the server asks for one.

log = logging.getLogger(__name__)


class Dialler:
    def __init__(self, connection: Connection, tasks: Mapping[str, OpenTask]) -> None:
        self.dialled: list[str] = []
        self._connection = connection
        self._tasks = tasks
        self._streams: set[asyncio.Task[None]] = set()
        self._entrances: list[Entrance] = []

    def obey(self, dials: tuple[Dial, ...]) -> None:
        for dial in dials:
            self.dialled.append(dial.id)
            asyncio.get_running_loop().call_later(REMEMBERED_SECONDS, self.dialled.remove, dial.id)
            self._streams.add(stream := asyncio.create_task(self._dial(dial)))
            stream.add_done_callback(self._streams.discard)

    async def aclose(self) -> None:
        for entrance in self._entrances:
            entrance.close()
        await stop(*self._streams)

    async def _dial(self, dial: Dial) -> None:
        from tianshu_tui.worker.relay.websocket import FAILURES, dialled_out

        try:
            url = f"{self._connection.url}/api/worker/dials/{dial.id}"
            async with dialled_out(url, self._connection.secret) as visitor:
                if dial.wants_diff:
                    await self._show_work(dial, visitor)
                else:
                    await (self._show_preview if dial.port else self._show_terminal)(dial, visitor)
        except FAILURES as error:
            log.warning("Task %s: cannot open a WebSocket to the server (%s). Check its proxy.", dial.task, error)

    async def _show_work(self, dial: Dial, reader: Pipe) -> None:
        if (task := self._tasks.get(dial.task)) and task.is_ready:
            with suppress(GitError, OSError):  # The agent has removed a file meanwhile, say.
                diff = msgspec.json.encode(await work_so_far(task.worktree, task.record.base))
                for start in range(0, len(diff), CHUNK_BYTES):
                    await reader.write(diff[start : start + CHUNK_BYTES])

    async def _show_preview(self, dial: Dial, visitor: Pipe) -> None:
        if (task := self._tasks.get(dial.task)) and task.access:
            task.used_at = time.time()
            await task.access.previews.attend(dial.port, visitor)

    async def _show_terminal(self, dial: Dial, viewer: Pipe) -> None:
        if not ((task := self._tasks.get(dial.task)) and task.is_ready):
            return  # The page tries again.
        if not (access := task.access):
            await tell(viewer, {"ended": "A worker on Windows has no terminals. Run it in WSL 2."})
            return
        offers = [await entrance.offer(dial.origin, access.show_terminal) for entrance in self._direct_entrances()]
        await tell(viewer, {"offers": [offer for offer in offers if offer]})
        await access.show_terminal(viewer)

    def _direct_entrances(self) -> "list[Entrance]":
        from tianshu_tui.worker.relay.direct import Entrance

        if not self._entrances:
            self._entrances += [Entrance("loopback")] if self._connection.loopback else []
            self._entrances += [Entrance("Tailscale")] if self._connection.direct else []
        return self._entrances
