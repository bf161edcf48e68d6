"""Describes the permission modes, and lets the user choose one."""

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import editing_project_state, read_project_state
from tianshu_tui.config.settings import Config
from tianshu_tui.protocol.interfaces import Asker
from tianshu_tui.protocol.modes import Focus, Mode

MODE_DESCRIPTIONS = {
    Mode.PLAN: "read only; nothing is changed",
    Mode.DEFAULT: "ask before edits, and commands that could change something",
    Mode.ACCEPT_EDITS: "edit the project freely; ask for what is risky",
    Mode.BYPASS: "never ask",
}
FOCUS_DESCRIPTIONS = {
    Focus.FULLSTACK: "work anywhere in the project",
    Focus.FRONTEND: "keep to the front end, and ask before crossing",
    Focus.BACKEND: "keep to the back end, and ask before crossing",
    Focus.SIMPLE: "only read and answer",
    Focus.SECURITY: "scan, report findings, then fix",
}


async def starting_mode(config: Config, paths: Paths, asker: Asker | None) -> Mode:
    """Returns the mode to start in when no flag gives one. The first start in a project asks."""
    mode = config.settings.agent.approval or read_project_state(paths).mode
    if mode is None and asker and (mode := await pick_mode(asker, Mode.ACCEPT_EDITS)):
        with editing_project_state(paths) as state:
            state.mode = mode
    return max(mode or Mode.DEFAULT, config.loosest_mode, key=lambda mode: mode.strictness)


async def pick_mode(asker: Asker, default: Mode) -> Mode | None:
    labels = {mode: f"{mode}: {meaning}" for mode, meaning in MODE_DESCRIPTIONS.items()}
    answer = await asker.ask("How should Tianshu work in this project?", list(labels.values()), default=labels[default])
    return next((mode for mode, label in labels.items() if label == answer), None)
