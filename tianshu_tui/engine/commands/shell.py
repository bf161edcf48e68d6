"""The user's own shell commands: `!command` and /jobs."""

import asyncio
import os
from math import inf

from tianshu_tui.engine.commands.command import SlashCommand
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.calls import split_notes
from tianshu_tui.protocol import tools
from tianshu_tui.protocol.entries import USER_COMMAND_TOOL, CallStatus, Notice, ToolResult
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import ToolStarted
from tianshu_tui.protocol.ops import OpenPanel

_USAGE = "[N | stop N]"


async def run_user_command(engine: EngineState, text: str) -> None:
    """The user typed it, so it passes no policy and no sandbox, and has no time limit."""
    if not text:
        raise TianshuError("Write a command behind the !, as in !git status.")
    session, call_id = engine.session, f"own-{os.urandom(4).hex()}"
    artifacts = session.stored.artifacts
    context = tools.CallContext(call_id, engine.emit, artifacts, lambda _: True, engine.masker, own=True)
    engine.emit(ToolStarted(call_id, USER_COMMAND_TOOL, text))
    status: CallStatus | None = None
    try:
        output = await engine.shell.run(tools.Command(text, engine.shell.cwd), context, inf)
    except tools.Interrupted as interrupted:
        output, status = interrupted.output, "interrupted"
    except ToolError as error:
        output = tools.Output(str(error), failed=True)
    outcome = status or ("failed" if output.failed else "ok")
    result = ToolResult(call_id, USER_COMMAND_TOOL, "", outcome, text, output.summary)
    session.journal.record(result, Notice(call_id, f"The user ran: {text}\n{output.text}"))
    printed, notes = split_notes(output.text)
    # The app's card for the command already says how it ended.
    if shown := "\n".join(filter(None, [printed, *notes])) if engine.options.full_screen else output.text:
        engine.quote(shown)
    if status:
        raise asyncio.CancelledError


async def _jobs(engine: EngineState, arguments: str) -> OpenPanel | None:
    jobs = engine.shell.jobs
    match arguments.split():
        case []:
            engine.quote(jobs.listing() or "There are no jobs.")
        case [number] if _is_number(number):
            jobs.find(int(number))
            engine.watched_job = int(number)
            return OpenPanel("jobs")
        case ["stop", number] if _is_number(number):
            (run := jobs.find(int(number))).stop()
            await run.ended.wait()
            engine.quote(jobs.listing())
        case _:
            raise TianshuError(f"Write /jobs {_USAGE}.")
    return None


def _is_number(word: str) -> bool:
    return word.isdecimal() and len(word) < 10


def _running(engine: EngineState) -> dict[str, str]:
    jobs = [job for job in engine.shell.jobs.listed() if not job.run.ended.is_set()]
    return {f"{verb}{job.number}": job.title for verb in ("", "stop ") for job in jobs}


COMMANDS = (
    SlashCommand("jobs", "List, watch or stop background commands", _jobs, _USAGE, at_once=True, choices=_running),
)
