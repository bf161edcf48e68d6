"""The child process that runs our own engine. It reads ops on stdin until that ends, and writes events on stdout."""

import asyncio
import os
import threading
import time
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.config.trust import save_trust_decision
from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.engine.options import Options
from tianshu_tui.extensions.trust import project_claims
from tianshu_tui.network.client import httpx
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import EngineClosed, Event
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Answer, Approve, Interrupt, Prompt, Quit
from tianshu_tui.providers.backoff import retry_until_reachable
from tianshu_tui.remote.account import ServerAccess
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.models import load_models_from
from tianshu_tui.worker.event_filter import StoredEvent
from tianshu_tui.worker.instructions import TASK_INSTRUCTIONS
from tianshu_tui.worker.own.advice import for_task_owner
from tianshu_tui.worker.own.grants import SavedGrants
from tianshu_tui.worker.own.messages import Begin, Renew

ORPHAN_SECONDS = 5
_Message = Prompt | Approve | Answer | Interrupt | Quit | Renew


class LeasedServer(ServerClient):
    """Retries through an outage, since no user is there to resume the turn. The worker's watchdog sets the limit."""

    def renew(self, token: str) -> None:
        self._access = ServerAccess(self.url, token)

    async def send(self, *arguments: Any, no_read_timeout: bool = False, **how: Any) -> httpx.Response | None:
        attempt = partial(super().send, *arguments, no_read_timeout=no_read_timeout, **how)
        # Only a search is sent this way, and the model can work around its failure.
        return await (attempt() if no_read_timeout else retry_until_reachable(attempt))

    async def _access_after_refusal(self) -> ServerAccess:
        """Never falls back to the sign-in of the worker's user, who would then pay for the task."""
        return self._access


async def _serve(source: BinaryIO, sink: BinaryIO) -> None:
    import_module("tianshu_tui.engine.startup")  # It loads while the worker checks out the repository.
    if not (first := source.readline()).endswith(b"\n"):
        return
    begin = msgspec.json.decode(first, type=Begin)
    os.chdir(begin.folder)
    paths = Paths.around(Path())
    server = LeasedServer(ServerAccess(begin.url, begin.token), Credentials(paths.home))

    def handle(message: _Message) -> None:
        if isinstance(message, Renew):
            server.renew(message.token)
        else:
            engine.submit(message)

    def read_input(loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError, ValueError):  # The loop has closed, or the worker died in mid-line.
            for line in source:
                loop.call_soon_threadsafe(handle, msgspec.json.decode(line, type=_Message))
            loop.call_soon_threadsafe(handle, Quit())
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)

    _save_trust_verdict(begin, paths)
    engine = LocalEngine(_options(begin, paths), served=partial(load_models_from, server))
    grants = SavedGrants(Path(begin.grants_file))
    engine.granted_earlier = grants.rules
    threading.Thread(target=read_input, args=(asyncio.get_running_loop(),), daemon=True).start()
    async with aclosing(engine.events()) as events:
        async for event in events:
            grants.update(engine.granted)
            if isinstance(event, StoredEvent | EngineClosed):
                _write(sink, event)


def _options(begin: Begin, paths: Paths) -> Options:
    return Options(
        folder=paths.launch,
        mode=Mode.ACCEPT_EDITS,
        start="continue" if begin.continues else "new",
        model=begin.model or None,
        remote=True,
        append_system_prompt=TASK_INSTRUCTIONS,
        greets=False,
    )


def _save_trust_verdict(begin: Begin, paths: Paths) -> None:
    """With scripts on, the repository is trusted as people wrote it. The owner is asked about later changes."""
    if (begin.is_untouched or not begin.scripts) and (claims := project_claims(load_config(paths), paths)):
        save_trust_decision(claims, paths, accepted=begin.scripts)


def _write(sink: BinaryIO, event: Event) -> None:
    sink.write(dumps(for_task_owner(event)) + b"\n")
    sink.flush()


def main() -> None:
    # No process that the engine starts may inherit the pipes.
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(BrokenPipeError):
        try:
            asyncio.run(_serve(source, sink))
        except TianshuError as error:
            _write(sink, EngineClosed(error=str(error)))


if __name__ == "__main__":
    main()
