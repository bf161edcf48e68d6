"""Key bindings and their hints. To add a key, add a row to `presentation.keys` and a `binding` to some BINDINGS."""

from collections.abc import Sequence
from typing import Any

from rich.segment import Segment
from textual.app import App
from textual.binding import Binding

from tianshu_tui.presentation.keys import KEYS, Keymap, key_label
from tianshu_tui.styles.palette import KEY, PLAIN
from tianshu_tui.widgets.lines import Line, Span, width_of, wrap

Hints = Sequence[tuple[str, str]]  # Each key as it is printed, and what it does.

_GAP: Span = ("  ", PLAIN)

rebound: Keymap = {}  # These are the keys that the user has rebound.


def rebind(app: App[Any], keymap: Keymap) -> None:
    if keymap != rebound:
        rebound.clear()
        rebound.update(keymap)
        app.set_keymap({name: ",".join(keys) for name, keys in keymap.items()})


def keys_of(name: str) -> tuple[str, ...]:
    return rebound.get(name, KEYS[name].keys)


def binding(name: str, action: str, *, priority: bool = False) -> Binding:
    return Binding(",".join(KEYS[name].keys), action, KEYS[name].meaning, priority=priority, id=name)


def hint(name: str) -> str:
    """Returns the action's first key, as it is shown on screen."""
    return key_label(keys_of(name)[0])


def hint_spans(hints: Hints) -> list[Span]:
    return [span for key, meaning in hints for span in (_GAP, (key, KEY), (f" {meaning}", PLAIN))][1:]


def hint_lines(hints: Hints, width: int) -> list[Line]:
    """Wraps the hints, keeping each key on the same line as its meaning."""
    lines: list[Line] = []
    gap = [Segment(*_GAP)]
    for one in hints:
        first, *rest = wrap(hint_spans([one]), width)
        if lines and not rest and width_of(joined := lines[-1] + gap + first) <= width:
            lines[-1] = joined
        else:
            lines += [first, *rest]
    return lines


def scroll_amount(key: str, page: int) -> int:
    far = 1 << 30
    return {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -far, "end": far}.get(key, 0)
