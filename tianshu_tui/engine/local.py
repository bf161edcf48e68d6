"""The engine that runs on the user's machine. Ops come in, and events go out."""

import asyncio
from collections.abc import AsyncGenerator
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.base.garbage_collector import exempt_imports_from_collection
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.first_session import bring_along, first_session, opened_event
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.errors import DemoWanted, TianshuError
from tianshu_tui.protocol.events import TEXT_FIELDS, Announced, EngineClosed, Event
from tianshu_tui.protocol.ops import Op, Quit, Response, SessionOp
from tianshu_tui.session.store import SessionStore

if TYPE_CHECKING:
    from tianshu_tui.engine.dispatcher import Dispatcher
    from tianshu_tui.policy.rules import RuleSet
    from tianshu_tui.providers.models import Connect, LoadServerModels


class LocalEngine:
    def __init__(
        self, options: Options, connect: "Connect | None" = None, served: "LoadServerModels | None" = None
    ) -> None:
        """The demo passes `connect` to replace the providers. A worker passes `served` to replace the models."""
        self._options = options
        self._connect = connect
        self._served = served
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._masker = Masker(TEXT_FIELDS)
        self._dialogs = Dialogs(self._emit, options.attended)
        self._dispatcher: Dispatcher | None = None
        self._early_ops: list[SessionOp] = []
        self._quitting = asyncio.Event()
        self.granted_earlier: RuleSet | None = None  # A worker sets what the owner has allowed for the task.

    @property
    def granted(self) -> "RuleSet | None":
        """What the user has allowed for this session, once it has started."""
        return self._dispatcher.engine.permissions.granted if self._dispatcher else None

    def submit(self, op: Op) -> None:
        if isinstance(op, Quit):
            self._quitting.set()
        elif isinstance(op, Response):
            self._dialogs.resolve(op)
        elif self._dispatcher is None:
            self._early_ops.append(op)
        else:
            self._dispatcher.act_on(op)

    async def events(self) -> AsyncGenerator[Event, None]:
        running = asyncio.create_task(self._run_until_quit())
        try:
            while not isinstance(event := await self._events.get(), EngineClosed):
                yield event
            await running  # A bug's exception is raised here, after the session has been saved.
            yield event
        finally:
            self._quitting.set()
            await asyncio.wait([running])

    def _emit(self, event: Event) -> None:
        self._events.put_nowait(self._masker.mask(event))

    async def _run_until_quit(self) -> None:
        closed = EngineClosed()
        try:
            await run_until_first_ends(self._start_and_serve(), self._quitting.wait())
        except DemoWanted:
            closed = EngineClosed(wants_demo=True)
        except TianshuError as error:
            closed = EngineClosed(error=str(error))
        finally:
            try:
                if self._dispatcher:
                    await self._dispatcher.aclose()
                    session = self._dispatcher.engine.session
                    closed = replace(closed, session_id=session.stored.id if session.tally.turns else "")
            finally:
                self._emit(closed)

    async def _start_and_serve(self) -> None:
        options, paths = self._options, Paths.around(self._options.folder, self._options.home)
        store = SessionStore(paths.sessions, lambda text: self._emit(Announced(text, "warning")))
        moved = bring_along(store, paths, options.resume)
        stored, explanation = await first_session(store, options, paths, self._emit)
        try:
            self._emit(opened_event(stored, paths))
            for text in filter(None, (moved, explanation)):
                self._emit(Announced(text))
            await asyncio.sleep(0)  # The front end lays the history out, and draws it while the rest loads.
            await asyncio.to_thread(import_module, "tianshu_tui.engine.startup")
            from tianshu_tui.engine.startup import start_up

            exempt_imports_from_collection()
            self._dispatcher = await start_up(
                options, paths, store, stored, self._emit, self._dialogs, self._masker, self._connect, self._served
            )
        except BaseException:
            stored.close()
            raise
        if self.granted_earlier:
            self._dispatcher.engine.permissions.granted = self.granted_earlier
        for op in self._early_ops:
            self._dispatcher.act_on(op)
        await self._dispatcher.serve()
