"""Checks the config's `keys` setting against the app's actions and default keys."""

import re
from collections.abc import Mapping
from itertools import product

from tianshu_tui.presentation.keys import EDITING_KEYS, KEYS, SHORT_NAMES, Keymap, key_label

_MODIFIERS = ("alt", "ctrl", "shift", "super")  # In the order in which Textual reports them.
_PRINTABLE_KEYS = r"[a-z0-9]|space|slash|minus|underscore|question_mark|backslash|(left|right)_square_bracket"
_CONTROL_KEYS = (
    r"enter|escape|tab|backspace|delete|insert|home|end|page(up|down)|up|down|left|right|f([1-9]|1\d|2[0-4])"
)
_LONG_NAMES = {short: name for name, short in SHORT_NAMES.items()}
_SENT_AS = {"ctrl+m": "enter", "ctrl+i": "tab", "ctrl+h": "backspace", "ctrl+left_square_bracket": "esc"}


class _InvalidBinding(Exception):
    pass


def resolve_keybindings(wanted: Mapping[str, object]) -> tuple[Keymap, list[str]]:
    """Returns the valid bindings, and a warning for each of the others."""
    chosen: Keymap = {}
    problems = []
    for name, keys in wanted.items():
        try:
            chosen[name] = _parse_binding(name, keys.split(",") if isinstance(keys, str) else keys)
        except _InvalidBinding as problem:
            problems.append(f"keys.{name} is ignored: {problem}")
    # Dropping a binding restores that action's default keys, which may then clash with another binding.
    while clash := _first_clash(chosen):
        name, key, other = clash
        del chosen[name]
        why = f"{key_label(key)} is taken by {other}. Rebind that too, or pick another."
        problems.append(f"keys.{name} is ignored: {why}")
    return chosen, problems


def _parse_binding(name: str, keys: object) -> tuple[str, ...]:
    if name not in KEYS:
        raise _InvalidBinding(f"there is no such action. The actions are {', '.join(KEYS)}.")
    if not keys or not isinstance(keys, list | tuple):
        raise _InvalidBinding("it needs at least one key.")
    return tuple(dict.fromkeys(_parse_key(str(key), in_input_box=not KEYS[name].place) for key in keys))


def _parse_key(text: str, *, in_input_box: bool) -> str:
    *modifiers, base = (part.strip() for part in text.lower().split("+"))
    base = _LONG_NAMES.get(base, base)
    if not set(modifiers) <= set(_MODIFIERS) or not re.fullmatch(f"{_PRINTABLE_KEYS}|{_CONTROL_KEYS}", base):
        raise _InvalidBinding(f'"{text}" is no key. Write it like ctrl+o, alt+n, shift+enter or f2.')
    key = "+".join([*(modifier for modifier in _MODIFIERS if modifier in modifiers), base])
    if key in _SENT_AS:
        raise _InvalidBinding(f"terminals send {text} as {_SENT_AS[key]}. Pick another key.")
    if in_input_box and re.fullmatch(_PRINTABLE_KEYS, base) and set(modifiers) <= {"shift"}:
        raise _InvalidBinding(f"{text} types into the draft. Add ctrl or alt.")
    if in_input_box and any(key in keys for keys in EDITING_KEYS):
        raise _InvalidBinding(f"{text} edits the draft. Pick another key.")
    return key


def _first_clash(chosen: Keymap) -> tuple[str, str, str] | None:
    for name in reversed(chosen):
        for key, other in product(chosen[name], KEYS.values()):
            if other.name != name and other.place == KEYS[name].place and key in chosen.get(other.name, other.keys):
                return name, key, other.name
    return None
