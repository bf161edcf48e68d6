"""Runs a short command of one of the machine's own programs, and blocks until it has the output."""

import subprocess

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.programs import find_program, trusted_environment
from tianshu_tui.protocol.errors import TianshuError

TIMEOUT_SECONDS = 60


def run_program(program: str, *arguments: str, seconds: float = TIMEOUT_SECONDS) -> str:
    if not (path := find_program(program)):
        raise TianshuError(f"There is no {program} on this machine.")
    command = " ".join((program, *arguments))
    try:
        done = subprocess.run(
            [path, *arguments], env=trusted_environment(), input=b"", capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise TianshuError(f"`{command}` did not answer within {seconds} s.") from None
    except OSError as error:
        raise TianshuError(f"`{command}` could not be started: {error.strerror}.") from None
    if done.returncode:
        why = (done.stderr or done.stdout).decode(errors="replace").strip().rstrip(".")
        raise TianshuError(escape_controls(f"`{command}` failed: {why or f'exit code {done.returncode}'}."))
    return done.stdout.decode(errors="replace")


def try_program(program: str, *arguments: str, seconds: float = TIMEOUT_SECONDS) -> str | None:
    """Returns None if the program is missing, fails or times out."""
    try:
        return run_program(program, *arguments, seconds=seconds)
    except TianshuError:
        return None
