"""Loads Python hooks and tools from packages whose entry point names a `register(plugin)` function."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from importlib.metadata import Distribution, EntryPoint
from typing import Any

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.threads import run_in_daemon_thread
from tianshu_tui.config.hooks import DEFAULT_TIMEOUT_SECONDS, EVENTS, matcher_pattern
from tianshu_tui.extensions.hooks.discovery import GROUP
from tianshu_tui.extensions.hooks.hook import Hook, HookError, HookResult, parse_hook_output
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.tools import AnyTool

LOAD_TIMEOUT_SECONDS = 10


class Plugin:
    """The object that a package's `register` function receives."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.hooks: list[Hook] = []
        self.tools: list[AnyTool] = []

    def on(
        self, event: str, handler: Callable[[Json], Any], *, matcher: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """The handler gets what a command hook reads, and returns None or what a command hook would print."""
        if event not in EVENTS:
            raise ValueError(f"there is no event {event}; the events are {', '.join(EVENTS)}")
        name = f"{self._name}.{getattr(handler, '__name__', 'handler')}"
        matcher_pattern(matcher)  # An invalid matcher fails now, not at the first call.
        self.hooks.append(Hook(event, matcher, name, timeout, partial(_handle, handler), is_command=False))

    def add_tool(self, tool: AnyTool) -> None:
        tool.input.model_json_schema()  # An invalid input model fails now, not in the first request.
        self.tools.append(tool)


async def load_plugins(distributions: Iterable[str], warn: Callable[[str], None]) -> list[Plugin]:
    points = {
        (point.name, point.value): point
        for folder in distributions
        for point in Distribution.at(folder).entry_points.select(group=GROUP)
    }
    plugins = []
    for point in points.values():
        try:
            plugins.append(await with_timeout(_run_isolated(partial(_load_plugin, point)), LOAD_TIMEOUT_SECONDS))
        except (HookError, TimeoutError) as error:
            cause = str(error) or f"took over {LOAD_TIMEOUT_SECONDS} s to load"
            warn(f"The plugin {point.name} ({point.value}) {cause}. None of its hooks and tools are in force.")
    return plugins


def _load_plugin(point: EntryPoint) -> Plugin:
    plugin, register = Plugin(point.name), point.load()
    register(plugin)
    return plugin


async def _handle(handler: Callable[[Json], Any], payload: Json) -> HookResult:
    result = await _run_isolated(lambda: handler(deepcopy(payload)))
    return HookResult() if result is None else parse_hook_output(result)


async def _run_isolated(work: Callable[[], Any]) -> Any:
    """Runs plugin code in its own thread, so that a plugin that hangs or exits cannot take the app down."""

    def run() -> Any:
        try:
            result = work()
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except BaseException as error:
            raise HookError(f"raised {error!r}") from None

    return await run_in_daemon_thread(run)
