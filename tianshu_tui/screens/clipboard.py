"""Copies text with programs such as pbcopy, for terminals that ignore the clipboard's escape sequence."""

import os
import subprocess
import sys
from contextlib import suppress

from tianshu_tui.config.programs import find_program, trusted_environment

TIMEOUT_SECONDS = 3


def copy_with_programs(text: str) -> None:
    """This blocks, so call it in a thread."""
    for command in _commands():
        data = text.encode("utf-16" if command == ["clip"] else "utf-8", errors="replace")
        devnull = subprocess.DEVNULL
        if program := find_program(command[0]):
            argv, env = [program, *command[1:]], trusted_environment()
            with suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(argv, input=data, env=env, stdout=devnull, stderr=devnull, timeout=TIMEOUT_SECONDS)


def _commands() -> list[list[str]]:
    # By default tmux ignores a program's escape sequence, but sends its own for a buffer that is loaded with -w.
    commands = [["tmux", "load-buffer", "-w", "-"]] if os.environ.get("TMUX") else []
    if os.environ.get("SSH_CONNECTION"):
        return commands  # This machine's clipboard is not the user's.
    desktop = (
        (sys.platform == "darwin", ["pbcopy"]),
        (sys.platform == "win32", ["clip"]),
        (os.environ.get("WAYLAND_DISPLAY"), ["wl-copy"]),
        (os.environ.get("DISPLAY"), ["xclip", "-selection", "clipboard"]),
        (os.environ.get("DISPLAY"), ["xsel", "--input", "--clipboard"]),
    )
    return commands + [command for applies, command in desktop if applies and find_program(command[0])][:1]
