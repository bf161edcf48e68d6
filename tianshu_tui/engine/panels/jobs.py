"""The background commands, and the last lines of one of them."""

from collections.abc import Iterator

from tianshu_tui.engine.panels.panel import ROWS_KEPT, Panel
from tianshu_tui.engine.state import EngineState
from tianshu_tui.protocol.panels import Note, Row, Rows, Section, Tail
from tianshu_tui.workspace.shell.report import run_state


class JobsPanel(Panel):
    about = "Background commands"

    def sections(self, engine: EngineState) -> Iterator[Section]:
        jobs = engine.shell.jobs
        if not (listed := jobs.listed()):
            yield Note("No command has been left running.")
            return
        rows = (Row(str(job.number), job.title, run_state(job.run)) for job in listed)
        yield Rows("Jobs", tuple(rows), "/jobs N watches, /jobs stop N stops")
        number = engine.watched_job or listed[-1].number
        yield Tail(f"Job {number}", tuple(jobs.find(number).last_lines()[-ROWS_KEPT:]))
