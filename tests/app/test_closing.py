"""Textual takes a screen's widgets away first, and only then stops its workers and tells the app."""

import asyncio

from textual.widget import Widget
from textual.worker import WorkerState

from tests.app.sitting import Sitting
from tests.support.waiting import soon
from tianshu_tui.app import TianshuApp
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import SessionOpened


class Straggler(Widget):
    """The last widget to go. It holds the screen half closed for as long as `meanwhile` takes."""

    def __init__(self, meanwhile):
        super().__init__()
        self._meanwhile = meanwhile

    async def on_unmount(self):
        await soon(lambda: list(self.parent.children) == [self])
        await self._meanwhile()


class SlowToClose:
    """An engine that has one more event, and whose clean-up lasts at least until the app tells it to stop."""

    def __init__(self):
        self.may_go_on, self.went_on = asyncio.Event(), asyncio.Event()
        self.closed = False

    def submit(self, op):
        pass

    async def events(self):
        try:
            yield SessionOpened("id", "shop", ())
            await self.may_go_on.wait()
            self.went_on.set()
            yield TurnEnded("interrupted")
            await asyncio.Event().wait()
        finally:
            await soon(asyncio.current_task().cancelling)
            self.closed = True


async def test_a_frame_that_falls_due_while_the_screen_closes_is_not_painted():
    app = TianshuApp(SlowToClose)

    async def let_a_frame_fall_due():
        [clock] = [worker for worker in app.workers if worker.node is app.session]
        app.session.on_terminal_pane_changed()
        await soon(lambda: clock.state is not WorkerState.RUNNING or not app.session._needs_paint.is_set())

    async with app.run_test() as pilot:
        await Sitting(pilot).sees("shop")
        await app.session.mount(Straggler(let_a_frame_fall_due))

    assert app.crash is None


async def test_an_event_that_comes_while_a_crash_closes_the_screen_does_not_cut_the_clean_up_short():
    engine = SlowToClose()

    async def let_an_event_come():
        engine.may_go_on.set()
        await engine.went_on.wait()

    async def crash(pilot):
        await Sitting(pilot).sees("shop")
        await app.session.mount(Straggler(let_an_event_come))
        app.call_later(lambda: 1 / 0)

    app = TianshuApp(lambda: engine)
    await app.run_async(headless=True, auto_pilot=crash)

    assert isinstance(app.crash, ZeroDivisionError)
    assert engine.closed
