"""Running commands: each in a fresh process on a terminal of its own, watched by one thread."""

from tianshu_tui.workspace.shell.shell import Shell

__all__ = ["Shell"]
