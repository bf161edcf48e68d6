"""Loads the config: the defaults, then the user's file, then what a project's file is allowed to change."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from tianshu_tui.base.parsing import NonBlank, unknown_keys
from tianshu_tui.base.values import Value
from tianshu_tui.config.hooks import HookSettings
from tianshu_tui.config.jsonfile import merged, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.config.scripts import script_digests
from tianshu_tui.config.section import ConfigSection, WebAddress, validated
from tianshu_tui.config.server import ServerSettings
from tianshu_tui.config.trust import TrustRequest, saved_trust_decision
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Theme
from tianshu_tui.protocol.modes import Mode


class AgentSettings(ConfigSection):
    max_turns: PositiveInt = 200
    """A turn stops after this many steps."""
    wait_seconds: PositiveFloat = 600
    """A headless run, a subagent or a goal waits this long for a command that became a background job."""
    approval: Mode | None = None
    """Sessions start in this permission mode. If it is unset, each project remembers your choice."""
    start: Literal["continue", "new"] = "continue"
    """A plain `tianshu` continues the latest session, or starts a new one."""
    cross_session_enabled: bool = True
    """The agent remembers facts from one session to the next."""
    checks: tuple[NonBlank, ...] = ()
    """These commands must pass before a change counts as verified."""


class GoalSettings(ConfigSection):
    max_steps: PositiveInt = 500
    """A goal stops after this many steps."""
    max_minutes: PositiveFloat = 120
    """A goal stops after this many minutes."""
    max_usd: PositiveFloat = 10
    """A goal stops when it has cost this many dollars."""


class PermissionSettings(ConfigSection):
    allow: tuple[str, ...] = ()
    """Calls that match these rules run without a question."""
    ask: tuple[str, ...] = ()
    """Calls that match these rules ask first."""
    deny: tuple[str, ...] = ()
    """Calls that match these rules are refused."""


class CompactSettings(ConfigSection):
    enabled: bool = True
    """Tianshu summarises a long history without waiting for `/compact`."""
    auto_threshold: Annotated[int, Field(ge=1000)] | None = None  # The minimum catches a percentage.
    """Compaction starts at this many tokens. If it is unset, that is 80% of the window, up to 200,000."""


class CostSettings(ConfigSection):
    currency: Literal["USD", "CNY"] = "USD"
    """Costs are shown in this currency."""
    max_session_usd: PositiveFloat | None = None
    """A session stops before it spends more dollars than this."""
    keep_warm: bool = True
    """Tianshu sends small requests during a pause, to keep the provider's cache."""


class CheckpointSettings(ConfigSection):
    max_megabytes: PositiveInt = 2048
    """All checkpoints together may use this much disk space."""


class WebSettings(ConfigSection):
    searxng: WebAddress | None = None
    """Web searches go to the SearXNG server at this address."""


class SkillSettings(ConfigSection):
    folders: tuple[str, ...] = ()
    """Tianshu also finds skills in these folders."""
    from_claude: tuple[str, ...] = ()
    """Tianshu also offers the skills with these names from `~/.claude/skills`."""


class LanguageServer(ConfigSection):
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """This program and its arguments start the server."""
    extensions: tuple[str, ...]
    """It serves files with these endings, such as `.zig`."""
    options: Json | None = None
    """It receives these as `initializationOptions`."""


class LspSettings(ConfigSection):
    start: Literal["ask", "always", "never"] = "ask"
    """This decides whether language servers start."""
    wait_seconds: Annotated[float, Field(ge=0)] = 3
    """An edit waits this long for a language server to report new errors."""
    servers: dict[str, LanguageServer] = Field(default_factory=dict)
    """These add language servers, or replace built-in ones of the same name."""


class Profile(ConfigSection):
    provider: str
    """This names the provider."""
    model: str
    """This is the model's id."""

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"


RoutedTask = Literal["code_search", "review", "verify", "patch_proposal", "plan", "code_edit", "repo_summarization"]


class WorkerSettings(ConfigSection):
    """The settings of subagents. Each `max_` limit applies to one order."""

    profiles: dict[str, Profile] = Field(default_factory=dict)
    """These name the models that subagents may use. Without any, they use the session's model."""
    routing: dict[RoutedTask, str] = Field(default_factory=dict)
    """This maps a kind of work to a profile."""
    search_on_small_model: bool = False
    """Subagents search code with the provider's small model."""
    at_once: PositiveInt = 8
    """This many subagents may work at the same time."""
    max_seconds: PositiveFloat = 900
    """A subagent stops after this long, not counting waits for you."""
    max_steps: PositiveInt = 50
    """A subagent stops after this many steps."""
    max_cost_usd: PositiveFloat = 2
    """A subagent stops when it has cost this many dollars."""

    def require_profile(self, name: str, named_by: str) -> Profile:
        if name not in self.profiles:
            known = ", ".join(self.profiles) or "none"
            raise TianshuError(f"{named_by} names the unknown profile {name}. workers.profiles has {known}.")
        return self.profiles[name]


class Seat(ConfigSection):
    focus: str = ""
    """The seat pays attention to this subject."""
    profile: str = ""
    """It uses this model from `workers.profiles`."""


