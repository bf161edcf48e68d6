"""An engine with a home and a project of its own, so that the demo touches nothing of the user's."""

from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import save_settings
from tianshu_tui.demo import project
from tianshu_tui.demo.recording import NAME, Recording
from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.modes import Mode

SECONDS_PER_WORD = 0.03


def demo_engine(scratch: Path, attended: bool) -> LocalEngine:
    folder, home = scratch / "shop", scratch / "home"
    project.create(folder)
    provider, _, model = NAME.partition("/")
    never_called = {"baseUrl": "http://localhost", "models": [{"id": model}]}
    save_settings(Paths.around(folder, home), {"provider": {"default": NAME, "providers": {provider: never_called}}})
    options = Options(
        folder=folder,
        home=home,
        attended=attended,
        full_screen=attended,
        mode=Mode.DEFAULT if attended else Mode.BYPASS,
    )
    return LocalEngine(options, lambda *_: Recording(SECONDS_PER_WORD if attended else 0))
