from pydantic import Field

from tianshu_tui.protocol.entries import Todo, TodoList
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput


class TodoInput(ToolInput):
    """Replace the todo list that the user sees. Keep one item `doing`."""

    items: list[Todo] = Field(max_length=100)


def todo(args: TodoInput) -> Action:
    async def run(_: CallContext) -> Output:
        progress = f"{sum(item.status == 'done' for item in args.items)} of {len(args.items)} done"
        return Output(progress, summary=progress, facts=(TodoList(tuple(args.items)),))

    return Action("", Effects(), run)
