"""Writes the notes that tell the model how a command ended."""

import signal

from tianshu_tui.workspace.shell.run import CommandRun

_NO_KEYBOARD = "nobody can type here. Use a non-interactive flag, pipe the answers in, or add </dev/null"


def run_state(run: CommandRun) -> str:
    if not run.ended.is_set():
        return "running"
    return run.stopped or ("ended" if run.left_children else f"exit {run.status}")


def exit_notes(run: CommandRun, timeout_s: float) -> list[str]:
    """There are no notes for a foreground command that simply succeeded."""
    match run.stopped:
        case "stopped":
            return ["Stopped by the user."]
        case "timed out":
            return [f"Timed out after {timeout_s:g} s."]
        case "left watching":
            return ["It finished and began to watch, so it was ended. For an exit code, use its flag to run once."]
        case "needed input":
            return [f"Stopped: it kept waiting for input, and {_NO_KEYBOARD}."]
    notes = [f"It asked for input and got end of input: {_NO_KEYBOARD}."] if run.keyboard.eofs_sent else []
    notes += piped_notes(run)
    # A shell adds 128 to the number of the signal that killed a program.
    signals = {128 + number.value: f" ({number.name})" for number in signal.Signals}
    return [*notes, f"exit {run.status}{signals.get(run.status, '')}"] if run.status else notes


def job_note(run: CommandRun, number: int, timeout_s: float) -> str:
    """Says why a foreground command goes on as a job."""
    if run.only_waits:
        return f"It now only waits, as a server or a watcher does, so it goes on as job {number}."
    if run.may_be_watching:
        return (
            f"It is idle, and goes on as job {number}. If this is a watch mode, the pipe holds its output back: "
            "stop it, and use its flag to run once. Otherwise you will be woken with its result."
        )
    return (
        f"Still running after {timeout_s:g} s, now as job {number}. You will be woken with its result, so do "
        "not poll: do other work, or end your reply. Stop it if it will never end."
    )


def piped_notes(run: CommandRun) -> list[str]:
    return [f"exit {run.piped_failure} before the pipe"] if run.piped_failure not in (0, run.status) else []


def survivor_notes(run: CommandRun) -> list[str]:
    return [f"These processes could not be ended: {', '.join(map(str, run.survivors))}."] if run.survivors else []


def with_notes(text: str, notes: list[str]) -> str:
    return "\n".join(filter(None, [text.rstrip("\n"), *(f"[{note}]" for note in notes)])) or "[no output]"
