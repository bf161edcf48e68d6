"""The pages for tasks and workers. They are empty templates, which the scripts in static/ fill through the API."""

import mimetypes
from typing import Any

from fastapi import Request, Response
from fastapi.staticfiles import StaticFiles

from tianshu_tui.remote.task_text import fetch_command
from tianshu_tui.server.context import Origin, ThisReplica
from tianshu_tui.server.pages import Visitor, page, page_router
from tianshu_tui.server.relay.routes import task_page_policy
from tianshu_tui.server.tasks.views import branch_of

SCRIPT_POLICY = ("script-src 'self'", "connect-src 'self'")

pages = page_router()


class RevalidatedStaticFiles(StaticFiles):
    def __init__(self) -> None:
        mimetypes.add_type("text/javascript", ".js")  # Windows may map it to plain text, which browsers do not run.
        super().__init__(packages=[("tianshu_tui.server", "static")])

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """Makes browsers revalidate each time, so that an upgrade never mixes old scripts with new."""
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


@pages.get("/")
@pages.get("/tasks")
async def tasks_page(request: Request, visitor: Visitor, origin: Origin) -> Response:
    models = sorted(request.app.state.offered_models.names)
    return page("tasks", allows=SCRIPT_POLICY, visitor=visitor, origin=origin, models=models)


@pages.get("/tasks/{task_id}")
async def task_page(visitor: Visitor, replica: ThisReplica, origin: Origin, task_id: str) -> Response:
    policy, fetch = task_page_policy(replica.settings.server, origin), fetch_command(branch_of(task_id))
    return page("task", allows=policy, visitor=visitor, task_id=task_id, fetch=fetch)
