from contextlib import asynccontextmanager

import pytest

from tests.app.sitting import Sitting
from tianshu_tui.app import TianshuApp
from tianshu_tui.protocol.modes import Mode


@pytest.fixture
def sit(project, model):
    """Opens the app on the real engine. Keywords are those of `Options`."""
    from tianshu_tui.engine.local import LocalEngine
    from tianshu_tui.engine.options import Options

    @asynccontextmanager
    async def open_app(mode=Mode.BYPASS, size=(80, 24), ready=None, **options):
        def connect():
            if ready:
                ready.wait(60)
            return LocalEngine(Options(folder=project, mode=mode, full_screen=True, **options))

        app = TianshuApp(connect)
        async with app.run_test(size=size) as pilot:
            user = Sitting(pilot)
            if mode and not ready:
                await user.sees("$0.")
            yield user
            await user.quits()

    return open_app
