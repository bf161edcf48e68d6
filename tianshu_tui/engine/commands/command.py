from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tianshu_tui.engine.workbench import Workbench


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    summary: str
    run: Callable[[Workbench, str], Awaitable[None]]  # Gets the text behind the name.
    arguments: str = ""
    at_once: bool = False  # It does not wait for a running turn.

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".rstrip()


def table(rows: list[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {value}" for label, value in rows)
