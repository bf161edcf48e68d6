"""Formats a task and its events as text for the terminal."""

from datetime import datetime

from tianshu_tui.base.money import money
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked
from tianshu_tui.protocol.tasks import Task, TaskBegan, TaskEnded, TaskSummary

_LABEL_WIDTH = 8


def format_created_at(task: TaskSummary) -> str:
    return f"{datetime.fromtimestamp(task.created_at):%Y-%m-%d %H:%M}"


def fetch_command(branch: str) -> str:
    """A local branch of that name may be behind, and a shallow clone does not track it, so FETCH_HEAD is used."""
    return f"git fetch origin {branch} && git switch --detach FETCH_HEAD"


def format_task(task: Task, url: str) -> str:
    facts = {
        "Task": task.title,
        "State": task.state,
        "Added": format_created_at(task),
        "Repo": task.repo,
        "Agent": f"{task.agent} {task.model}".strip(),
        "Cost": money(task.usage.cost_usd) if task.usage.input_tokens else "",
        "Worker": task.worker,
        "Branch": task.branch + (" (has changes that are not pushed)" if task.has_unpushed else ""),
        "Fetch": fetch_command(task.branch) if task.pushed else "",
        "Page": f"{url}/tasks/{task.id}",
        "Note": task.warning.replace("\n", "\n" + " " * _LABEL_WIDTH),
        "Error": task.error.strip().replace("\n", "\n" + " " * _LABEL_WIDTH),
    }
    return "\n".join(f"{name + ':':{_LABEL_WIDTH}}{fact}" for name, fact in facts.items() if fact)


def format_start(began: TaskBegan) -> str:
    return f"Started on {began.worker}{f', attempt {began.attempt}' if began.attempt > 1 else ''}."


def format_end(result: TaskEnded | Task, branch: str) -> str:
    pushed = f"Pushed {branch}." if result.pushed and result.state != "cancelled" else ""
    return " ".join(filter(None, [f"{result.state.capitalize()}.", pushed, result.error, result.warning]))


def format_request(request: ApprovalRequested | QuestionAsked, task_id: str) -> str:
    if isinstance(request, QuestionAsked):
        choices = [f"  - {choice}" for choice in request.choices]
        return "\n".join([f"The task asks: {request.question}", *choices, f"Run `tianshu task answer {task_id} TEXT`."])
    lines = [
        f"The task waits for an approval. {request.reason}",
        f"  {request.tool}: {request.command or request.title}",
        request.diff.rstrip("\n"),
        f"Run `tianshu task approve {task_id} {request.request_id}`, with --skip to refuse.",
    ]
    return "\n".join(filter(None, lines))
