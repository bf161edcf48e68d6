"""The options with which an engine starts. Most come from command-line flags."""

from pathlib import Path
from typing import Any, Literal

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.modes import Focus, Mode


class Options(Value, kw_only=True):
    folder: Path
    attended: bool = True  # Somebody is there to approve and to answer.
    full_screen: bool = False  # The front end has screens of its own, and can type into a command.
    lists_restores: bool = True  # If it is full-screen, it shows every file before going back.
    glimpses: bool = False  # The front end wants a long log's tail first, as `SessionGlimpsed`.
    greets: bool = True  # Prints start-up hints. Off for a task, whose owner cannot use the flags that they name.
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
    mcp_servers: tuple[tuple[str, dict[str, Any]], ...] = ()  # From an editor: names, and entries as in mcp.json.
    append_system_prompt: str = ""
    output_schema: dict[str, Any] | None = None  # A JSON Schema that the answer must fit.
    remote: bool | None = None  # None means remote if the user has signed in to a server.
    home: Path | None = None  # Replaces ~/.tianshu.
