"""The config: defaults, then the user's file, then what a project's file is allowed to change."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from tianshu_tui.config.jsonfile import merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.config.section import Section, validated
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.modes import MODE_NAMES, Mode


class AgentSettings(Section):
    max_turns: PositiveInt = 200
    approval: Annotated[Mode, BeforeValidator(lambda name: MODE_NAMES.get(str(name), name))] | None = None
    start: Literal["continue", "new"] = "continue"


class PermissionSettings(Section):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class CompactSettings(Section):
    enabled: bool = True
    auto_threshold: PositiveInt | None = None


class CostSettings(Section):
    currency: Literal["USD", "CNY"] = "USD"
    max_session_usd: PositiveFloat | None = None


class CheckpointSettings(Section):
    max_megabytes: PositiveInt = 2048


class Settings(Section):
    provider: ProviderSettings = Field(default_factory=ProviderSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    permissions: PermissionSettings = Field(default_factory=PermissionSettings)
    compact: CompactSettings = Field(default_factory=CompactSettings)
    checkpoints: CheckpointSettings = Field(default_factory=CheckpointSettings)
    cost: CostSettings = Field(default_factory=CostSettings)
    keys: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)


# Anyone can write a project's file, so it may only replace these keys, and tighten the next ones.
_HARMLESS = {"agent": ("maxTurns", "start"), "compact": ("enabled", "autoThreshold")}
_TIGHTENING = {"agent": ("approval",), "permissions": ("ask", "deny")}


@dataclass(frozen=True, slots=True)
class Config:
    settings: Settings
    loosest_mode: Mode  # The project's limit on a mode that no flag chose.
    rule_files: dict[Path, PermissionSettings]
    warnings: tuple[str, ...]


def load_config(paths: Paths) -> Config:
    user_data = read_json(paths.user_config)
    user = validated(Settings, user_data, paths.user_config)
    warnings = list(_unknown_keys(user, paths.user_config))
    rule_files = {paths.user_config: user.permissions}
    is_users_own = paths.project_config.resolve() == paths.user_config.resolve()
    if is_users_own or not (project_data := read_json(paths.project_config)):
        return Config(user, Mode.BYPASS, rule_files, tuple(warnings))

    project = validated(Settings, project_data, paths.project_config)
    warnings += _unknown_keys(project, paths.project_config)
    if ignored := list(_overreach(project)):
        warnings.append(
            f"{paths.project_config}: ignored {', '.join(ignored)}. A project cannot change providers or loosen "
            f"permissions; set that in {paths.user_config}."
        )
    harmless = project.model_dump(by_alias=True, exclude_unset=True)
    overrides = {name: _picked(harmless.get(name, {}), keys) for name, keys in _HARMLESS.items()}
    rule_files[paths.project_config] = PermissionSettings(ask=project.permissions.ask, deny=project.permissions.deny)
    settings = Settings.model_validate(merged(user_data, overrides))
    return Config(settings, project.agent.approval or Mode.BYPASS, rule_files, tuple(warnings))


def _picked(section: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in section.items() if key in keys}


def _overreach(project: Settings) -> Iterator[str]:
    for name in Settings.model_fields:
        if not isinstance(section := getattr(project, name), Section):
            yield from (f"{name}.{key}" for key in section)
            continue
        allowed = {*_HARMLESS.get(name, ()), *_TIGHTENING.get(name, ()), *(section.model_extra or ())}
        yield from (
            f"{name}.{key}" for key in section.model_dump(by_alias=True, exclude_unset=True) if key not in allowed
        )


def _unknown_keys(value: object, file: Path, where: str = "") -> Iterator[str]:
    children: list[tuple[object, object]] = []
    if isinstance(value, Section):
        yield from (f"{file}: unknown key {where}{key}, ignored." for key in value.model_extra or ())
        children = [(field.alias, getattr(value, name)) for name, field in type(value).model_fields.items()]
    elif isinstance(value, dict):
        children = list(value.items())
    elif isinstance(value, tuple):
        children = list(enumerate(value))
    for key, child in children:
        yield from _unknown_keys(child, file, f"{where}{key}.")
