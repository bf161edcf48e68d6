"""Keeps the model at work until a goal is proven or hits a limit. A round ends each time the model stops."""

import time
from typing import NoReturn

from msgspec import Struct
from msgspec.structs import replace

from tianshu_tui.agent.goals.delivery import DeliveryGate
from tianshu_tui.agent.goals.evidence import Evidence
from tianshu_tui.agent.journal import Journal
from tianshu_tui.agent.stopping import TurnStopped
from tianshu_tui.base.money import money
from tianshu_tui.base.text import one_line, pluralize
from tianshu_tui.config.settings import GoalSettings
from tianshu_tui.protocol.entries import Entry, GoalChanged, GoalState, Notice, Reply, Spent, Todo, TodoList

MAX_IDLE_ROUNDS = 3
TOPIC = "goal"


class GoalProgress:
    """The latest goal and its steps and cost, as a view of the log."""

    def __init__(self, evidence: Evidence) -> None:
        self.goal: GoalChanged | None = None
        self.steps = 0
        self.cost_usd = 0.0
        self.todos: tuple[Todo, ...] = ()
        self.evidence = evidence
        self._states: set[int] = set()

    @property
    def active(self) -> GoalChanged | None:
        return self.goal if self.goal and self.goal.state == "active" else None

    @property
    def made_progress(self) -> bool:
        """Whether the files, the checks' results or the finished todos differ from those of every earlier round."""
        return self._state() not in self._states

    def apply(self, entry: Entry) -> None:
        match entry:
            case GoalChanged():
                if entry.is_new:
                    self.steps, self.cost_usd, self.todos, self._states = 0, 0.0, (), set()
                self.goal = entry
                self._states.add(self._state())
            case Reply() | Spent() if self.active:
                self.steps += isinstance(entry, Reply)
                self.cost_usd += entry.usage.cost_usd
            case TodoList():
                self.todos = entry.items

    def _state(self) -> int:
        files = frozenset((path, file.version) for path, file in self.evidence.files.items())
        results = frozenset((check, ran.run.outcome, ran.run.failures) for check, ran in self.evidence.checks.items())
        return hash((files, results, sum(todo.status == "done" for todo in self.todos)))


class GoalTracker(Struct):
    progress: GoalProgress
    evidence: Evidence
    delivery: DeliveryGate
    journal: Journal
    limits: GoalSettings
    _working_since: float | None = None  # Earlier working time is in the log.

    @property
    def figures(self) -> str:
        progress, limits = self.progress, self.limits
        cost = f", {money(progress.cost_usd)}/{money(limits.max_usd)}" if progress.cost_usd else ""
        return f"step {progress.steps}/{limits.max_steps}, {self._seconds // 60:.0f}/{limits.max_minutes:g} min{cost}"

    @property
    def label(self) -> str:
        """For the status bar; empty without a goal."""
        if not (goal := self.progress.active):
            return ""
        state = self.evidence.of_work().proof if self._working_since else "paused"
        return f"goal {state}, {self.figures}: {one_line(goal.text[:200])}"

    def begin(self, text: str) -> None:
        self._working_since = time.monotonic()
        self.journal.record(GoalChanged(text))

    def cancel(self) -> None:
        self._log(state="cancelled")

    def pause(self) -> None:
        seconds, was_working, self._working_since = self._seconds, self._working_since, None
        if was_working and (goal := self.progress.active):
            self.journal.record(replace(goal, is_new=False, reason="", seconds=seconds))

    def check_limits(self, *, prompted: bool) -> None:
        """Stops the turn if the goal was cancelled or has reached a limit."""
        progress, limits = self.progress, self.limits
        if not progress.active:
            if self._working_since and progress.goal and progress.goal.state == "cancelled" and not prompted:
                raise TurnStopped("interrupted")
            self._working_since = None
            return
        self._working_since = self._working_since or time.monotonic()
        for reached, limit, setting in (
            (progress.steps >= limits.max_steps, pluralize(limits.max_steps, "step"), "maxSteps or --max-turns"),
            (self._seconds >= limits.max_minutes * 60, f"{limits.max_minutes:g} minutes", "maxMinutes"),
            (progress.cost_usd >= limits.max_usd, money(limits.max_usd), "maxUsd"),
        ):
            if reached:
                self.give_up(f"It reached its limit of {limit}. Set it again, or raise goal.{setting}.")

    def notice(self, told: str | None) -> list[Notice]:
        goal = self.progress.active
        text = f"Goal: {goal.text}\nKeep working until it is met and a check proves it." if goal else "No goal is set."
        return [Notice(TOPIC, text)] if text != told and (goal or told) else []

    async def on_stop(self, _: Reply) -> Notice | None:
        if not self.progress.active:
            return None
        objection = await self.delivery.objection()
        if not (goal := self.progress.active):
            return None
        if left := [todo.text for todo in self.progress.todos if todo.status != "done"]:
            objection = objection or f"Still on your todo list: {'; '.join(left[:5])}."
        if not objection:
            proof, reason = self.evidence.of_work()
            self._log(state="met" if proof == "verified" else "unchecked", reason=reason)
            return None
        idle = 0 if self.progress.made_progress else goal.idle_rounds + 1
        if idle >= MAX_IDLE_ROUNDS:
            self.give_up(f"{idle} rounds in a row made no progress. {objection.partition('. ')[0].rstrip('.')}.")
        self._log(rounds=goal.rounds + 1, idle_rounds=idle, reason=objection.partition(". ")[0])
        return Notice("turn", f"The goal is not met yet. {objection}")

    def give_up(self, reason: str) -> NoReturn:
        self._log(state="unmet", reason=reason)
        raise TurnStopped("unfinished", f"The goal is unmet. {reason}")

    @property
    def _seconds(self) -> float:
        running = time.monotonic() - self._working_since if self._working_since and self.progress.active else 0
        return (self.progress.goal.seconds if self.progress.goal else 0) + running

    def _log(self, state: GoalState = "active", reason: str = "", **counts: int) -> None:
        assert self.progress.goal
        goal = replace(self.progress.goal, state=state, reason=reason, seconds=self._seconds, is_new=False, **counts)
        self._working_since = self._working_since and time.monotonic()
        self.journal.record(goal)
