"""How an engine is started: the command line's flags, without the command line."""

from pathlib import Path
from typing import Any, Literal

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.modes import Focus, Mode


class Options(Value, kw_only=True):
    folder: Path
    attended: bool = True  # Somebody is there to approve and to answer.
    full_screen: bool = False  # The front end has screens of its own, and can type into a command.
    glimpses: bool = False  # The front end wants `SessionGlimpsed`.
    greets: bool = True  # Says how it was started, with flags and commands that a task's owner lacks.
    start: Literal["new", "continue", "as_configured"] = "new"
    resume: str | None = None
    mode: Mode | None = None
    focus: Focus = Focus.FULLSTACK
    model: str | None = None
    effort: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    add_dirs: tuple[Path, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    trust: bool = False  # Accepts what the project's files ask for, for this run.
    mcp_servers: tuple[tuple[str, dict[str, Any]], ...] = ()  # An editor's: names, and entries as in mcp.json.
    append_system_prompt: str = ""
    remote: bool | None = None  # None: if a server is set.
    home: Path | None = None  # Stands in for ~/.tianshu.
