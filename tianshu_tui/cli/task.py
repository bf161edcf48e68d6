"""`tianshu task`: creates, watches and answers tasks that run on a worker."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, get_args

import click

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import escape_controls
from tianshu_tui.cli.launch import has_terminal
from tianshu_tui.config.paths import Paths
from tianshu_tui.headless.printers import Printer, note
from tianshu_tui.protocol.entries import Reply, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked, RequestWithdrawn
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.protocol.tasks import ENDED, Agent, Task, TaskBegan, TaskEnded, TaskEvent, TaskRequest
from tianshu_tui.providers.backoff import Unreachable
from tianshu_tui.remote.account import server_access, user_credentials
from tianshu_tui.remote.client import ServerClient
from tianshu_tui.remote.task_client import TaskClient, UserRequest, unanswered
from tianshu_tui.remote.task_text import format_created_at, format_end, format_request, format_start, format_task

task_argument = click.argument("task_id", metavar="ID")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask about changes that are not pushed.")


def _server() -> ServerClient:
    credentials = user_credentials()
    return ServerClient(server_access(credentials), credentials)


def with_client(action: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    async def run(server: ServerClient, **arguments: Any) -> Any:
        try:
            async with aclosing(server):
                return await action(TaskClient(server, note), **arguments)
        except Unreachable as failure:
            raise TianshuError(f"{failure}. Check the address and the network, and try again.") from None

    return wraps(action)(lambda **arguments: asyncio.run(run(_server(), **arguments)))


@click.group()
def command() -> None:
    """Hand a task to one of your workers, and get a branch back."""


@command.command()
@click.argument("prompt")
@click.option("--repo", required=True, metavar="URL", help="Work on this git repository.")
@click.option("--base", default="", metavar="REF", help="Start from this branch, tag or commit.")
@click.option(
    "--agent", type=click.Choice(get_args(Agent)), default="tianshu", show_default=True, help="Use this agent."
)
@click.option("--model", default="", metavar="NAME", help="Use this model instead of the agent's default.")
@with_client
async def add(client: TaskClient, prompt: str, repo: str, base: str, agent: Agent, model: str) -> None:
    """Queue a task, and print its id. A PROMPT of - is read from stdin."""
    task = await client.add(TaskRequest(_repo_address(repo), _read_prompt(prompt), base.strip(), agent, model))
    click.echo(task.id)
    with suppress(TianshuError):  # The task is already queued, so a failure here loses only a hint.
        online = [worker for worker in await client.workers() if worker.online]
        if not online:
            note(f"No worker is online, so the task waits. Add one at {client.server.url}/tasks")
        elif agent != "tianshu" and all(offer.agent != agent for worker in online for offer in worker.agents):
            note(f"No worker that is online offers {agent}, so the task waits. Install it on one of them.")


@command.command("list")
@click.option(
    "--limit", type=click.IntRange(1, 100), default=30, show_default=True, metavar="N", help="List this many."
)
@click.option("--before", default="", metavar="ID", help="List only tasks older than this one.")
@json_option
@with_client
async def list_tasks(client: TaskClient, limit: int, before: str, as_json: bool) -> None:
    """List your tasks, latest first."""
    tasks = await client.latest(limit, before)
    if as_json:
        click.echo(dumps(tasks))
    elif tasks:
        width = max(len(task.worker) for task in tasks)
        for task in tasks:
            row = f"{task.id}  {task.state:9}  {format_created_at(task)}  {task.worker:{width}}  {task.title}"
            click.echo(escape_controls(row))
    else:
        note('No tasks. Add one with `tianshu task add --repo URL "PROMPT"`.')


@command.command()
@task_argument
@json_option
@with_client
async def show(client: TaskClient, task_id: str, as_json: bool) -> None:
    """Print a task's state, what it waits for, its answer and its diff."""
    task = await client.get(task_id)
    if as_json:
        click.echo(dumps(task))
        return
    requests = [format_request(request, task.id) for request in await _open_requests(client, task)]
    diff = await client.work_so_far(task)
    parts = [format_task(task, client.server.url), task.answer.strip(), diff.rstrip("\n"), *requests]
    click.echo(escape_controls("\n\n".join(filter(None, parts))))


@command.command()
@task_argument
@with_client
async def wait(client: TaskClient, task_id: str) -> int:
    """Wait until a task ends, and print its answer. Exits 0 only if it is done."""
    task = await client.with_retries(partial(client.get, task_id))
    if task.state not in ENDED:
        task = await _watch(client, task, lambda _: None)
    if task.answer.strip():
        click.echo(escape_controls(task.answer.strip()))
    note(format_end(task, task.branch))
    return int(task.state != "done")


@command.command()
@task_argument
def attach(task_id: str) -> int:
    """Watch, answer and steer a task in the app. Leaving does not stop it.

    Without a terminal, print its transcript until it ends, and exit as `wait` does.
    """
    if not (has_terminal() and sys.stdout.isatty()):
        return int(with_client(_print_transcript)(task_id=task_id))
    task = with_client(lambda client: client.get(task_id))()

    from tianshu_tui.app import run_app
    from tianshu_tui.remote.task_engine import TaskEngine

    closed, status = run_app(lambda: TaskEngine(_server(), task), Paths.around(Path()))
    click.echo(f"Come back with: tianshu task attach {task.id}")
    if closed.error:
        raise TianshuError(closed.error)
    return status


@command.command()
@task_argument
@click.argument("prompt")
@with_client
async def send(client: TaskClient, task_id: str, prompt: str) -> None:
    """Steer a task while it runs, or follow up once it has ended. A PROMPT of - is read from stdin."""
    await client.submit(task_id, Prompt(_read_prompt(prompt)))


