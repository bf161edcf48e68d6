"""Bytes from the terminal that Textual's driver would crash on, or type into the draft."""

import codecs
import re
import sys
from collections.abc import Iterable
from functools import partial

from textual import events
from textual._xterm_parser import XTermParser
from textual.keys import Keys
from textual.message import Message

_UNFINISHED = re.compile(r"\x1b\[[0-?]{0,64}[ -/]?\Z")
# Mouse reports end in M or m and mode reports in $y: the parser looks for those only after it has looked for a key.
_OTHER_SEQUENCE = re.compile(r"\x1b\[[0-?]*[@A-LN-Za-ln-~]")


class _Parser(XTermParser):
    _held = ""

    def feed(self, data: str) -> Iterable[Message]:
        """The rest of a sequence may be a long time coming, over a slow connection."""
        text = self._held + data
        self._held = unfinished[0] if data and (unfinished := _UNFINISHED.search(text)) else ""
        whole = text.removesuffix(self._held)
        return super().feed(whole) if whole or not data else ()

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        if sequence == "\x1b\r":  # Also what terminals are commonly set up to send for Shift+Enter.
            return [events.Key("alt+enter", None)]
        keys = list(super()._sequence_to_key_events(sequence, alt))
        return [events.Key(Keys.Ignore, None)] if not keys and _OTHER_SEQUENCE.fullmatch(sequence) else keys


def harden_input() -> None:
    """Call before the app runs. Input is read in the locale's encoding, and a byte that does not fit it is dropped."""
    if sys.platform != "win32":
        from textual.drivers import linux_driver

        decoder = partial(codecs.getincrementaldecoder(sys.stdin.encoding), errors="ignore")
        vars(linux_driver).update(XTermParser=_Parser, getincrementaldecoder=lambda _: decoder)
