"""The keys in force. A new one is a row in `protocol.keys`, and `bound` in the BINDINGS of whoever acts on it."""

from typing import Any

from textual.app import App
from textual.binding import Binding

from tianshu_tui.protocol.keys import KEYS, Keymap, spelled

rebound: Keymap = {}  # The user's own.


def rebind(app: App[Any], chosen: Keymap) -> None:
    if chosen != rebound:
        rebound.clear()
        rebound.update(chosen)
        app.set_keymap({name: ",".join(keys) for name, keys in chosen.items()})


def keys_of(name: str) -> tuple[str, ...]:
    return rebound.get(name, KEYS[name].keys)


def bound(name: str, action: str, *, priority: bool = False) -> Binding:
    return Binding(",".join(KEYS[name].keys), action, KEYS[name].meaning, priority=priority, id=name)


def hint(name: str) -> str:
    """The key to print on screen."""
    return spelled(keys_of(name)[0])


def lines_scrolled(key: str, page: int) -> int:
    far = 1 << 30
    return {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -far, "end": far}.get(key, 0)