class CouncilSettings(ConfigSection):
    seats: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,40}\Z")], Seat] = Field(default_factory=dict)
    """These replace the council's seats, which are architect, tester and skeptic."""


class AppSettings(ConfigSection):
    theme: Theme = "terminal"
    """The app uses these colours."""
    mouse: bool = True
    """The app handles the mouse. Otherwise your terminal does."""
    notify: bool = True
    """The app rings and sends a notification if it needs you while you are away."""


# An instance as the default would build a second validator for each section, on import.
_DEFAULTS = Field({}, validate_default=True)


class Settings(ConfigSection):
    provider: ProviderSettings = _DEFAULTS
    agent: AgentSettings = _DEFAULTS
    permissions: PermissionSettings = _DEFAULTS
    compact: CompactSettings = _DEFAULTS
    checkpoints: CheckpointSettings = _DEFAULTS
    cost: CostSettings = _DEFAULTS
    goal: GoalSettings = _DEFAULTS
    keys: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    """This gives an action of the app a key, or a list of keys."""
    skills: SkillSettings = _DEFAULTS
    web: WebSettings = _DEFAULTS
    hooks: HookSettings = _DEFAULTS
    lsp: LspSettings = _DEFAULTS
    workers: WorkerSettings = _DEFAULTS
    council: CouncilSettings = _DEFAULTS
    app: AppSettings = _DEFAULTS
    server: ServerSettings = _DEFAULTS


# Anyone can write a project's file, so until it is trusted it may only replace these keys, and tighten the next ones.
HARMLESS_KEYS = {"agent": ("maxTurns", "start", "checks"), "compact": ("enabled", "autoThreshold")}
TIGHTENING_KEYS = {"agent": ("approval",), "permissions": ("ask", "deny")}


class Config(Value):
    settings: Settings
    loosest_mode: Mode  # The project allows no looser mode, unless a flag chooses one.
    rule_files: dict[Path, PermissionSettings]
    warnings: tuple[str, ...]
    trust_request: TrustRequest
    users_hooks: HookSettings


def load_config(paths: Paths, *, trust: bool | None = None) -> Config:
    """`trust` overrides the user's saved decision on what the project's file asks for."""
    file = paths.project_config
    user_data = read_json(paths.user_config)
    user = validated(Settings, user_data, paths.user_config)
    warnings = _unknown_key_warnings(user_data, paths.user_config)
    rule_files = {paths.user_config: user.permissions}
    if file.resolve() == paths.user_config.resolve() or not (project_data := read_json(file)):
        return Config(user, Mode.BYPASS, rule_files, tuple(warnings), TrustRequest(file, {}), user.hooks)

    project = validated(Settings, project_data, file)
    warnings += _unknown_key_warnings(project_data, file)
    overrides, wanted = _split_by_trust(project_data, project, user)
    commands = [hook.command for _, group in project.hooks.groups for hook in group.hooks]
    key_commands = {name: it.api_key_command for name, it in project.provider.providers.items() if it.api_key_command}
    commands += key_commands.values()
    request = TrustRequest(file, wanted, tuple(script_digests(commands, paths.project).items()))
    if wanted and (saved_trust_decision(request, paths) if trust is None else trust):
        overrides = merged(overrides, wanted)
        if hooks := wanted.get("hooks"):  # They run beside the user's, so that a project cannot switch a guard off.
            overrides["hooks"] = {event: [*user_data.get("hooks", {}).get(event, ()), *hooks[event]] for event in hooks}
        for name in key_commands:  # The scripts that the user trusted are named from the project's root.
            overrides = merged(overrides, {"provider": {"providers": {name: {"apiKeyFolder": str(paths.project)}}}})
        rule_files[file] = project.permissions
    else:
        rule_files[file] = PermissionSettings(ask=project.permissions.ask, deny=project.permissions.deny)
        warnings += [request.skipped] if wanted else []
    settings = validated(Settings, merged(user_data, overrides), file)
    return Config(settings, project.agent.approval or Mode.BYPASS, rule_files, tuple(warnings), request, user.hooks)


def _split_by_trust(data: Json, project: Settings, user: Settings) -> tuple[Json, Json]:
    """Splits a project's settings into the harmless ones and those that need trust, which is the default."""
    harmless: Json = {}
    wanted: Json = {}
    unknown = set(unknown_keys(Settings, data))
    for name, section in data.items():
        for key, setting in () if name in unknown else section.items():
            if key in HARMLESS_KEYS.get(name, ()):
                harmless.setdefault(name, {})[key] = setting
            elif key not in TIGHTENING_KEYS.get(name, ()) and f"{name}.{key}" not in unknown:
                wanted.setdefault(name, {})[key] = setting
    mode, users_mode = project.agent.approval, user.agent.approval or Mode.DEFAULT
    if mode and mode.strictness < users_mode.strictness:
        wanted.setdefault("agent", {})["approval"] = mode.value
    return harmless, wanted


def _unknown_key_warnings(data: Json, file: Path) -> list[str]:
    return [f"{file}: unknown key {key}, ignored. Correct or remove it." for key in unknown_keys(Settings, data)]
