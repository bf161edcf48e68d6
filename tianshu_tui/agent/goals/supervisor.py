"""Keeps a turn on course: it looks for loops and minds the goal before each request, and judges the turn at its end."""

from collections.abc import Sequence

from tianshu_tui.agent.goals.check_recorder import CheckRecorder
from tianshu_tui.agent.goals.evidence import Evidence
from tianshu_tui.agent.goals.goal import TOPIC, Goals, Progress
from tianshu_tui.agent.goals.loops import Loops
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Entry, Notice, PermissionDecided, TurnJudged, UserMessage
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints

_WARN_AT, _STOP_AT = 3, 5  # Repeats; twice as many under a goal.


class CourseView:
    """All that the course knows, which so survives a restart and goes back with a rewind."""

    def __init__(self, required_checks: tuple[str, ...]) -> None:
        self.evidence = Evidence(required_checks)
        self.progress = Progress(self.evidence)
        self.loops = Loops()
        self.refused_commands: list[PermissionDecided] = []

    def apply(self, entry: Entry) -> None:
        self.evidence.apply(entry)
        self.progress.apply(entry)
        self.loops.apply(entry)
        if isinstance(entry, PermissionDecided) and not entry.allowed and entry.tool in ("bash", "run_tests"):
            self.refused_commands.append(entry)
        elif isinstance(entry, UserMessage):
            self.refused_commands = []


class GoalSupervisor(Value):
    view: CourseView
    goals: Goals
    witness: CheckRecorder
    journal: Journal
    conversation: Conversation
    checkpoints: Checkpoints

    @property
    def has_goal(self) -> bool:
        return self.view.progress.active is not None

    async def before_request(self, prompts: Sequence[Prompt]) -> None:
        """The prompts have just been logged, so going back to before one also takes back the goal that it set."""
        for prompt in prompts:
            if prompt.is_goal:
                self.goals.begin(prompt.text)
        while self.view.refused_commands:
            self.journal.record(*await self.witness.refused(self.view.refused_commands.pop(0)))
        self.goals.admit(prompted=bool(prompts))
        await self._look_for_loop()
        self.journal.record(*self.goals.notice(self.conversation.told.get(TOPIC)))

    def after_turn(self) -> None:
        """Once the checkpoints have logged what the turn's commands changed."""
        self.goals.pause()
        evidence = self.view.evidence
        if changed := evidence.changed_since(evidence.turn_began):
            self.journal.record(TurnJudged(*evidence.of_files(changed), len(changed)))

    async def _look_for_loop(self) -> None:
        if self.view.loops.has_failures:
            await self.checkpoints.catch_up()
        if not (repeat := self.view.loops.review()):
            return
        slack = 2 if self.has_goal else 1
        what = f"{repeat.what} {repeat.times} times"
        if repeat.times >= _STOP_AT * slack:
            reason = f"Stopped a loop: {what}. Say what to try instead."
            if self.has_goal:
                self.goals.give_up(reason)
            raise TurnStopped("unfinished", reason)
        if repeat.times == _WARN_AT * slack:
            self.journal.record(Notice("turn", f"You are looping: {what}. Try another way, or say what blocks you."))
            self.journal.emit(Announced(f"Told the model that it is looping: {what}."))
