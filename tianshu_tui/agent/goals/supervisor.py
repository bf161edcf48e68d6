"""Attaches goals to a session: checks the goal and looks for loops before each request, and judges each turn."""

from collections.abc import Callable, Sequence
from typing import Self

from tianshu_tui.agent.goals.check_recorder import CheckRecorder
from tianshu_tui.agent.goals.delivery import DeliveryGate
from tianshu_tui.agent.goals.evidence import Evidence
from tianshu_tui.agent.goals.goal import TOPIC, GoalProgress, GoalTracker
from tianshu_tui.agent.goals.loops import LoopDetector
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.observers import Observers
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.services import Services
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.values import Value
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Entry, Notice, PermissionDecided, TurnJudged, UserMessage
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.protocol.tools import Command
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.workspace.testing import find_tests

_WARN_AT, _STOP_AT = 3, 5  # Repeats; twice as many under a goal.


class GoalViews:
    """All state of this package. It is built from the log, so it survives a restart and follows a rewind."""

    def __init__(self, required_checks: tuple[str, ...]) -> None:
        self.evidence = Evidence(required_checks)
        self.progress = GoalProgress(self.evidence)
        self.loops = LoopDetector()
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
    view: GoalViews
    tracker: GoalTracker
    delivery: DeliveryGate
    recorder: CheckRecorder
    journal: Journal
    conversation: Conversation
    checkpoints: Checkpoints
    find_tests: Callable[[str], Command | None]  # Gets a target, or "" for all tests.

    @classmethod
    def create(
        cls, view: GoalViews, services: Services, requests: Requests, checkpoints: Checkpoints, max_steps: int | None
    ) -> Self:
        journal, conversation = requests.journal, requests.conversation
        project, shell, named = services.paths.project, services.shell, services.settings.agent.checks
        limits = services.settings.goal.model_copy(update={"max_steps": max_steps} if max_steps else None)

        def find(target: str) -> Command | None:
            return find_tests(shell.cwd, project, named, target)

        delivery = DeliveryGate(view.evidence, checkpoints, lambda: find("") is not None)
        tracker = GoalTracker(view.progress, view.evidence, delivery, journal, limits)
        recorder = CheckRecorder(view.evidence, checkpoints, shell, project, named)
        return cls(view, tracker, delivery, recorder, journal, conversation, checkpoints, find)

    def attach(self, observers: Observers) -> None:
        observers.before_request.append(self._before_request)
        observers.after_call.append(self.recorder.observe)
        observers.stop_checks.append(self.tracker.on_stop)
        observers.limits_steps.append(lambda: self.has_goal)
        observers.after_turn.append(self._after_turn)

    @property
    def has_goal(self) -> bool:
        return self.view.progress.active is not None

    async def _before_request(self, prompts: Sequence[Prompt]) -> None:
        """A goal is logged after its prompt, so rewinding to before the prompt removes the goal too."""
        for prompt in prompts:
            if prompt.is_goal:
                self.tracker.begin(prompt.text)
        while self.view.refused_commands:
            self.journal.record(*await self.recorder.refused(self.view.refused_commands.pop(0)))
        self.tracker.check_limits(prompted=bool(prompts))
        await self._look_for_loop()
        self.journal.record(*self.tracker.notice(self.conversation.sent_notices.get(TOPIC)))

    def _after_turn(self, _since: int) -> None:
        """Runs after the checkpoints have logged what the turn's commands changed."""
        self.tracker.pause()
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
                self.tracker.give_up(reason)
            raise TurnStopped("unfinished", reason)
        if repeat.times == _WARN_AT * slack:
            self.journal.record(Notice("turn", f"You are looping: {what}. Try another way, or say what blocks you."))
            self.journal.emit(Announced(f"Told the model that it is looping: {what}."))
