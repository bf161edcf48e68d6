"""Converts Textual's key events back to the characters that an xterm would send."""

from textual import events

_PLAIN = {"enter": "\r", "tab": "\t", "escape": "\x1b", "backspace": "\x7f", "space": " "}
_CURSOR = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_FUNCTION = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED = {
    "insert": 2, "delete": 3, "pageup": 5, "pagedown": 6,
    "f5": 15, "f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24,
}  # fmt: skip
_SYMBOLS = {
    "space": " ", "at": "@", "left_square_bracket": "[", "backslash": "\\", "right_square_bracket": "]",
    "circumflex_accent": "^", "underscore": "_", "slash": "_",
}  # fmt: skip
_MODIFIER_BITS = {"shift": 1, "alt": 2, "ctrl": 4}


def encode_key(event: events.Key, *, application_keys: bool) -> str:
    """Returns "" for a key that a terminal cannot send."""
    *held, name = event.key.split("+")
    modifier = 1 + sum(_MODIFIER_BITS.get(key, 0) for key in held)
    if letter := _CURSOR.get(name) or _FUNCTION.get(name):
        if held:
            return f"\x1b[1;{modifier}{letter}"
        return f"\x1bO{letter}" if application_keys or name in _FUNCTION else f"\x1b[{letter}"
    if name in _NUMBERED:
        return f"\x1b[{_NUMBERED[name]};{modifier}~" if held else f"\x1b[{_NUMBERED[name]}~"
    if event.key == "shift+tab":
        return "\x1b[Z"
    if "ctrl" in held and len(symbol := _SYMBOLS.get(name, name)) == 1:
        character = chr(ord(symbol) & 0x1F)
    elif event.is_printable and event.character:
        character = event.character
    else:
        character = _PLAIN.get(name, name if len(name) == 1 else "")
    return f"\x1b{character}" if character and "alt" in held else character


def encode_paste(text: str, *, bracketed: bool) -> str:
    text = text.replace("\r\n", "\r").replace("\n", "\r").replace("\x1b", "")
    return f"\x1b[200~{text}\x1b[201~" if bracketed else text
