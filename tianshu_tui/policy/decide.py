"""The policy's entry point: turns the effects that a tool call declares into Allow, Ask or Deny."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.decisions import Allow, Ask, Decision, Deny, strictest
from tianshu_tui.policy.judge import CallJudge
from tianshu_tui.policy.mcp import judge_mcp
from tianshu_tui.policy.rules import RuleSet
from tianshu_tui.policy.web import judge_fetch
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.tools import Effects

__all__ = ["Allow", "Ask", "Decision", "Deny", "decide", "may_read", "reads_commands"]


def decide(
    tool: str,
    effects: Effects,
    mode: Mode,
    rules: RuleSet,
    boundary: Boundary,
    *,
    sandboxed: bool = False,
    shows_secrets: bool = False,
    runs_checks: bool = False,
    focus: Focus = Focus.FULLSTACK,
) -> Decision:
    """Judging a command may walk folders and run git, so call this off the event loop.

    `shows_secrets` says that the sandbox leaves some secret readable. With `runs_checks`, plan mode asks about a check.
    """
    judge = CallJudge(tool, mode, rules, replace(boundary, links=boundary.links + effects.links), focus=focus)
    default_reason = f"The {mode} mode allows it." if effects.writes or mode is Mode.BYPASS else "It changes nothing."
    decision = strictest(_decisions(judge, effects, sandboxed, shows_secrets, runs_checks), Allow(default_reason))
    if focus is Focus.SIMPLE and not isinstance(decision, Deny):
        in_plan = _decisions(replace(judge, mode=Mode.PLAN), effects, sandboxed)
        if any(isinstance(each, Deny) for each in in_plan):
            return Deny("The simple focus only reads and answers. The user can leave it with /mode fullstack.")
    return decision


def may_read(path: Path, mode: Mode, rules: RuleSet, boundary: Boundary) -> bool:
    """Whether a search may show this file. `decide` checks which folders the search may enter."""
    return next(CallJudge("", mode, rules, boundary).check_path("read", path), None) is None


def reads_commands(mode: Mode, rules: RuleSet, focus: Focus) -> bool:
    """Whether a command's text matters to the decision."""
    is_restricted = focus is not Focus.FULLSTACK or any(rule.pattern for rule in rules.deny + rules.ask)
    return mode is not Mode.BYPASS or is_restricted


def _decisions(
    judge: CallJudge, effects: Effects, sandboxed: bool, shows_secrets: bool = False, runs_checks: bool = False
) -> Iterator[Decision]:
    yield from judge.check_rules(lambda rule: rule.covers_tool(judge.tool), f"using {judge.tool}")
    for path in effects.reads:
        yield from judge.read(path)
    for path in effects.writes:
        yield from judge.edit(path)
    yield from judge.check_count(len(set(effects.writes)))
    if effects.fetches:
        yield from judge_fetch(judge, effects.fetches)
    if effects.mcp_server:
        yield from judge_mcp(judge, effects.mcp_server)
    if effects.runs is None:
        return
    yield from judge.check_rules(lambda rule: rule.covers_tool("bash"), "running commands")
    if reads_commands(judge.mode, judge.rules, judge.focus):
        # This import loads the bash parser, which is slow.
        from tianshu_tui.policy.shell.command_judge import CommandJudge

        yield from CommandJudge(replace(judge, by_command=True), sandboxed, shows_secrets, runs_checks).command(
            effects.runs
        )
