"""The config: defaults, then the user's file, then what a project's file is allowed to change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, StringConstraints
from pydantic.alias_generators import to_snake

from tianshu_tui.config.hooks import HookSettings
from tianshu_tui.config.jsonfile import merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.config.section import Section, validated
from tianshu_tui.config.trust import Claims, verdict_on
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.events import Theme
from tianshu_tui.protocol.modes import MODE_NAMES, Mode
from tianshu_tui.protocol.values import Value


class AgentSettings(Section):
    max_turns: PositiveInt = 200
    approval: Annotated[Mode, BeforeValidator(lambda name: MODE_NAMES.get(str(name), name))] | None = None
    start: Literal["continue", "new"] = "continue"
    cross_session_enabled: bool = True
    checks: tuple[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)], ...] = ()


class GoalSettings(Section):
    max_steps: PositiveInt = 500
    max_minutes: PositiveFloat = 120
    max_usd: PositiveFloat = 10


class PermissionSettings(Section):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class CompactSettings(Section):
    enabled: bool = True
    auto_threshold: int | None = Field(default=None, ge=1000)  # Tokens; the floor catches a percentage.


class CostSettings(Section):
    currency: Literal["USD", "CNY"] = "USD"
    max_session_usd: PositiveFloat | None = None


class CheckpointSettings(Section):
    max_megabytes: PositiveInt = 2048


class WebSettings(Section):
    searxng: str | None = Field(default=None, pattern=r"^https?://\S+$")


class SkillSettings(Section):
    folders: tuple[str, ...] = ()
    from_claude: tuple[str, ...] = ()


class LanguageServer(Section):
    command: tuple[str, ...] = Field(min_length=1)
    extensions: tuple[str, ...]
    options: Json | None = None


class LspSettings(Section):
    start: Literal["ask", "always", "never"] = "ask"
    wait_seconds: float = Field(default=3, ge=0)
    servers: dict[str, LanguageServer] = Field(default_factory=dict)


class Profile(Section):
    provider: str
    model: str

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"


Routed = Literal["code_search", "review", "verify", "patch_proposal", "plan", "code_edit", "repo_summarization"]


class WorkerSettings(Section):
    """The limits are for each order."""

    profiles: dict[str, Profile] = Field(default_factory=dict)
    routing: dict[Routed, str] = Field(default_factory=dict)
    at_once: PositiveInt = 8
    max_seconds: PositiveFloat = 900
    max_steps: PositiveInt = 50
    max_cost_usd: PositiveFloat = 2


class AppSettings(Section):
    theme: Theme = "terminal"
    mouse: bool = True
    notify: bool = True


class Settings(Section):
    provider: ProviderSettings = Field(default_factory=ProviderSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    permissions: PermissionSettings = Field(default_factory=PermissionSettings)
    compact: CompactSettings = Field(default_factory=CompactSettings)
    checkpoints: CheckpointSettings = Field(default_factory=CheckpointSettings)
    cost: CostSettings = Field(default_factory=CostSettings)
    goal: GoalSettings = Field(default_factory=GoalSettings)
    keys: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    skills: SkillSettings = Field(default_factory=SkillSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    hooks: HookSettings = Field(default_factory=HookSettings)
    lsp: LspSettings = Field(default_factory=LspSettings)
    workers: WorkerSettings = Field(default_factory=WorkerSettings)
    app: AppSettings = Field(default_factory=AppSettings)


# Anyone can write a project's file, so until it is trusted it may only replace these keys, and tighten the next ones.
_HARMLESS = {"agent": ("maxTurns", "start", "checks"), "compact": ("enabled", "autoThreshold")}
_TIGHTENING = {"agent": ("approval",), "permissions": ("ask", "deny")}


class Config(Value):
    settings: Settings
    loosest_mode: Mode  # The project's limit on a mode that no flag chose.
    rule_files: dict[Path, PermissionSettings]
    warnings: tuple[str, ...]
    claims: Claims


def load_config(paths: Paths, *, trust: bool | None = None) -> Config:
    """`trust` overrides the user's saved verdict on what the project's file asks for."""
    file = paths.project_config
    user_data = read_json(paths.user_config)
    user = validated(Settings, user_data, paths.user_config)
    warnings = list(_unknown_keys(user, paths.user_config))
    rule_files = {paths.user_config: user.permissions}
    if file.resolve() == paths.user_config.resolve() or not (project_data := read_json(file)):
        return Config(user, Mode.BYPASS, rule_files, tuple(warnings), Claims(file, {}))

    project = validated(Settings, project_data, file)
    warnings += _unknown_keys(project, file)
    overrides, wanted = _split(project, user)
    claims = Claims(file, wanted)
    if wanted and (verdict_on(claims, paths) if trust is None else trust):
        overrides = merged(overrides, wanted)
        if hooks := wanted.get("hooks"):  # They run beside the user's, so that a project cannot switch a guard off.
            overrides["hooks"] = {event: [*_given(user.hooks).get(event, ()), *hooks[event]] for event in hooks}
        rule_files[file] = project.permissions
    else:
        rule_files[file] = PermissionSettings(ask=project.permissions.ask, deny=project.permissions.deny)
        warnings += [claims.skipped] if wanted else []
    settings = validated(Settings, merged(user_data, overrides), file)
    return Config(settings, project.agent.approval or Mode.BYPASS, rule_files, tuple(warnings), claims)


def _split(project: Settings, user: Settings) -> tuple[Json, Json]:
    """A project's harmless settings, and those that need trust. A key that no table names is among the latter."""
    harmless: Json = {}
    wanted: Json = {}
    for name, value in _given(project).items():
        if not isinstance(section := getattr(project, to_snake(name)), Section):
            wanted[name] = value
            continue
        for key, setting in _given(section).items():
            if key in _HARMLESS.get(name, ()):
                harmless.setdefault(name, {})[key] = setting
            elif key not in _TIGHTENING.get(name, ()):
                wanted.setdefault(name, {})[key] = setting
    mode, users_mode = project.agent.approval, user.agent.approval or Mode.DEFAULT
    if mode and mode.strictness < users_mode.strictness:
        wanted.setdefault("agent", {})["approval"] = mode.value
    return harmless, wanted


def _given(section: Section) -> Json:
    data = section.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return {key: value for key, value in data.items() if key not in (section.model_extra or ())}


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
