"""What the sandbox adds to a command in a large repository: python benchmarks/sandbox.py [FILES]

The same command is judged and run in turn with and without a sandbox, and the medians are compared.
"""

import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.paths import Paths
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import Rule, RuleSet
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import CallContext
from tianshu_tui.tools.bash import BashInput, bash
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import Grants
from tianshu_tui.workspace.shell import Shell

ROUNDS = 100
AT_HOME = (".ssh/id_rsa", ".aws/config", ".netrc", ".config/gh/hosts.yml", "Documents/a", "Downloads/a", "Pictures/a")
# Each of these gets a mount of its own.
TOOL_FOLDERS = (".cache", ".local/bin", ".npm", ".nvm", ".cargo/bin", ".rustup", ".vscode", ".gradle", ".m2", "go/bin")
DOTFILES = (".bashrc", ".profile", ".zshrc", ".gitconfig", ".vimrc", ".viminfo", ".lesshst", ".bash_logout")


def lay_out(home: Path, project: Path, files: int) -> None:
    at_home = (*AT_HOME, *DOTFILES, *(f"{folder}/a" for folder in TOOL_FOLDERS))
    sources = (project / f"p{n // 400}/m{n // 10}/f{n}.py" for n in range(files))
    for path in (*sources, project / ".env", project / "p0/.env.local", *(home / name for name in at_home)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def measure(home: Path, project: Path) -> None:
    paths, boundary = Paths.around(project), Boundary(project=project, home=home)
    sandbox = Sandbox(lambda: boundary, Grants(paths, Dialogs(print, attended=False)), Masker())
    shell = Shell(paths, (), sandbox=sandbox)
    began = time.perf_counter()
    if not await sandbox.works():
        sys.exit(f"No sandbox: {sandbox.problem}")
    print(f"coming up        {(time.perf_counter() - began) * 1000:6.1f} ms, once")

    async def command(sandbox: Sandbox | None) -> tuple[float, float]:
        permissions = Permissions(Mode.ACCEPT_EDITS, RuleSet(allow=(Rule("bash"),)), boundary, None, sandbox=sandbox)
        began, cpu = time.perf_counter(), cpu_seconds()
        action = bash(shell, BashInput(command="touch p0/m0/f0.py"))
        ruling = await permissions.rule_on("call", "bash", action)
        output = await action.run(CallContext("call", print, home, permissions.may_read, sandboxed=ruling.sandboxed))
        assert ruling.sandboxed == bool(sandbox) and not output.failed, output
        return (time.perf_counter() - began) * 1000, (cpu_seconds() - cpu) * 1000

    rounds = [(await command(None), await command(sandbox)) for _ in range(ROUNDS)]
    for column, label in enumerate(("wall clock", "CPU")):
        bare, sandboxed = (statistics.median(pair[side][column] for pair in rounds) for side in (0, 1))
        print(f"{label:16} {sandboxed - bare:6.1f} ms added: {bare:.1f} without, {sandboxed:.1f} with")
    await sandbox.aclose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        os.environ.clear()
        os.environ.update(HOME=str(home), PATH=os.defpath)
        lay_out(home, home / "code/app", int(sys.argv[1]) if sys.argv[1:] else 40_000)
        asyncio.run(measure(home, home / "code/app"))
