"""Installs a tool with the machine's own package manager."""

import os
import subprocess
import sys

from tianshu_tui.config.programs import find_program, trusted_environment

_INSTALL_ARGUMENTS = {
    "apt-get": ["install", "-y"],
    "dnf": ["install", "-y"],
    "pacman": ["-S", "--needed", "--noconfirm"],
    "zypper": ["--non-interactive", "install"],
    "apk": ["add"],
    "brew": ["install"],
}


def install_command(*packages: str) -> list[str]:
    """Empty if this machine has none of the known package managers."""
    if not (manager := next(filter(find_program, _INSTALL_ARGUMENTS), None)):
        return []
    needs_root = sys.platform != "win32" and manager != "brew" and os.geteuid() != 0
    return [*(["sudo"] if needs_root else []), manager, *_INSTALL_ARGUMENTS[manager], *packages]


def install_advice(package: str) -> str:
    command = install_command(package)
    return f"Run `{' '.join(command)}`." if command else f"Install {package} with your package manager."


def run(command: list[str]) -> bool:
    """Runs the command on the user's terminal, where sudo may ask for a password."""
    program = find_program(command[0])
    return bool(program and subprocess.run([program, *command[1:]], env=trusted_environment()).returncode == 0)
