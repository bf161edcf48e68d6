"""Collects the answer, usage and exit code of a headless run from its events."""

from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

from tianshu_tui.protocol.entries import (
    USER_COMMAND_TOOL,
    Compacted,
    FileWritten,
    GoalChanged,
    Json,
    Outcome,
    PermissionDecided,
    Proof,
    Reply,
    Spent,
    ToolResult,
    TurnEnded,
    TurnJudged,
    Usage,
    UserMessage,
)
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import Announced, BecameBusy, EngineClosed, Event


class ExitCode(IntEnum):
    OK = 0
    ERROR = 1
    CANNOT_START = 2  # No budget, no credit, or no prompt.
    NEEDS_APPROVAL = 3
    INTERRUPTED = 130


_EXIT_CODES: dict[Outcome, ExitCode] = {
    "done": ExitCode.OK,
    "error": ExitCode.ERROR,
    "unfinished": ExitCode.ERROR,
    "out_of_budget": ExitCode.CANNOT_START,
    "interrupted": ExitCode.INTERRUPTED,
}


class RunResult:
    def __init__(self, project: Path | None = None) -> None:
        self.answer = ""
        self.to_required_form: Callable[[str], str] | None = None  # Raises if the answer does not have it.
        self._project = project
        self._failure: tuple[ExitCode, str] | None = None
        self._session_id = ""
        self._usage = Usage()
        self._written: dict[str, None] = {}
        self._refused: list[str] = []
        self._verdict: Proof | None = None
        self._unfinished_team = ""  # The progress of a team that did not finish.
        self._needed_approval = False
        self._commands_changed = False
        self._started = False
        self._prompted = False

    def fail(self, code: ExitCode, reason: str) -> None:
        self._failure = self._failure or (code, reason)

    def check_answer(self) -> None:
        """An answer that lacks the required form is dropped, so that no program reads it."""
        if self.to_required_form:
            try:
                self.answer = self.to_required_form(self.answer)
            except TianshuError as error:
                self.answer = ""
                if self.exit_status[0] is ExitCode.OK:
                    self.fail(ExitCode.ERROR, str(error))

    def apply(self, event: Event) -> None:
        match event:
            case BecameBusy():
                self._started = True
            case UserMessage():
                self.answer, self._prompted = "", True
            case Reply():
                self.answer = event.text
                self._usage += event.usage
            case Spent():
                self._usage += event.usage
            case Compacted() if not self._prompted:
                self.answer = event.summary
            case Announced(level="output"):
                self.answer = f"{self.answer}\n{event.text}" if self.answer else event.text
            case Announced(level="error"):
                self.fail(ExitCode.ERROR, event.text)
            case ToolResult(status="failed") if event.tool == USER_COMMAND_TOOL:
                self.fail(ExitCode.ERROR, f"The command failed: {event.summary}".removesuffix(": "))
            case ToolResult(tool="team") if event.summary:  # A refused call has no summary.
                self._unfinished_team = "" if event.status == "ok" else event.summary
            case TurnJudged():
                self._verdict = event.verdict
            case GoalChanged(state="met"):
                self._verdict = "verified"
            case GoalChanged(state="unchecked"):
                self._verdict = "blocked"
                self.fail(ExitCode.ERROR, "No check proves that the goal is met. Look the work over yourself.")
            case FileWritten():
                self._written[self._relative(Path(event.path))] = None
            case PermissionDecided(allowed=True):
                self._commands_changed |= event.mutating and event.tool in ("bash", "git", "run_tests")
            case PermissionDecided():
                self._refused.append(f"{event.tool} {event.title}: {event.reason}")
                self._needed_approval |= event.by == "nobody"
            # A `TurnEnded` before this run's start only closes a turn in which an earlier process died.
            case TurnEnded() if self._started and event.outcome != "done":
                self.fail(_EXIT_CODES[event.outcome], event.reason or "Interrupted.")
            case EngineClosed():
                self._session_id = event.session_id
                if event.error:
                    self.fail(ExitCode.ERROR, event.error)

    @property
    def exit_status(self) -> tuple[ExitCode, str]:
        if self._failure:
            return self._failure
        if self._needed_approval and not (self._written or self._commands_changed):
            return ExitCode.NEEDS_APPROVAL, f"Nothing was changed. {self._refused[0]}"
        if self._unfinished_team:
            return ExitCode.ERROR, f"The team is unfinished: {self._unfinished_team}. `/team resume` goes on."
        return ExitCode.OK, ""

    def to_json(self) -> Json:
        code, error = self.exit_status
        usage = self._usage
        return {
            "ok": code is ExitCode.OK,
            "answer": self.answer,
            "error": error or None,
            "exit_code": int(code),
            "files_written": list(self._written),
            "verdict": self._verdict,
            "refused": self._refused,
            "session_id": self._session_id or None,
            "usage": {
                "input_tokens": usage.input_tokens,
                "cached_tokens": usage.cached_tokens,
                "output_tokens": usage.output_tokens,
                "cost_usd": round(usage.cost_usd, 8),
            },
        }

    def _relative(self, path: Path) -> str:
        if self._project and path.is_relative_to(self._project):
            return path.relative_to(self._project).as_posix()
        return str(path)
