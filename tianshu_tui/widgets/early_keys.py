"""Holds back what is typed just after a command has printed, until it is known whether the command asked for it.

The engine sees that a command waits only some time after its prompt shows. A password that is typed meanwhile must not
land in the draft, from where Enter would send it to the model.
"""

import re
from time import monotonic

from textual import events

from tianshu_tui.widgets.prompt import PromptBox, Typed

HOLD_SECONDS = 1.5  # The engine needs up to half a second, and more on a busy machine.
WRITING_SECONDS = 1.5  # After a longer pause, the user may have turned from the draft to the command.
_ANSWER_IS_DUE = re.compile(r"[^\r\n]\Z|[:?]\s*\Z")  # The output stops within a line, or at a question.


class EarlyKeys:
    def __init__(self, prompt: PromptBox) -> None:
        self._prompt = prompt
        self._held: list[Typed] = []
        self._printed_at = self._written_at = float("-inf")
        self._may_be_answer = False

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def unsent_text(self) -> str:
        """What is held, to be saved with the draft. What may answer the command is left out: it may be a password."""
        text = ""
        for typed in () if self._may_be_answer else self._held:
            if isinstance(typed, events.Paste):
                text += typed.text
            elif typed.key == "backspace":
                text = text[:-1]
            else:
                text += "\n" if typed.key == "enter" else typed.character or ""
        return text

    def command_printed(self, text: str) -> None:
        """A command that prints again was not waiting, so what is held was meant for the draft."""
        self.release()
        self._printed_at = monotonic()
        self._may_be_answer = bool(_ANSWER_IS_DUE.search(text[-80:]))

    def begins_input(self, typed: Typed) -> bool:
        """Whether this starts something new, and does not go on with the draft."""
        is_writing = self._prompt.text and monotonic() - self._written_at < WRITING_SECONDS
        return not is_writing and (isinstance(typed, events.Paste) or typed.is_printable)

    def hold(self, typed: Typed) -> bool:
        """Returns False if the draft should get it at once."""
        if not self._held:
            if (seconds := self._printed_at + HOLD_SECONDS - monotonic()) <= 0 or not self.begins_input(typed):
                self._written_at = monotonic()
                return False
            self._prompt.set_timer(seconds, lambda: self.release() if self._held[:1] == [typed] else None)
        self._held.append(typed)
        return True

    def take(self) -> list[Typed]:
        held, self._held, self._printed_at = self._held, [], float("-inf")
        return held

    def release(self) -> None:
        """Gives the keys to the draft. That happens in the prompt's own queue, so that no later key overtakes them."""
        self._printed_at = float("-inf")
        if self._held:
            self._prompt.call_later(self._replay)

    async def _replay(self) -> None:
        held, self._held, self._written_at = self._held, [], monotonic()
        await self._prompt.replay(held)
