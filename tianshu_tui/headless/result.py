"""What a headless run came to, folded from its events."""

from enum import IntEnum
from pathlib import Path

from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import (
    OWN_COMMAND,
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
from tianshu_tui.protocol.events import Announced, BecameBusy, EngineClosed, Event


class Exit(IntEnum):
    OK = 0
    ERROR = 1
    CANNOT_START = 2  # No budget, no credit, or no prompt.
    NEEDS_APPROVAL = 3
    INTERRUPTED = 130


_EXITS: dict[Outcome, Exit] = {
    "done": Exit.OK,
    "error": Exit.ERROR,
    "unfinished": Exit.ERROR,
    "out_of_budget": Exit.CANNOT_START,
    "interrupted": Exit.INTERRUPTED,
}


class Result:
    def __init__(self, project: Path | None = None) -> None:
        self.answer = ""
        self._project = project
        self._failure: tuple[Exit, str] | None = None
        self._session_id = ""
        self._usage = Usage()
        self._written: dict[str, None] = {}
        self._refused: list[str] = []
        self._verdict: Proof | None = None
        self._unfinished_team = ""  # How far it is.
        self._unapproved = False
        self._commands_changed = False
        self._started = False
        self._prompted = False

    def fail(self, code: Exit, reason: str) -> None:
        self._failure = self._failure or (code, reason)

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
                self.answer = f"{headline(event)}\n\n{event.summary}".rstrip()
            case Announced(level="output"):
                self.answer = f"{self.answer}\n{event.text}" if self.answer else event.text
            case Announced(level="error"):
                self.fail(Exit.ERROR, event.text)
            case ToolResult(status="failed") if event.tool == OWN_COMMAND:
                self.fail(Exit.ERROR, f"The command failed: {event.summary}".removesuffix(": "))
            case ToolResult(tool="team") if event.summary:  # A call that was turned down has none.
                self._unfinished_team = "" if event.status == "ok" else event.summary
            case TurnJudged():
                self._verdict = event.verdict
            case GoalChanged(state="met"):
                self._verdict = "verified"
            case GoalChanged(state="unchecked"):
                self._verdict = "blocked"
                self.fail(Exit.ERROR, "No check proves that the goal is met. Look the work over yourself.")
            case FileWritten():
                self._written[self._relative(Path(event.path))] = None
            case PermissionDecided(allowed=True):
                self._commands_changed |= event.mutating and event.tool in ("bash", "git", "run_tests")
            case PermissionDecided():
                self._refused.append(f"{event.tool} {event.title}: {event.reason}")
                self._unapproved |= event.by == "nobody"
            # One that comes before the start closes a turn in which an earlier process died.
            case TurnEnded() if self._started and event.outcome != "done":
                self.fail(_EXITS[event.outcome], event.reason or "Interrupted.")
            case EngineClosed():
                self._session_id = event.session_id
                if event.error:
                    self.fail(Exit.ERROR, event.error)

    @property
    def ending(self) -> tuple[Exit, str]:
        if self._failure:
            return self._failure
        if self._unapproved and not (self._written or self._commands_changed):
            return Exit.NEEDS_APPROVAL, f"Nothing was changed. {self._refused[0]}"
        if self._unfinished_team:
            return Exit.ERROR, f"The team is unfinished: {self._unfinished_team}. `/team resume` goes on."
        return Exit.OK, ""

    def to_json(self) -> Json:
        code, error = self.ending
        usage = self._usage
        return {
            "ok": code is Exit.OK,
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
