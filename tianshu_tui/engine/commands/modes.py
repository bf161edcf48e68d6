"""/mode, /plan and /accept."""

from functools import partial

from tianshu_tui.config.saving import editing_project_state
from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.policy.choose_mode import FOCUS_DESCRIPTIONS, MODE_DESCRIPTIONS, pick_mode
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import MODE_NAMES, Focus, Mode
from tianshu_tui.protocol.ops import Prompt


async def _mode(engine: EngineState, names: str) -> None:
    for name in names.split():
        if name not in MODE_NAMES and name not in FOCUS_DESCRIPTIONS:
            known = f"The modes are {', '.join(Mode)}, and the focuses {', '.join(Focus)}"
            raise TianshuError(f"There is no mode {name}. {known}.")
    for name in names.split():
        if name in MODE_NAMES:
            await _enter(MODE_NAMES[name], engine, "")
        else:
            engine.permissions.focus = Focus(name)
            engine.publish_status()
            engine.say(f"Focus {name}: {FOCUS_DESCRIPTIONS[Focus(name)]}.")
    if names:
        return
    picked = await pick_mode(engine.dialogs, engine.permissions.mode)
    await _enter(picked or engine.permissions.mode, engine, "")
    if picked:
        with editing_project_state(engine.paths) as state:
            state.mode = picked


async def _enter(mode: Mode, engine: EngineState, prompt: str) -> Prompt | None:
    engine.set_mode(mode)
    engine.say(f"Mode {mode}: {MODE_DESCRIPTIONS[mode]}.")
    return Prompt(prompt) if prompt else None


def _modes(_: EngineState) -> dict[str, str]:
    return {mode.value: meaning for mode, meaning in (*MODE_DESCRIPTIONS.items(), *FOCUS_DESCRIPTIONS.items())}


COMMANDS = (
    SlashCommand("mode", "Pick the permission mode or the focus", _mode, "[MODE]", at_once=True, choices=_modes),
    SlashCommand("plan", "Switch to plan mode: read only", partial(_enter, Mode.PLAN), "[PROMPT]", at_once=True),
    SlashCommand("accept", "Switch to acceptEdits", partial(_enter, Mode.ACCEPT_EDITS), "[PROMPT]", at_once=True),
)
