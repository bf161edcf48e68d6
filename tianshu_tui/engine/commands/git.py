"""/diff, /review and /pr. Each has a module of its own, which is imported when it is first used."""

from collections.abc import Awaitable, Callable
from importlib import import_module

from tianshu_tui.engine.commands.command import Command, among
from tianshu_tui.engine.state import EngineState


def _run_from(module: str) -> Callable[[EngineState, str], Awaitable[None]]:
    return lambda engine, arguments: import_module(f"{__package__}.{module}").run(engine, arguments)


_SCOPES = among(turn="the last turn's", session="this session's", tree="all that is not committed")
COMMANDS = (
    Command(
        "diff",
        "Go through the changes: keep, revert or comment",
        _run_from("diff"),
        "[turn|session|tree]",
        choices=_SCOPES,
    ),
    Command("review", "Have a diff reviewed in a fresh context", _run_from("review"), "[PR|BASE|COMMIT]"),
    Command("pr", "Open a pull request for this branch, through gh", _run_from("pull_requests"), "[push]"),
)
