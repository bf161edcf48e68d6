"""Asks the user questions and approvals: emits an event, and waits for the op that answers it."""

import asyncio
from collections.abc import Sequence
from itertools import count

from tianshu_tui.protocol.events import (
    ApprovalRequested,
    DiffOffered,
    Emit,
    QuestionAsked,
    RequestWithdrawn,
    RestoreChoice,
    SessionsOffered,
    TypingMode,
)
from tianshu_tui.protocol.hunks import Hunk, HunkDecision
from tianshu_tui.protocol.ops import Answer, Approve, Response, SettleDiff
from tianshu_tui.protocol.sessions import SessionSummary


class Dialogs:
    def __init__(self, emit: Emit, attended: bool) -> None:
        self._emit = emit
        self._attended = attended
        self._numbers = count(1)
        self._one_at_a_time = asyncio.Lock()
        self._open: dict[str, asyncio.Future[Response]] = {}

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: TypingMode = "never"
    ) -> str | None:
        if not self._attended:
            return None
        request = QuestionAsked(f"question-{next(self._numbers)}", question, tuple(choices), default, typed)
        answer = await self._request(request)
        text = answer.text if isinstance(answer, Answer) else None
        return None if text is None else text.strip() or default or None

    async def ask_about_plan(self, plan: str, choices: Sequence[str]) -> tuple[str | None, str]:
        while self._attended:
            number = next(self._numbers)
            request = QuestionAsked(f"question-{number}", plan, tuple(choices), typed="shown", is_plan=True)
            if not isinstance(answer := await self._request(request), Answer):
                break
            if answer.edited is None:
                return (answer.text or "").strip() or None, plan
            plan = answer.edited.strip() or plan
        return None, plan

    async def pick_files(
        self, title: str, question: str, choices: tuple[str, ...], files: tuple[RestoreChoice, ...]
    ) -> Answer | None:
        request_id = f"question-{next(self._numbers)}"
        answer = await self._request(
            QuestionAsked(request_id, question, choices, choices[0], restores=files, title=title)
        )
        return answer if isinstance(answer, Answer) and answer.text is not None else None

    async def approve(self, request: ApprovalRequested) -> Approve:
        answer = await self._request(request)
        return answer if isinstance(answer, Approve) else Approve(request.request_id, "skip")

    async def pick_session(self, sessions: Sequence[SessionSummary], current: str, query: str) -> str | None:
        request = SessionsOffered(f"sessions-{next(self._numbers)}", tuple(sessions), current, query)
        answer = await self._request(request)
        return answer.text if isinstance(answer, Answer) else None

    async def review_diff(self, title: str, hunks: Sequence[Hunk]) -> tuple[HunkDecision, ...]:
        answer = await self._request(DiffOffered(f"diff-{next(self._numbers)}", title, tuple(hunks)))
        return answer.remarks if isinstance(answer, SettleDiff) else ()

    def resolve(self, answer: Response) -> None:
        """Only the first answer to a request counts."""
        if (waiting := self._open.get(answer.request_id)) and not waiting.done():
            waiting.set_result(answer)

    async def _request(self, request: QuestionAsked | ApprovalRequested | SessionsOffered | DiffOffered) -> Response:
        async with self._one_at_a_time:
            waiting = self._open[request.request_id] = asyncio.Future[Response]()
            self._emit(request)
            try:
                return await waiting
            except asyncio.CancelledError:
                self._emit(RequestWithdrawn(request.request_id))
                raise
            finally:
                del self._open[request.request_id]
