"""Questions and approvals on a plain terminal."""

import sys
from collections.abc import Sequence
from typing import Literal

import click

from tianshu_tui.headless.printers import note
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.ops import Verdict

_ESCAPE = "\x1b"
_ENTER = ("\r", "\n")


class TerminalAsker:
    """Blocks while it waits, which is harmless: nothing else goes on until the answer comes."""

    async def ask(
        self,
        question: str,
        choices: Sequence[str] = (),
        *,
        default: str = "",
        typed: Literal["never", "shown", "hidden"] = "never",
    ) -> str | None:
        note(f"\n{question}")
        numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
        for number, choice in numbered.items():
            note(f"  {number}  {choice}{'  (Enter)' if choice == default else ''}")
        if typed == "never" and len(choices) < 10:
            keys: dict[str, str | None] = {**numbered, _ESCAPE: None}
            return keys[key] if (key := _key([*keys, *(_ENTER if default else ())])) in keys else default
        try:
            hint = "" if choices else default
            answer = click.prompt(">", hint, typed == "hidden", prompt_suffix=" ", show_default=bool(hint), err=True)
        except click.Abort:
            return None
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
    return keys[_key(list(keys))]


def _key(accepted: Sequence[str]) -> str:
    try:
        _discard_typeahead()
        while (key := click.getchar()) not in accepted:
            pass
    except (KeyboardInterrupt, EOFError):
        return _ESCAPE
    return key


def _discard_typeahead() -> None:
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
