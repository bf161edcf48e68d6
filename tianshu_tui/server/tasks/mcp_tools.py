"""Tasks as MCP tools. Their caller is a model, so none of them answers an approval or a question."""

from typing import Annotated, Any

from fastapi import HTTPException
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec import convert
from pydantic import Field
from sqlalchemy import Connection
from starlette.types import Receive, Scope, Send

from tianshu_tui import __version__
from tianshu_tui.agent.toolbox import tool_spec
from tianshu_tui.base.parsing import parse
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tasks import Agent, Task, TaskRequest
from tianshu_tui.protocol.tools import ToolInput
from tianshu_tui.remote.task_text import format_task
from tianshu_tui.server.context import Replica
from tianshu_tui.server.tasks import queue, views
from tianshu_tui.server.tasks.lease_clock import LeaseClock

MAX_LISTED = 20
MAX_DIFF_CHARACTERS = 20_000


class AddTask(ToolInput):
    """Queue a coding task on the user's workers. repo is a git URL; base a branch, tag or commit. The agent sees
    only the prompt and the repository, and pushes its result as a branch. Returns at once."""

    repo: str
    prompt: str
    base: str = ""
    agent: Agent = "tianshu"
    model: str = ""


class ListTasks(ToolInput):
    """List the user's tasks, newest first."""

    before: Annotated[str, Field(description="A task's id, for those older than it.")] = ""


class ShowTask(ToolInput):
    """Show a task's state, answer and branch."""

    id: str
    diff: bool = False


class FollowUp(ToolInput):
    """Steer a running task, or continue one that has ended. It approves nothing."""

    id: str
    prompt: str


class CancelTask(ToolInput):
    """Stop a task for good."""

    id: str


TaskToolInput = TaskRequest | ListTasks | ShowTask | FollowUp | CancelTask

_INPUTS: dict[str, type[AddTask | ListTasks | ShowTask | FollowUp | CancelTask]] = {
    "add_task": AddTask,
    "list_tasks": ListTasks,
    "show_task": ShowTask,
    "follow_up": FollowUp,
    "cancel_task": CancelTask,
}


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    """Keeps no state between requests, so any replica can serve the next one."""
    manager = StreamableHTTPSessionManager(_SERVER, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def _list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_tool(name, kind) for name, kind in _INPUTS.items()])


def _tool(name: str, kind: type[ToolInput]) -> types.Tool:
    spec, hints = tool_spec(name, kind), types.ToolAnnotations(read_only_hint=kind in (ListTasks, ShowTask))
    return types.Tool(name=name, description=spec.description, input_schema=spec.schema, annotations=hints)


async def _call_tool(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    assert context.request
    replica: Replica = context.request.app.state.replica
    caller = context.request.state
    if params.name not in _INPUTS:
        return _result(f"There is no such tool. The tools are {', '.join(_INPUTS)}.", is_error=True)
    try:
        arguments = parse(_INPUTS[params.name], params.arguments or {})
        call = convert(dict(arguments), TaskRequest) if isinstance(arguments, AddTask) else arguments
    except ValueError as error:
        return _result(f"Nothing was done. {error}", is_error=True)
    try:
        return _result(await replica.database.run(_execute, caller.account.id, call, replica.clock, caller.origin))
    except HTTPException as refusal:
        return _result(refusal.detail, is_error=True)


def _execute(db: Connection, account_id: int, call: TaskToolInput, clock: LeaseClock, origin: str) -> str:
    match call:
        case TaskRequest():
            return f"Queued task {queue.add(db, account_id, call)}."
        case ListTasks():
            listed = views.newest(db, account_id, call.before, MAX_LISTED, clock)
            return "\n".join(f"{task.id} {task.state} {task.repo} {task.title}" for task in listed) or "No tasks."
        case ShowTask():
            return _describe(views.full_task(db, account_id, call.id, clock), origin, call.diff)
        case FollowUp():
            queue.submit(db, account_id, call.id, Prompt(call.prompt))
            return "Sent."
        case CancelTask():
            queue.cancel(db, account_id, call.id)
            return "Cancelled."


def _describe(task: Task, origin: str, with_diff: bool) -> str:
    parts = [format_task(task, origin), task.answer]
    if task.state == "waiting":
        parts.append(f"Only the user can answer it, on its page or with `tianshu task attach {task.id}`. Tell them.")
    if with_diff:
        parts.append(task.diff[:MAX_DIFF_CHARACTERS] or "No diff.")
        if len(task.diff) > MAX_DIFF_CHARACTERS:
            parts.append("The diff is cut here. Fetch the branch for the rest.")
    return "\n\n".join(filter(None, parts))


def _result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


_SERVER = Server("tianshu", version=__version__, on_list_tools=_list_tools, on_call_tool=_call_tool)
