"""Tells the model what has changed, such as the mode or the date. A notice is sent only if its text is new."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Protocol

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.prompt.instructions import TOPIC, Instructions
from tianshu_tui.protocol.entries import Entry, Notice
from tianshu_tui.protocol.modes import Focus, Mode
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.workspace.git.status import short_status
from tianshu_tui.workspace.shell import Shell

_MODE_TEXTS = {
    Mode.PLAN: "Mode: plan. Read, search and check; changes are refused. Propose changes with plan_submit.",
    Mode.DEFAULT: "Mode: default. The user approves edits and commands as you call them.",
    Mode.ACCEPT_EDITS: "Mode: acceptEdits. Edits in the project need no approval.",
    Mode.BYPASS: "Mode: bypass. Nothing needs approval, so take care.",
}
_PLAN_UNATTENDED = "Mode: plan. Read and search only; changes are refused. Give your plan as your answer."
_FOCUS_TEXTS = {
    Focus.FULLSTACK: "Focus: fullstack. Any part of the project is yours.",
    Focus.FRONTEND: "Focus: frontend. Keep to the interface; changing back-end files needs the user's approval.",
    Focus.BACKEND: "Focus: backend. Keep to services and data; changing front-end files needs the user's approval.",
    Focus.SIMPLE: "Focus: simple. Only read and answer; changes are refused, whatever the mode.",
    Focus.SECURITY: (
        "Focus: security. First scan: inputs, injection, authentication, access, secrets, cryptography, dependencies. "
        "Then report each finding as `severity path:line: problem`, worst first (critical, high, medium, low). "
        "Only then fix them, and check each fix."
    ),
}


class NoticeSource(Protocol):
    """A feature with notices of its own. It leaves out those in `sent`, which has the latest text on each topic."""

    async def due(self, sent: Mapping[str, str], prompts: Sequence[Prompt], *, thorough: bool) -> list[Entry]: ...


class Notices(Value):
    paths: Paths
    instructions: Instructions
    shell: Shell
    mode_and_focus: Callable[[], tuple[Mode, Focus]]
    sources: Sequence[NoticeSource | None]
    tells_mode: bool = True  # A subagent's order says what it may do, and the mode's advice would contradict that.
    attended: bool = True  # Somebody could accept a plan or answer a question.

    async def due(self, sent: Mapping[str, str], prompts: Sequence[Prompt], *, thorough: bool) -> list[Entry]:
        """Returns the notices to send now. Only a `thorough` call, made once a turn, runs git and rereads files."""
        current = await self._git_and_instructions(sent) if thorough else self.instructions.read_new()
        mode, focus = self.mode_and_focus()
        mode_text = _PLAN_UNATTENDED if mode is Mode.PLAN and not self.attended else _MODE_TEXTS[mode]
        mode_text += "" if self.attended else " Nobody answers ask_user."
        current += [
            Notice("date", f"Today is {date.today()}."),
            Notice("mode", mode_text if self.tells_mode else ""),
            Notice("focus", _FOCUS_TEXTS[focus] if focus is not Focus.FULLSTACK or "focus" in sent else ""),
            Notice("folder", self._working_folder(sent)),
            Notice("jobs", self.shell.jobs.listing() or ("No job is running." if "jobs" in sent else "")),
        ]
        changed: list[Entry] = [notice for notice in current if notice.text and notice.text != sent.get(notice.topic)]
        for source in filter(None, self.sources):
            changed += await source.due(sent, prompts, thorough=thorough)
        return changed

    def _working_folder(self, sent: Mapping[str, str]) -> str:
        """The model may be wrong about the folder: a restart resets it, and a compaction may drop an earlier `cd`."""
        moved = self.shell.cwd != self.paths.launch or "folder" in sent
        return f"Commands start in {self.shell.cwd}" if moved else ""

    async def _git_and_instructions(self, sent: Mapping[str, str]) -> list[Notice]:
        status = await short_status(self.paths.launch)
        notices = self.instructions.read_all()
        present = {notice.topic for notice in notices}
        for topic in sent:
            if topic.startswith(TOPIC) and topic not in present:
                notices.append(Notice(topic, f"The instructions for {topic.removeprefix(TOPIC)} no longer apply."))
        return [*notices, Notice("git", status and f"git status:\n{status}")]
