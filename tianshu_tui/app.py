"""The full-screen app. It draws a first frame, then starts the engine, shows its events and sends it ops."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from typing import ClassVar

import textual.screen
from rich.color_triplet import ColorTriplet
from textual import events
from textual.app import App
from textual.binding import BindingType
from textual.filter import LineFilter
from textual.reactive import Reactive
from textual.widget import AwaitMount, Widget

from tianshu_tui.base.threads import run_event_loop
from tianshu_tui.config.jsonfile import read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Json, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import AppearanceChanged, EngineClosed, Event, SessionOpened
from tianshu_tui.protocol.interfaces import Engine
from tianshu_tui.protocol.ops import Op, Quit
from tianshu_tui.screens import tty
from tianshu_tui.screens.clipboard import copy_with_programs
from tianshu_tui.screens.input_parser import BackgroundReported, patch_input_parser
from tianshu_tui.screens.notifications import AwayNotifier
from tianshu_tui.screens.session import SessionScreen
from tianshu_tui.styles.tints import choose_tints
from tianshu_tui.widgets.keys import binding, rebind

# Textual leaves 1/60 s between two updates, which would delay a typed key after each streamed frame.
# Below half a millisecond it does not wait at all. `SessionScreen` limits the frame rate itself.
UPDATE_SECONDS = 1 / 4000
vars(textual.screen)["UPDATE_PERIOD"] = UPDATE_SECONDS


class TianshuApp(App[EngineClosed], inherit_bindings=False):
    TITLE = "Tianshu"
    CSS_PATH = "styles/app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    # These have priority, because the prompt's text area binds some of the same keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        binding("expand", "transcript('expand')", priority=True),
        binding("search", "transcript('search')", priority=True),
        binding("browse", "transcript('browse')", priority=True),
        binding("copyAnswer", "transcript('copy')", priority=True),
        binding("clearOrQuit", "transcript('unselect')", priority=True),
        binding("suspend", "suspend", priority=True),
        binding("undo", "undo"),
    ]

    theme = Reactive("ansi-dark")  # Setting the theme later would parse every stylesheet twice.

    def __init__(self, connect: Callable[[], "Engine"], paths: Paths | None = None) -> None:
        """Without `paths`, the app reads no settings and restores no draft."""
        super().__init__(tty.TerminalDriver, ansi_color=True)
        self.driver: tty.TerminalDriver | None = None  # The driver sets this. A headless app has none.
        self.crash: BaseException | None = None
        self._connect, self._paths = connect, paths
        self._engine: Engine | None = None
        self._engine_task: asyncio.Task[None] | None = None
        self._pending_ops: list[Op] = []
        self._notifier: AwayNotifier | None = None
        self._theme_filters: list[LineFilter] = []
        self._background: ColorTriplet | None = None
        self._session_id = self.resumable_id = ""
        self.signal = 0
        config = _user_config(paths) if paths else {}
        self.settings, self._key_settings = _section(config, "app"), _section(config, "keys")
        self._select_theme(self.settings.get("theme"))

    def get_default_screen(self) -> SessionScreen:
        self.session = SessionScreen(self.submit, self._set_window_title)
        return self.session

    def get_line_filters(self) -> list[LineFilter]:
        return [*self._theme_filters, *super().get_line_filters()]

    def on_mount(self) -> None:
        if self._key_settings:
            from tianshu_tui.config.keybindings import resolve_keybindings

            rebind(self, resolve_keybindings(self._key_settings)[0])
        if self.driver:
            self.driver.ask_for_background()
        self.session.call_after_refresh(self._start_engine)
        self.app_resume_signal.subscribe(self, self._on_resumed, immediate=True)

    def on_background_reported(self, reported: BackgroundReported) -> None:
        self._background = reported.colour
        self._select_theme(self._theme_name)
        self.session.lay_out_again()

    async def on_unmount(self) -> None:
        """After a crash too, the engine saves the session and stops its children before the process ends."""
        if self._engine_task:
            if self.return_value is None:
                self._engine_task.cancel()
            await asyncio.wait([self._engine_task])

    async def on_event(self, event: events.Event) -> None:
        if self._notifier:
            self._notifier.track_input(event)
        if isinstance(event, events.Key | events.Paste) and not (prompt := self.session.prompt).is_mounted:
            # Input that arrives during start-up has to wait until the prompt is mounted.
            await AwaitMount(prompt, [prompt])
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Disables the app's bindings while a running command or another screen needs those keys."""
        session = self.session
        if self.screen is not session:
            return action == "suspend"
        if action == "transcript" and not session.transcript.display:
            return False
        if "unselect" in parameters and not session.transcript.has_selection:
            return False
        return not session.command_has_keys

    async def action_transcript(self, action: str) -> None:
        from tianshu_tui.screens.transcript_actions import run_transcript_action

        await run_transcript_action(self.session, action)

    def action_suspend(self) -> None:
        if sys.platform != "win32" and not self.is_headless:
            with self.suspend():
                tty.stop_until_continued()

    def action_undo(self) -> None:
        self.session.prompt.undo()

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(text)
        self.run_worker(partial(copy_with_programs, text), thread=True)

    def quit_on_signal(self, signal_number: int) -> None:
        self.signal = self.signal or signal_number
        tty.silence_if_closed()
        self.submit(Quit())

    def submit(self, op: Op) -> None:
        if self._engine:
            self._engine.submit(op)
        else:
            self._pending_ops.append(op)

    def _set_window_title(self, title: str) -> None:
        if self.driver:
            self.driver.set_title(title)

    def _on_resumed(self, _: object) -> None:
        self.session.on_screen_resume()
        self.screen.refresh(layout=True)

    def _select_theme(self, theme: object) -> None:
        self._theme_name, self._theme_filters, background = theme, [], self._background
        if theme in ("dark", "light") and not self.no_color:
            from tianshu_tui.styles.themes import ThemeFilter, background_of

            background = background_of(str(theme))
            self._theme_filters = [ThemeFilter(str(theme), sixteen=self.console.color_system == "standard")]
        choose_tints(background, None if self.no_color else self.console.color_system)

    def _start_engine(self) -> None:
        # From Python 3.12, Textual makes each task start inside `create_task`. The engine counts on storing it first.
        asyncio.get_running_loop().set_task_factory(None)
        # This is not a worker: Textual cancels those more than once, which would interrupt the engine's clean-up.
        self._engine_task = asyncio.create_task(self._run_engine())

    async def _run_engine(self) -> None:
        try:
            self._engine = await asyncio.to_thread(self._connect)
            for op in self._pending_ops:
                self._engine.submit(op)
            self._finish_startup()
            async with aclosing(self._engine.events()) as stream:
                async for event in stream:
                    if isinstance(event, SessionOpened):
                        await self.session.transcript.prepare(event)
                    self._show(event)
        except TianshuError as error:
            self.exit(EngineClosed(error=str(error)))
        except Exception as error:
            self._handle_exception(error)

    def _finish_startup(self) -> None:
        from tianshu_tui.screens.crash_report import take_draft

        if self.settings.get("notify", True):
            self._notifier = AwayNotifier(self, self.driver)
        if self._paths and (draft := take_draft(self._paths)):
            self.session.prompt.prepend_draft(draft)

    def _show(self, event: Event) -> None:
        match event:
            case EngineClosed():
                self.exit(event)
                return
            case SessionOpened(session_id, _, history):
                self._session_id = session_id
                self.resumable_id = session_id if any(isinstance(entry, UserMessage) for entry in history) else ""
                # Importing the Markdown parser now keeps the first answer from blocking the screen.
                self.run_worker(partial(import_module, "tianshu_tui.widgets.markdown"), thread=True)
            case UserMessage():
                self.resumable_id = self._session_id
            case AppearanceChanged(theme, mouse):
                if theme:
                    self._select_theme(theme)
                    self.session.lay_out_again()
                    for widget in self.session.walk_children(Widget, with_self=True):
                        widget.notify_style_update()
                        widget.refresh()
                if self.driver and mouse is not None:
                    self.driver.capture_mouse(mouse)
        self.session.show(event)
        if self._notifier:
            self._notifier.show(event)

    def _handle_exception(self, error: Exception) -> None:
        self.crash = self.crash or getattr(error, "error", error)  # Textual wraps a worker's exception.
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        # Textual's own report prints every local variable, and one of them may hold an API key.
        self.panic()


