"""The state of a team's tasks. It is built from the log, so it survives a kill and follows a rewind."""

from tianshu_tui.base.text import pluralize
from tianshu_tui.protocol.entries import Entry, TaskMoved, TaskState, TeamPlanned, TeamStarted, TeamTask
from tianshu_tui.session.log import SessionLog


class TeamState:
    def __init__(self, log: SessionLog) -> None:
        self.tasks: tuple[TeamTask, ...] = ()
        self.start: TeamStarted | None = None
        self.moves: dict[str, TaskMoved] = {}  # The latest of each task.
        for record in log.branch():
            self.apply(record.entry)

    def apply(self, entry: Entry) -> None:
        match entry:
            case TeamPlanned():
                self.tasks, self.start = entry.items, None
                self.moves = {task.id: TaskMoved(task.id, "waiting") for task in entry.items}
            case TeamStarted():
                self.start = entry
            case TaskMoved():
                self.moves[entry.id] = entry

    def having(self, *states: TaskState) -> list[TeamTask]:
        return [task for task in self.tasks if self.moves[task.id].state in states]

    @property
    def is_finished(self) -> bool:
        return len(self.having("done")) == len(self.tasks)

    @property
    def headline(self) -> str:
        return f"{len(self.having('done'))} of {pluralize(len(self.tasks), 'task')} done"

    def report(self) -> str:
        blockers = self._blockers()
        lines = [f"{self.headline}."]
        for task in self.tasks:
            move = self.moves[task.id]
            state = f"blocked by {blockers[task.id]}" if task.id in blockers else move.state
            lines.append(" ".join(filter(None, [f"{task.id}: {state}.", move.detail, move.summary])))
        return "\n".join(lines)

    def _blockers(self) -> dict[str, str]:
        """For each task that cannot run, the failed one that it waits for."""
        causes = {task.id: task.id for task in self.having("failed", "failing")}
        waiting = self.having("waiting")
        while found := {
            task.id: causes[name] for task in waiting if task.id not in causes for name in task.after if name in causes
        }:
            causes |= found
        return {name: cause for name, cause in causes.items() if name != cause}
