"""The `todo` tool, which replaces the todo list."""

from pydantic import Field

from tianshu_tui.protocol.entries import Todo, TodoList, TodoStatus
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput


class TodoItemInput(ToolInput):
    text: str
    status: TodoStatus = "pending"


class TodoInput(ToolInput):
    """Replace the todo list; for long work only. Never send it alone: add it to other calls, or to your answer with
    final."""

    items: list[TodoItemInput] = Field(max_length=100)
    final: bool = False


def todo(args: TodoInput) -> Action:
    async def run(_: CallContext) -> Output:
        progress = f"{sum(item.status == 'done' for item in args.items)} of {len(args.items)} done"
        todos = TodoList(tuple(Todo(item.text, item.status) for item in args.items))
        return Output(progress, summary=progress, facts=(todos,))

    return Action("", Effects(), run)
