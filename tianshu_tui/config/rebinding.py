"""The config's `keys`, checked against the app's own."""

import re
from collections.abc import Mapping

from tianshu_tui.presentation.keys import EDITING, KEYS, SHORT_NAMES, Keymap, spelled

_MODIFIERS = ("alt", "ctrl", "shift", "super")  # In the order in which Textual reports them.
_TYPING = r"[a-z0-9]|space|slash|minus|underscore|question_mark|backslash|(left|right)_square_bracket"
_SILENT = r"enter|escape|tab|backspace|delete|insert|home|end|page(up|down)|up|down|left|right|f([1-9]|1\d|2[0-4])"
_LONG_NAMES = {short: name for name, short in SHORT_NAMES.items()}
_TWINS = {"ctrl+m": "enter", "ctrl+i": "tab", "ctrl+h": "backspace", "ctrl+left_square_bracket": "esc"}


class _BadKey(Exception):
    pass


def rebound(wanted: Mapping[str, object]) -> tuple[Keymap, list[str]]:
    """The bindings that can be had, and why each of the others cannot."""
    chosen: Keymap = {}
    problems = []
    for name, keys in wanted.items():
        try:
            chosen[name] = _checked(name, keys.split(",") if isinstance(keys, str) else keys)
        except _BadKey as problem:
            problems.append(f"keys.{name} is ignored: {problem}")
    # An action that falls back on its own keys may clash with another that had taken them.
    while clash := _first_clash(chosen):
        name, key, other = clash
        del chosen[name]
        problems.append(
            f"keys.{name} is ignored: {spelled(key)} is taken by {other}. Rebind that too, or pick another."
        )
    return chosen, problems


def _checked(name: str, keys: object) -> tuple[str, ...]:
    if name not in KEYS:
        raise _BadKey(f"there is no such action. The actions are {', '.join(KEYS)}.")
    if not keys or not isinstance(keys, list | tuple):
        raise _BadKey("it needs at least one key.")
    return tuple(dict.fromkeys(_parsed(str(key), beside_draft=not KEYS[name].place) for key in keys))


def _parsed(text: str, *, beside_draft: bool) -> str:
    *modifiers, base = (part.strip() for part in text.lower().split("+"))
    base = _LONG_NAMES.get(base, base)
    if not set(modifiers) <= set(_MODIFIERS) or not re.fullmatch(f"{_TYPING}|{_SILENT}", base):
        raise _BadKey(f'"{text}" is no key. Write it like ctrl+o, alt+n, shift+enter or f2.')
    key = "+".join([*(modifier for modifier in _MODIFIERS if modifier in modifiers), base])
    if key in _TWINS:
        raise _BadKey(f"terminals send {text} as {_TWINS[key]}. Pick another key.")
    if beside_draft and re.fullmatch(_TYPING, base) and set(modifiers) <= {"shift"}:
        raise _BadKey(f"{text} types into the draft. Add ctrl or alt.")
    if beside_draft and any(key in keys for keys in EDITING):
        raise _BadKey(f"{text} edits the draft. Pick another key.")
    return key


def _first_clash(chosen: Keymap) -> tuple[str, str, str] | None:
    clashes = (
        (name, key, other.name)
        for name in reversed(chosen)
        for key in chosen[name]
        for other in KEYS.values()
        if other.name != name and other.place == KEYS[name].place and key in chosen.get(other.name, other.keys)
    )
    return next(clashes, None)
