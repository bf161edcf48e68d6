"""The one gate: given what a call would do, may it?"""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.mcp import judge_mcp
from tianshu_tui.policy.paths import Judge
from tianshu_tui.policy.rules import Rules
from tianshu_tui.policy.verdicts import Allow, Ask, Decision, Deny, strictest
from tianshu_tui.policy.web import judge_fetch
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.tools import Effects

__all__ = ["Allow", "Ask", "Decision", "Deny", "decide", "may_read", "reads_commands"]

_REAL_DISK = Disk()


def decide(
    tool: str,
    effects: Effects,
    mode: Mode,
    rules: Rules,
    boundary: Boundary,
    *,
    sandboxed: bool = False,
    focus: Focus = Focus.FULLSTACK,
    disk: Disk = _REAL_DISK,
) -> Decision:
    """Judging a command may walk folders and ask git for names, so keep it off the event loop."""
    judge = Judge(tool, mode, rules, replace(boundary, links=boundary.links + effects.links), disk, focus=focus)
    unremarkable = f"The {mode} mode allows it." if effects.writes or mode is Mode.BYPASS else "It changes nothing."
    decision = strictest(_decisions(judge, effects, sandboxed), Allow(unremarkable))
    if focus is Focus.SIMPLE and not isinstance(decision, Deny):
        in_plan = _decisions(replace(judge, mode=Mode.PLAN), effects, sandboxed)
        if any(isinstance(each, Deny) for each in in_plan):
            return Deny("The simple focus only reads and answers. The user can leave it with /mode fullstack.")
    return decision


def may_read(path: Path, mode: Mode, rules: Rules, boundary: Boundary) -> bool:
    """Whether a file that a search comes across may be shown. Where the search may go is for `decide` to say."""
    return next(Judge("", mode, rules, boundary, _REAL_DISK).named("read", path), None) is None


def reads_commands(mode: Mode, rules: Rules, focus: Focus) -> bool:
    """Whether a command's text matters to the decision."""
    is_narrowed = focus is not Focus.FULLSTACK or any(rule.pattern for rule in rules.deny + rules.ask)
    return mode is not Mode.BYPASS or is_narrowed


def _decisions(judge: Judge, effects: Effects, sandboxed: bool) -> Iterator[Decision]:
    yield from judge.limits(lambda rule: rule.covers_tool(judge.tool), f"using {judge.tool}")
    for path in effects.reads:
        yield from judge.read(path)
    for path in effects.writes:
        yield from judge.edit(path)
    yield from judge.many(len(set(effects.writes)))
    if effects.fetches:
        yield from judge_fetch(judge, effects.fetches)
    if effects.mcp_server:
        yield from judge_mcp(judge, effects.mcp_server)
    if effects.runs is None:
        return
    yield from judge.limits(lambda rule: rule.covers_tool("bash"), "running commands")
    if reads_commands(judge.mode, judge.rules, judge.focus):
        # Loads the parser.
        from tianshu_tui.policy.shell.commands import CommandJudge

        yield from CommandJudge(replace(judge, by_command=True), sandboxed).command(effects.runs)