def _user_config(paths: Paths) -> Json:
    """Reads the settings for the first frame. Errors are ignored here, because the engine reports them later."""
    with suppress(TianshuError):
        return read_json(paths.user_config)
    return {}


def _section(config: Json, name: str) -> Json:
    return section if isinstance(section := config.get(name), dict) else {}


def run_app(connect: Callable[[], "Engine"], paths: Paths) -> tuple[EngineClosed, int]:
    """Once the terminal is restored, returns how the engine closed and the exit status.

    `connect` is called in a thread, after the first frame.
    """
    patch_input_parser()
    # A key press passes through three threads, and each waits this long for the thread that imports the engine.
    sys.setswitchinterval(0.001)
    app = TianshuApp(connect, paths)
    closed = run_event_loop(_run(app))
    tty.silence_if_closed()
    if closed and not (app.crash or app.signal or closed.error):
        return closed, 0

    from tianshu_tui.screens.crash_report import save_after_failure

    crash = app.crash or (None if closed else RuntimeError())
    closed = save_after_failure(paths, closed or EngineClosed(app.resumable_id), app.session.unsent_text, crash)
    return closed, 128 + app.signal if app.signal else 1


async def _run(app: TianshuApp) -> EngineClosed | None:
    loop = asyncio.get_running_loop()
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(number, app.quit_on_signal, number)
        tty.when_closed(lambda: loop.call_soon_threadsafe(app.quit_on_signal, signal.SIGHUP))
    return await app.run_async(mouse=bool(app.settings.get("mouse", True)))
