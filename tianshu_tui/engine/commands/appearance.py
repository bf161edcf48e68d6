"""/theme and /mouse."""

from tianshu_tui.config.saving import save_settings
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import AppearanceChanged, Theme

_THEMES: dict[Theme, str] = {
    "terminal": "Your terminal's own colours",
    "dark": "Light text on a dark background",
    "light": "Dark text on a light background",
}
_MOUSE = {"on": "Scroll, fold and copy with it", "off": "Leave it to the terminal"}


async def _theme(engine: EngineState, name: str) -> None:
    question = "Which theme? The first keeps your terminal's own colours."
    name = name or await engine.dialogs.ask(question, list(_THEMES)) or ""
    if theme := next((theme for theme in _THEMES if theme == name.lower()), None):
        save_settings(engine.paths, {"app": {"theme": theme}})
        engine.emit(AppearanceChanged(theme=theme))
        engine.say(f"The theme is now {theme}.")
    elif name:
        raise TianshuError(f"There is no theme {name}. The themes are {', '.join(_THEMES)}.")
    else:
        engine.say(f"The theme is unchanged. /theme takes {', '.join(_THEMES)}.")


async def _mouse(engine: EngineState, state: str) -> None:
    if state not in _MOUSE:
        raise TianshuError("Say /mouse on, or /mouse off to leave the mouse to your terminal.")
    save_settings(engine.paths, {"app": {"mouse": state == "on"}})
    engine.emit(AppearanceChanged(mouse=state == "on"))
    engine.say("The app has the mouse: scroll, click and drag." if state == "on" else "Your terminal has the mouse.")


COMMANDS = (
    SlashCommand("theme", "Pick the colours", _theme, "[THEME]", at_once=True, choices=lambda _: dict(_THEMES.items())),
    SlashCommand("mouse", "Turn mouse support on or off", _mouse, "on|off", at_once=True, choices=lambda _: _MOUSE),
)
