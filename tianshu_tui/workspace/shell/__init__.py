"""Runs commands, each in a fresh process with its own terminal and one thread that supervises it.

`shell` is the entry point. It starts a `process` (`posix` or `windows`) and hands it to a `run`, which sends the output
to `live_output` for the user, and through `screen` and `output_buffer` for the model. `jobs` keeps background runs,
and `idle` notices a command that only waits.
"""

from tianshu_tui.workspace.shell.shell import Shell

__all__ = ["Shell"]
