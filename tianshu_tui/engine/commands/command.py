"""The type of a slash command, and a helper for the tables that commands print."""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence

from msgspec.structs import replace

from tianshu_tui.base.values import Value
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.ops import OpenPanel, Prompt


class SlashCommand(Value):
    name: str
    summary: str
    # Gets the text behind the name. It may return a prompt for the model, or a panel to open.
    run: Callable[[EngineState, str], Awaitable[Prompt | OpenPanel | None]]
    arguments: str = ""
    at_once: bool = False  # It does not wait for a running turn.
    # Returns the completions for its arguments, each with a description. Called in a thread.
    choices: Callable[[EngineState], Mapping[str, str]] | None = None
    is_template: bool = False  # It inserts its arguments into a text of its own.
    replaceable: bool = False  # A custom command or a skill of the same name wins over it.

    def alias(self, name: str) -> "SlashCommand":
        return replace(self, name=name, summary=f"The same as /{self.name}", replaceable=True)

    @property
    def description(self) -> str:
        return f"{self.summary}  {self.arguments}".rstrip()


def fixed_choices(**choices: str) -> Callable[[EngineState], Mapping[str, str]]:
    return lambda _: choices


def table(rows: Sequence[Sequence[object]], right: Container[int] = ()) -> str:
    """Columns of plain text. Those in `right` are aligned to the right."""
    cells = [[f"{value:,}" if isinstance(value, int) else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.rjust(widths[n]) if n in right else cell.ljust(widths[n]) for n, cell in enumerate(row)).rstrip()
        for row in cells
    )
