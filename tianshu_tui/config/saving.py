"""Saves the user's choices. Only the keys that changed are written, and the rest of a file stays."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ConfigDict, Field

from tianshu_tui.config.jsonfile import editing_json, merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.section import ConfigSection, validated
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode

PROJECT_STATE_VERSION = 1


class TrustDecision(ConfigSection):
    digest: str
    accepted: bool


class ProjectState(ConfigSection):
    """The user's decisions about one project. This is a stored format: add fields with defaults, and rename none."""

    model_config = ConfigDict(frozen=False)

    version: int = PROJECT_STATE_VERSION
    mode: Mode | None = None
    trust: dict[str, TrustDecision] = Field(default_factory=dict)  # The keys are paths in the project.
    sandbox: list[str] = Field(default_factory=list)  # Hosts, ports, `.env`, folders and git settings.
    language_servers: list[str] = Field(default_factory=list)  # The command lines that may start.

    folders: list[str] = Field(default_factory=list)
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)


def save_settings(paths: Paths, overrides: Json) -> None:
    with editing_json(paths.user_config) as data:
        data.update(merged(data, overrides))


def read_project_state(paths: Paths) -> ProjectState:
    return _project_state(read_json(paths.project_state), paths)


@contextmanager
def editing_project_state(paths: Paths) -> Iterator[ProjectState]:
    """Yields the state as it is on disk now, under a lock, and saves it afterwards."""
    with editing_json(paths.project_state) as data:
        state = _project_state(data, paths)
        yield state
        data.update(state.model_dump(mode="json", by_alias=True), project=str(paths.project))


def _project_state(data: Json, paths: Paths) -> ProjectState:
    state = validated(ProjectState, data, paths.project_state)
    if state.version > PROJECT_STATE_VERSION:
        raise TianshuError(f"{paths.project_state} was written by a newer Tianshu. Upgrade, or remove the file.")
    return state
