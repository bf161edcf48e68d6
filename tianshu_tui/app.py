"""The full-screen app: it draws first, then starts the engine, shows its events and sends it ops."""

import asyncio
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from importlib import import_module

import textual.screen
from rich.text import Text
from textual.app import App

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import EngineClosed, SessionOpened
from tianshu_tui.protocol.ops import Op, Quit
from tianshu_tui.protocol.seams import Engine
from tianshu_tui.screens.keyboard import harden_input
from tianshu_tui.screens.session import SessionScreen

# Textual leaves 1/60 s between two updates, which a typed key would wait out behind each streamed frame.
vars(textual.screen)["UPDATE_PERIOD"] = 1 / 400


class TianshuApp(App[EngineClosed], inherit_bindings=False):
    TITLE = "Tianshu"
    CSS_PATH = "styles/app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(self, connect: Callable[[], Engine]) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self._connect = connect
        self._engine: Engine | None = None
        self._early_ops: list[Op] = []

    def get_default_screen(self) -> SessionScreen:
        self.session = SessionScreen(self.submit)
        return self.session

    def on_mount(self) -> None:
        self.session.call_after_refresh(lambda: self.run_worker(self._run_engine()))

    def submit(self, op: Op) -> None:
        if self._engine:
            self._engine.submit(op)
        else:
            self._early_ops.append(op)

    async def _run_engine(self) -> None:
        try:
            self._engine = await asyncio.to_thread(self._connect)
        except TianshuError as error:
            self.exit(EngineClosed(error=str(error)))
            return
        for op in self._early_ops:
            self._engine.submit(op)
        async with aclosing(self._engine.events()) as events:
            async for event in events:
                if isinstance(event, EngineClosed):
                    self.exit(event)
                    continue
                self.session.show(event)
                if isinstance(event, SessionOpened):
                    # So that the first answer does not hold up the screen.
                    self.run_worker(partial(import_module, "tianshu_tui.widgets.prose"), thread=True)

    def _fatal_error(self) -> None:
        # Textual's own report prints every local variable, and one of them may hold a key.
        error = getattr(self._exception, "error", self._exception)
        self.panic(Text("".join(traceback.format_exception(error))))


def run_app(connect: Callable[[], Engine]) -> EngineClosed:
    """Returns once the terminal is restored. `connect` is called in a thread, after the first frame."""

    def connect_then_collect() -> Engine:
        try:
            return connect()
        finally:
            gc.freeze()
            gc.enable()

    # What start-up allocates lives to the end, so looking through it for garbage is wasted time.
    gc.disable()
    harden_input()
    # A key crosses three threads on its way to the screen, and waits this long for the importing one at each.
    sys.setswitchinterval(0.001)
    return asyncio.run(_run(TianshuApp(connect_then_collect))) or EngineClosed(error="The app stopped unexpectedly.")


async def _run(app: TianshuApp) -> EngineClosed | None:
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, _quit, app)
    return await app.run_async()


def _quit(app: TianshuApp) -> None:
    if not os.isatty(0):
        # The terminal has closed, and writing to it would fail before the session is saved.
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)
    app.submit(Quit())
