"""Saving the user's choices. Only the keys that changed are written; the rest of a file stays."""

from tianshu_tui.config.jsonfile import editing_json, merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.modes import MODE_NAMES, Mode

PROJECT_STATE_VERSION = 1


def save_settings(paths: Paths, overrides: Json) -> None:
    with editing_json(paths.user_config) as data:
        data.update(merged(data, overrides))


def remembered_mode(paths: Paths) -> Mode | None:
    return MODE_NAMES.get(str(read_json(paths.project_state).get("mode")))


def remember_mode(paths: Paths, mode: Mode) -> None:
    with editing_json(paths.project_state) as state:
        state.update(version=PROJECT_STATE_VERSION, project=str(paths.project), mode=mode.value)
