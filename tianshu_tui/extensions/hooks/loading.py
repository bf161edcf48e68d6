"""Loads the hooks that the config names and the plugins that are installed."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from tianshu_tui.config.paths import Paths
from tianshu_tui.config.scripts import ScriptGuard
from tianshu_tui.config.settings import Config
from tianshu_tui.extensions.hooks.command import run_command
from tianshu_tui.extensions.hooks.hook import Hook, HookError, HookResult
from tianshu_tui.extensions.hooks.plugins import load_plugins
from tianshu_tui.extensions.trust import untrusted_hook_code
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.tools import AnyTool


class Hooks(Struct):
    hooks: list[Hook]
    tools: list[AnyTool]
    scripts: dict[str, ScriptGuard]  # By command.
    has_started: bool = False  # Whether SessionStart has fired since the engine started.


async def load_hooks(
    config: Config, paths: Paths, hidden: set[str], plugins: Sequence[str], warn: Callable[[str], None], *, trust: bool
) -> Hooks:
    found = Hooks([], [], {})
    for event, group in config.settings.hooks.groups:
        is_users = (event, group) in config.users_hooks.groups
        for entry in group.hooks:
            run = partial(run_command, entry.command, paths.project, hidden, is_users=is_users)
            if is_users and not trust and (names := untrusted_hook_code(entry.command, paths)):
                run = partial(_refuse_untrusted, names)
            found.scripts[entry.command] = ScriptGuard([entry.command], paths.project)
            found.hooks.append(Hook(event, group.matcher, entry.command, entry.timeout, run))
    for plugin in await load_plugins(plugins, warn):
        found.hooks += plugin.hooks
        found.tools += plugin.tools
    return found


async def _refuse_untrusted(names: Sequence[str], _: Json) -> HookResult:
    advice = "/trust asks you; --trust accepts it for one run"
    raise HookError(f"was not run, because you have not trusted {', '.join(names)} in this project. {advice}")
