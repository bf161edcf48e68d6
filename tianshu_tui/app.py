"""The full-screen app: it draws first, then starts the engine, shows its events and sends it ops."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

import textual.screen
from textual import events
from textual.app import App
from textual.binding import BindingType
from textual.filter import LineFilter
from textual.reactive import Reactive
from textual.widget import AwaitMount, Widget

from tianshu_tui.config.jsonfile import read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Json, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import AppearanceChanged, EngineClosed, Event, SessionOpened
from tianshu_tui.protocol.ops import Op, Quit
from tianshu_tui.screens import window
from tianshu_tui.screens.keyboard import harden_input
from tianshu_tui.screens.session import SessionScreen
from tianshu_tui.widgets.keys import bound, rebind

if TYPE_CHECKING:
    from tianshu_tui.protocol.seams import Engine
    from tianshu_tui.screens.attention import Attention

# Textual leaves 1/60 s between two updates, which a typed key would wait out behind each streamed frame.
# Below half a millisecond it does not wait at all. The session's own clock paces the frames.
UPDATE_SECONDS = 1 / 4000
vars(textual.screen)["UPDATE_PERIOD"] = UPDATE_SECONDS


class TianshuApp(App[EngineClosed], inherit_bindings=False):
    TITLE = "Tianshu"
    CSS_PATH = "styles/app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    # With priority, because the draft's editor has uses of its own for some of these keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        bound("expand", "transcript('expand')", priority=True),
        bound("search", "transcript('search')", priority=True),
        bound("browse", "transcript('browse')", priority=True),
        bound("copyAnswer", "transcript('copy')", priority=True),
        bound("clearOrQuit", "transcript('unselect')", priority=True),
        bound("suspend", "suspend", priority=True),
        bound("undo", "undo"),
    ]

    theme = Reactive("ansi-dark")  # Set any later, it would have every stylesheet parsed twice.

    def __init__(self, connect: Callable[[], "Engine"], paths: Paths | None = None) -> None:
        """Without `paths` it reads no settings and keeps no draft."""
        super().__init__(window.TerminalDriver, ansi_color=True)
        self.driver: window.TerminalDriver | None = None  # The driver sets this. A headless app has none.
        self.crash: BaseException | None = None
        self._connect, self._paths = connect, paths
        self._engine: Engine | None = None
        self._engine_task: asyncio.Task[None] | None = None
        self._early_ops: list[Op] = []
        self._attention: Attention | None = None
        self._theme_filters: list[LineFilter] = []
        self._session_id = self.resumable = ""
        self.signal = 0
        config = _user_config(paths) if paths else {}
        self.settings, self._wanted_keys = _section(config, "app"), _section(config, "keys")
        self._use_theme(self.settings.get("theme"))

    def get_default_screen(self) -> SessionScreen:
        self.session = SessionScreen(self.submit)
        return self.session

    def get_line_filters(self) -> list[LineFilter]:
        return [*self._theme_filters, *super().get_line_filters()]

    def on_mount(self) -> None:
        if self._wanted_keys:
            from tianshu_tui.config.rebinding import rebound

            rebind(self, rebound(self._wanted_keys)[0])
        self.session.call_after_refresh(self._start_engine)
        self.app_resume_signal.subscribe(self, self._come_back, immediate=True)

    async def on_unmount(self) -> None:
        """After a crash too, the engine saves the session and stops its children before the process ends."""
        if self._engine_task:
            if self.return_value is None:
                self._engine_task.cancel()
            await asyncio.wait([self._engine_task])

    async def on_event(self, event: events.Event) -> None:
        if self._attention:
            self._attention.notice(event)
        if isinstance(event, events.Key | events.Paste) and not (prompt := self.session.prompt).is_mounted:
            # Typed during the launch, it has nowhere to go yet. The screen mounts later, and draws as it does.
            await AwaitMount(prompt, [prompt])
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A command that has the keyboard, or another screen, gets these keys itself."""
        session = self.session
        if self.screen is not session:
            return action == "suspend"
        if action == "transcript" and not session.transcript.display:
            return False
        if "unselect" in parameters and not session.transcript.has_selection:
            return False
        return not session.command_has_keys

    async def action_transcript(self, action: str) -> None:
        from tianshu_tui.screens.reading import act_on_transcript

        await act_on_transcript(self.session, action)

    def action_suspend(self) -> None:
        if sys.platform != "win32" and not self.is_headless:
            with self.suspend():
                window.stop_until_continued()

    def action_undo(self) -> None:
        self.session.prompt.undo()

    def copy_to_clipboard(self, text: str) -> None:
        from tianshu_tui.screens.clipboard import copy_with_programs

        super().copy_to_clipboard(text)
        self.run_worker(partial(copy_with_programs, text), thread=True)

    def leave(self, signal_number: int) -> None:
        self.signal = self.signal or signal_number
        window.silence_if_closed()
        self.submit(Quit())

    def submit(self, op: Op) -> None:
        if self._engine:
            self._engine.submit(op)
        else:
            self._early_ops.append(op)

    def _come_back(self, _: object) -> None:
        self.session.on_screen_resume()
        self.screen.refresh(layout=True)

    def _use_theme(self, theme: object) -> None:
        self._theme_filters = []
        if theme in ("dark", "light") and not self.no_color:
            from tianshu_tui.styles.themes import ThemeFilter

            self._theme_filters = [ThemeFilter(str(theme), sixteen=self.console.color_system == "standard")]

    def _start_engine(self) -> None:
        # No worker, since Textual cancels those more than once, and the second time would cut the clean-up short.
        self._engine_task = asyncio.create_task(self._run_engine())

    async def _run_engine(self) -> None:
        try:
            self._engine = await asyncio.to_thread(self._connect)
            for op in self._early_ops:
                self._engine.submit(op)
            self._settle_in()
            async with aclosing(self._engine.events()) as stream:
                async for event in stream:
                    self._show(event)
        except TianshuError as error:
            self.exit(EngineClosed(error=str(error)))
        except Exception as error:
            self._handle_exception(error)

    def _settle_in(self) -> None:
        from tianshu_tui.screens.aftermath import take_draft
        from tianshu_tui.screens.attention import Attention

        if self.settings.get("notify", True):
            self._attention = Attention(self, self.driver)
        if self._paths and (draft := take_draft(self._paths)):
            self.session.prompt.take_back(draft)

    def _show(self, event: Event) -> None:
        match event:
            case EngineClosed():
                self.exit(event)
                return
            case SessionOpened(session_id, _, history):
                self._session_id = session_id
                self.resumable = session_id if any(isinstance(entry, UserMessage) for entry in history) else ""
                # So that the first answer does not hold up the screen.
                self.run_worker(partial(import_module, "tianshu_tui.widgets.prose"), thread=True)
            case UserMessage():
                self.resumable = self._session_id
            case AppearanceChanged(theme, mouse):
                if theme:
                    self._use_theme(theme)
                    for widget in self.session.walk_children(Widget, with_self=True):
                        widget.notify_style_update()
                        widget.refresh()
                if self.driver and mouse is not None:
                    self.driver.capture_mouse(mouse)
        self.session.show(event)
        if self._attention:
            self._attention.show(event)

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or getattr(error, "error", error)  # Textual wraps a worker's exception.
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        # Textual's own report prints every local variable, and one of them may hold a key.
        self.panic()


