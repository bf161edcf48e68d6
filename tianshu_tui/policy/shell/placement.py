"""Whether a command that may run has to leave the sandbox to do what it says."""

from tianshu_tui.config.programs import planted
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.disk import Disk
from tianshu_tui.policy.paths import Judge
from tianshu_tui.policy.rules import Rules
from tianshu_tui.policy.shell.analysis import analyse
from tianshu_tui.policy.shell.commands import CommandJudge
from tianshu_tui.policy.shell.hazards import LOCAL_HAZARDS
from tianshu_tui.policy.shell.programs import READERS
from tianshu_tui.policy.shell.syntax import Unreadable
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command

_OF_THE_SYSTEM = {*READERS, "git", "gh", "ssh", "sudo", "curl", "rm", "cp", "mv", "env", "sh", "bash"}


def needs_the_machine(command: Command, boundary: Boundary) -> bool:
    """It names a secret or a path that the sandbox guards, or acts beyond the project, as a push does."""
    if command.outside_sandbox:
        return True
    judge = CommandJudge(Judge("bash", Mode.ACCEPT_EDITS, Rules(), boundary, Disk(), by_command=True), sandboxed=True)
    try:
        conducts = analyse(command, boundary.home, judge.judge.disk)
    except Unreadable:
        return False
    conducts = judge.weighty(conducts)
    return any(c.hazards - LOCAL_HAZARDS or c.prints_secrets or any(judge.files(c)) for c in conducts)


def impostors(command: Command, boundary: Boundary) -> list[str]:
    """Files of the project that would run under a system program's name. Allowing `git push` does not mean those."""
    try:
        names = {words[0] for conduct in analyse(command, boundary.home, Disk()) for words in conduct.known_as}
    except Unreadable:
        return []
    names |= {"ssh"} if "git" in names else set()
    return sorted(filter(None, map(planted, _OF_THE_SYSTEM & names)))
