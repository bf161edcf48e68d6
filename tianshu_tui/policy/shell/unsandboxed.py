"""Decides whether an approved command has to run outside the sandbox."""

from tianshu_tui.config.programs import find_untrusted_program
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.judge import CallJudge
from tianshu_tui.policy.rules import RuleSet
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.command_judge import CommandJudge
from tianshu_tui.policy.shell.hazards import LOCAL_HAZARDS
from tianshu_tui.policy.shell.programs import READ_ONLY
from tianshu_tui.policy.shell.syntax import UncheckableCommand
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command

_SYSTEM_PROGRAMS = {*READ_ONLY, "git", "gh", "ssh", "sudo", "curl", "rm", "cp", "mv", "env", "sh", "bash"}


def must_leave_sandbox(command: Command, boundary: Boundary) -> bool:
    """True if the command names a secret or protected path, or acts beyond the project, as `git push` does."""
    if command.outside_sandbox:
        return True
    judge = CommandJudge(CallJudge("bash", Mode.ACCEPT_EDITS, RuleSet(), boundary, by_command=True), sandboxed=True)
    try:
        programs = analyse(command, boundary.home)
    except UncheckableCommand:
        return False
    judge = judge.knowing(programs)
    programs = judge.without_harmless_cd(programs)
    return any(p.hazards - LOCAL_HAZARDS or p.prints_secrets or any(judge.check_files(p)) for p in programs)


def shadowing_programs(command: Command, boundary: Boundary) -> list[str]:
    """Finds project files that would run in place of a system program. Allowing `git push` does not allow those."""
    try:
        names = {words[0] for effects in analyse(command, boundary.home) for words in effects.deny_forms}
    except UncheckableCommand:
        return []
    names |= {"ssh"} if "git" in names else set()
    return sorted(filter(None, map(find_untrusted_program, _SYSTEM_PROGRAMS & names)))
