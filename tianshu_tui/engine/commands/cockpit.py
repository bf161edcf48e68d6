"""/cockpit opens a panel."""

from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.panels import PANELS
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import OpenPanel


async def _cockpit(engine: EngineState, name: str) -> OpenPanel:
    if not engine.options.full_screen:
        raise TianshuError("The cockpit needs the full-screen app. /status, /context and /cost print its figures.")
    if name and name not in PANELS:
        raise TianshuError(f"There is no panel {name}. The panels are {', '.join(PANELS)}.")
    return OpenPanel(name or next(iter(PANELS)))


def _panels(_: EngineState) -> dict[str, str]:
    return {name: panel.about for name, panel in PANELS.items()}


COMMANDS = (
    SlashCommand("cockpit", "Show the session's live figures", _cockpit, "[PANEL]", at_once=True, choices=_panels),
)