@command.command()
@task_argument
@click.argument("request_id", metavar="[REQUEST]", default="")
@click.option("--skip", is_flag=True, help="Refuse it. The agent goes on without it.")
@with_client
async def approve(client: TaskClient, task_id: str, request_id: str, skip: bool) -> None:
    """Allow what a task waits for. With a REQUEST from `show` or `wait`, allow only that request."""
    for request in await _open_requests(client, await client.get(task_id)):
        if isinstance(request, ApprovalRequested) and request_id in ("", request.request_id):
            await client.submit(task_id, Approve(request.request_id, "skip" if skip else "allow"))
            verdict = "Skipped" if skip else "Allowed"
            click.echo(escape_controls(f"{verdict} {request.tool}: {request.command or request.title}"))
            return
    raise TianshuError(f"The task waits for no such approval. See `tianshu task show {task_id}`.")


@command.command()
@task_argument
@click.argument("text")
@with_client
async def answer(client: TaskClient, task_id: str, text: str) -> None:
    """Answer a task's question."""
    for request in await _open_requests(client, await client.get(task_id)):
        if isinstance(request, QuestionAsked):
            if request.typed == "never" and text not in request.choices:
                raise TianshuError(f"That is not one of the choices. {format_request(request, task_id)}")
            return await client.submit(task_id, Answer(request.request_id, text))
    raise TianshuError(f"The task has no open question. See `tianshu task show {task_id}`.")


@command.command()
@task_argument
@with_client
async def push(client: TaskClient, task_id: str) -> None:
    """Queue a push of what an ended task has not pushed. No agent runs."""
    await client.push(task_id)


@command.command()
@task_argument
@with_client
async def cancel(client: TaskClient, task_id: str) -> None:
    """Stop a task for good."""
    await client.cancel(task_id)


@command.command()
@task_argument
@yes_option
def close(task_id: str, yes: bool) -> None:
    """Free a task's worktree, terminal and previews on the worker. The branch stays."""
    _warn_of_unpushed(task_id, f"For 7 days, `tianshu task push {task_id}` can still push them.", "Close", yes)
    with_client(lambda client: client.close(task_id))()


@command.command()
@task_argument
@yes_option
def delete(task_id: str, yes: bool) -> None:
    """Remove an ended task from the server, with its transcript and diff. The branch stays."""
    _warn_of_unpushed(task_id, "Once it is deleted, only its worker's disk has them.", "Delete", yes)
    with_client(lambda client: client.delete(task_id))()


def _warn_of_unpushed(task_id: str, consequence: str, action: str, yes: bool) -> None:
    """Asks too, if there is a terminal. It does so outside the event loop, which would hold back Ctrl+C."""
    if warning := with_client(_unpushed_warning)(task_id=task_id):
        note(f"{warning} {consequence}")
        if has_terminal() and not yes:
            click.confirm(f"{action} it anyway?", abort=True, err=True)


async def _unpushed_warning(client: TaskClient, task_id: str) -> str:
    if (task := await client.get(task_id)).state not in ENDED:
        return ""
    if task.has_unpushed or (diff := await client.current_diff(task)) not in (None, task.diff):
        return "It has changes that are not pushed."
    return "Its worker does not answer, so it may have changes that are not pushed." if diff is None else ""


def _repo_address(repo: str) -> str:
    """Makes a local path absolute, because the worker runs in another folder."""
    return os.path.abspath(repo) if os.path.exists(repo) else repo.strip()


def _read_prompt(prompt: str) -> str:
    if not (text := (sys.stdin.buffer.read().decode("utf-8-sig", "replace") if prompt == "-" else prompt).strip()):
        raise TianshuError("The prompt is empty. Say what the agent should do.")
    return text


async def _open_requests(client: TaskClient, task: Task) -> list[UserRequest]:
    return unanswered((await client.history(task))[0]) if task.state == "waiting" else []


async def _watch(client: TaskClient, task: Task, show: Callable[[TaskEvent], None]) -> Task:
    """Passes each event to `show`, and prints the requests that need an answer. Returns the task once it has ended."""
    past, seen = await client.history(task)
    for event in past:
        show(event)
    requests = unanswered(past)
    if requests and task.state == "queued":
        note("The task's worker has gone silent. What it asked counts only if it comes back.")
    for request in requests:
        note(format_request(request, task.id))
    may_be_over = task.state in ENDED or any(isinstance(event, TaskEnded) for event in past)
    async with aclosing(client.follow(task.id, seen)) as events:
        while True:
            # A result may not be the end: a prompt that came too late to steer queues the task again.
            if may_be_over and (task := await client.with_retries(partial(client.get, task.id))).state in ENDED:
                return task
            show(event := await anext(events))
            may_be_over = isinstance(event, TaskEnded)
            if isinstance(event, UserRequest):
                note(format_request(event, task.id))
            elif isinstance(event, RequestWithdrawn) and event.request_id in (it.request_id for it in requests):
                note(f"Request {event.request_id} no longer needs an answer.")
            requests = unanswered([*requests, event])


async def _print_transcript(client: TaskClient, task_id: str) -> int:
    task = await client.get(task_id)

    def show(event: TaskEvent) -> None:
        match event:
            case UserMessage(shown=text):
                click.echo(escape_controls(f"> {text}"))
            case Reply(text) if text.strip():
                click.echo(escape_controls(text.strip()))
            case TaskBegan():
                note(format_start(event))
            case TaskEnded():
                note(format_end(event, task.branch))
            case _:
                Printer().show(event)

    return int((await _watch(client, task, show)).state != "done")
