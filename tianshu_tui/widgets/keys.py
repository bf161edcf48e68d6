"""The keys in force. A new one is a row in `protocol.keys`, and `bound` in the BINDINGS of whoever acts on it."""

from textual.binding import Binding

from tianshu_tui.protocol.keys import KEYS, Keymap, spelled

rebound: Keymap = {}  # The user's own, once the engine has read the config.


def keys_of(name: str) -> tuple[str, ...]:
    return rebound.get(name, KEYS[name].keys)


def bound(name: str, action: str, *, priority: bool = False) -> Binding:
    return Binding(",".join(KEYS[name].keys), action, KEYS[name].meaning, priority=priority, id=name)


def hint(name: str) -> str:
    """The key to print on screen."""
    return spelled(keys_of(name)[0])
