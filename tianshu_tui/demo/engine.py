"""Builds an engine with a temporary home and project, so that the demo touches none of the user's files."""

from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import save_settings
from tianshu_tui.demo import project
from tianshu_tui.demo.recording import NAME, RecordedModel
from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.modes import Mode

SECONDS_PER_WORD = 0.03


def demo_engine(scratch: Path, attended: bool) -> LocalEngine:
    folder, home = scratch / "shop", scratch / "home"
    project.create(folder)
    provider, _, model = NAME.partition("/")
    unused_endpoint = {"baseUrl": "http://localhost", "models": [{"id": model}]}
    save_settings(Paths.around(folder, home), {"provider": {"default": NAME, "providers": {provider: unused_endpoint}}})
    mode = Mode.DEFAULT if attended else Mode.BYPASS
    options = Options(folder=folder, home=home, attended=attended, full_screen=attended, mode=mode)
    return LocalEngine(options, lambda *_: RecordedModel(SECONDS_PER_WORD if attended else 0))
