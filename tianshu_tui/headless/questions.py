"""Asks questions and requests approvals on a plain terminal."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from tianshu_tui.base.signals import exit_signals
from tianshu_tui.headless.printers import note
from tianshu_tui.protocol.events import ApprovalRequested, TypingMode
from tianshu_tui.protocol.ops import Verdict

_ESCAPE = "\x1b"
_ENTER = ("\r", "\n")


class TerminalAsker:
    """Blocks the event loop while it waits, which is harmless: nothing else happens until the user answers.

    Ctrl+C and signals raise `click.Abort`.
    """

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: TypingMode = "never"
    ) -> str | None:
        note(f"\n{question}")
        numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
        for number, choice in numbered.items():
            note(f"  {number}  {choice}{'  (Enter)' if choice == default else ''}")
        if typed == "never" and len(choices) < 10:
            keys: dict[str, str | None] = {**numbered, _ESCAPE: None}
            if default:
                keys |= dict.fromkeys(_ENTER, default)
            return keys[_read_key(list(keys))]
        hint = "" if choices else default
        with _interruptible():
            answer = click.prompt(">", hint, typed == "hidden", prompt_suffix=" ", show_default=bool(hint), err=True)
        return numbered.get(answer.strip(), answer.strip()) or default or None


def ask_approval(request: ApprovalRequested) -> Verdict:
    note(f"\n{request.tool}: {request.command or request.title}")
    if request.diff:
        note(request.diff.rstrip("\n"))
    keys: dict[str, Verdict] = {"y": "allow", "n": "skip", _ESCAPE: "cancel"}
    if request.session_scope:
        keys["a"] = "allow_session"
    always = f"  a allow {request.session_scope} for this session" if request.session_scope else ""
    note(f"{request.reason}\ny allow  n skip{always}  esc cancel")
    return keys[_read_key(list(keys))]


def _read_key(accepted: Sequence[str]) -> str:
    with _interruptible():
        _discard_typeahead()
        while (key := click.getchar()) not in accepted:
            pass
    return key


@contextmanager
def _interruptible() -> Iterator[None]:
    """The event loop cannot act on a signal while a read blocks it, so the signal has to end the read."""
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in exit_signals()}
    try:
        yield
    except (KeyboardInterrupt, EOFError):
        raise click.Abort from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _discard_typeahead() -> None:
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