def _user_config(paths: Paths) -> Json:
    """The first frame needs it, and cannot wait for the engine, which reports whatever is wrong with the file."""
    with suppress(TianshuError):
        return read_json(paths.user_config)
    return {}


def _section(config: Json, name: str) -> Json:
    return section if isinstance(section := config.get(name), dict) else {}


def run_app(connect: Callable[[], "Engine"], paths: Paths) -> tuple[EngineClosed, int]:
    """Once the terminal is restored, returns how the engine closed and the exit status.

    `connect` is called in a thread, after the first frame.
    """
    harden_input()
    # A key crosses three threads on its way to the screen, and waits this long for the importing one at each.
    sys.setswitchinterval(0.001)
    app = TianshuApp(connect, paths)
    closed = asyncio.run(_run(app))
    window.silence_if_closed()
    if closed and not (app.crash or app.signal or closed.error):
        return closed, 0

    from tianshu_tui.screens.aftermath import wind_up

    crash = app.crash or (None if closed else RuntimeError())
    closed = wind_up(paths, closed or EngineClosed(app.resumable), app.session.prompt.full_text, crash)
    return closed, 128 + app.signal if app.signal else 1


async def _run(app: TianshuApp) -> EngineClosed | None:
    loop = asyncio.get_running_loop()
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(number, app.leave, number)
        window.when_closed(lambda: loop.call_soon_threadsafe(app.leave, signal.SIGHUP))
    return await app.run_async(mouse=bool(app.settings.get("mouse", True)))
