"""Installs a tool with the machine's own package manager, and runs the other commands of `doctor --yes`."""

import subprocess
from pathlib import Path

from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.workspace.sandbox.remedies import SetupStep, as_root, spelled

_INSTALL_ARGUMENTS = {
    "apt-get": ["install", "-y"],
    "dnf": ["install", "-y"],
    "pacman": ["-S", "--needed", "--noconfirm"],
    "zypper": ["--non-interactive", "install"],
    "apk": ["add"],
    "brew": ["install"],
}
_APT_LISTS = Path("/var/lib/apt/lists")


def install_steps(package: str) -> tuple[SetupStep, ...]:
    """Empty if this machine has none of the known package managers."""
    if not (manager := next(filter(find_program, _INSTALL_ARGUMENTS), None)):
        return ()
    argv = (manager, *_INSTALL_ARGUMENTS[manager], package)
    if manager == "apt-get" and not any(_APT_LISTS.glob("*_Packages*")):  # A container's image comes without them.
        return as_root(manager, "update"), as_root(*argv)
    return (SetupStep(argv) if manager == "brew" else as_root(*argv),)


def install_advice(package: str) -> str:
    steps = install_steps(package)
    return f"Run `{spelled(steps)}`." if steps else f"Install {package} with your package manager."


def run(step: SetupStep) -> bool:
    """Runs the command on the user's terminal, where sudo may ask for a password."""
    if not (program := find_program(step.argv[0])):
        return False
    stdin = f"{step.stdin}\n" if step.stdin else None
    return subprocess.run([program, *step.argv[1:]], input=stdin, text=True, env=trusted_environment()).returncode == 0
