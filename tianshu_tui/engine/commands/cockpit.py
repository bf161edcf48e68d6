"""/cockpit."""

from tianshu_tui.engine.commands.command import Command
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError


async def _cockpit(engine: EngineState, name: str) -> None:
    from tianshu_tui.engine.panels import PANELS

    if not engine.services.options.full_screen:
        raise TianshuError("The cockpit needs the full-screen app. /status, /context and /cost print its figures.")
    if name and name not in PANELS:
        raise TianshuError(f"There is no panel {name}. The panels are {', '.join(PANELS)}.")
    engine.cockpit.open(name or next(iter(PANELS)))


def _panels(_: EngineState) -> dict[str, str]:
    from tianshu_tui.engine.panels import PANELS

    return {name: panel.about for name, panel in PANELS.items()}


COMMANDS = (Command("cockpit", "Show the session's live figures", _cockpit, "[PANEL]", at_once=True, choices=_panels),)
