"""Patches Textual's input parser for bytes that it would crash on, or type into the draft."""

import codecs
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from rich.color_triplet import ColorTriplet
from textual import events
from textual._xterm_parser import XTermParser
from textual.keys import Keys
from textual.message import Message

_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?|\](?:1|11(?:;[\w:/]{0,32}\x1b?)?)?)\Z")
_BACKGROUND = re.compile(r"\x1b\]11;([\w:/]{0,32})(?:\a|\x1b\\)")
_RGB = re.compile(r"rgba?:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})", re.IGNORECASE)
# Mouse reports end in M or m and mode reports in $y: the parser looks for those only after it has looked for a key.
_OTHER_SEQUENCE = re.compile(r"\x1b\[[0-?]*[@A-LN-Za-ln-~]")


@dataclass
class BackgroundReported(Message):
    """The terminal's answer to the question for its background colour (OSC 11)."""

    colour: ColorTriplet


class _TolerantParser(XTermParser):
    _pending = ""

    def feed(self, data: str) -> Iterable[Message]:
        """Holds back an unfinished escape sequence, whose rest may arrive late over a slow connection."""
        text = self._pending + data
        self._pending = unfinished[0] if data and (unfinished := _UNFINISHED.search(text)) else ""
        complete = text.removesuffix(self._pending)
        for rgb in filter(None, map(_RGB.match, _BACKGROUND.findall(complete))):
            parts = (int(digits, 16) * 255 // (16 ** len(digits) - 1) for digits in rgb.groups())
            yield BackgroundReported(ColorTriplet(*parts))
        if (complete := _BACKGROUND.sub("", complete)) or not data:
            yield from super().feed(complete)

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[events.Key]:
        if sequence == "\x1b\r":  # Terminals are commonly set up to send this for Shift+Enter too.
            return [events.Key("alt+enter", None)]
        keys = list(super()._sequence_to_key_events(sequence, alt))
        return [events.Key(Keys.Ignore, None)] if not keys and _OTHER_SEQUENCE.fullmatch(sequence) else keys


def patch_input_parser() -> None:
    """Call before the app runs. Input is read in the locale's encoding, and a byte that does not fit it is dropped."""
    if sys.platform != "win32":
        from textual.drivers import linux_driver

        decoder = partial(codecs.getincrementaldecoder(sys.stdin.encoding), errors="ignore")
        vars(linux_driver).update(XTermParser=_TolerantParser, getincrementaldecoder=lambda _: decoder)
