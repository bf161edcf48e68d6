"""Sends approvals and questions to the editor, both as permission requests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

import acp
from acp import schema

from tianshu_tui.base.values import Value
from tianshu_tui.bridges.acp.tool_calls import approval_fields, text_content
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked
from tianshu_tui.protocol.ops import Answer, Approve, Verdict

_Option = tuple[str, str, Literal["allow_once", "allow_always", "reject_once"]]


class EditorAsker(Value):
    editor: acp.Client
    session_id: str
    folder: Path

    async def approve(self, request: ApprovalRequested) -> Approve:
        options: list[_Option] = [("allow", "Allow", "allow_once"), ("skip", "Skip", "reject_once")]
        if request.session_scope:
            options.insert(1, ("allow_session", f"Allow {request.session_scope} for this session", "allow_always"))
        call = schema.ToolCallUpdate(tool_call_id=request.request_id, **approval_fields(request, self.folder))
        return Approve(request.request_id, cast(Verdict, await self._request_choice(call, options) or "cancel"))

    async def answer(self, request: QuestionAsked) -> Answer:
        choices = {str(number): choice for number, choice in enumerate(request.choices, 1)}
        options: list[_Option] = [(number, choice, "allow_once") for number, choice in choices.items()]
        call_id, title = request.request_id, request.question.partition("\n")[0]
        start = schema.ToolCallStart(tool_call_id=call_id, title=title, content=[text_content(request.question)])
        await self.editor.session_update(self.session_id, start)
        call = schema.ToolCallUpdate(tool_call_id=call_id, title=title)
        picked = await self._request_choice(call, [*options, ("dismiss", "Dismiss", "reject_once")]) if options else ""
        end = schema.ToolCallProgress(tool_call_id=call_id, status="completed")
        await self.editor.session_update(self.session_id, end)
        return Answer(request.request_id, choices.get(picked))

    async def _request_choice(self, call: schema.ToolCallUpdate, options: Sequence[_Option]) -> str:
        """Returns the id of the option that the editor picked, or "" if it picked none of them."""
        offered = {key: schema.PermissionOption(option_id=key, name=name, kind=kind) for key, name, kind in options}
        try:
            outcome = (await self.editor.request_permission(self.session_id, call, [*offered.values()])).outcome
        except (acp.RequestError, ValueError):
            return ""
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) and outcome.option_id in offered else ""
