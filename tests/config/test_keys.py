"""Rebinding keys."""

import pytest

from tianshu_tui.config.keybindings import resolve_keybindings
from tianshu_tui.presentation.keys import EDITING_KEYS, KEYS


@pytest.mark.parametrize(
    ("wanted", "problem"),
    [
        ({"sned": "f9"}, "no such action"),
        ({"send": "cmd-enter"}, "is no key"),
        ({"send": []}, "at least one"),
        ({"editor": "e"}, "types into the draft"),
        ({"editor": "ctrl+a"}, "edits the draft"),
        ({"editor": "ctrl+m"}, "as enter"),
        ({"editor": "Esc"}, "esc is taken by interrupt"),
        ({"editor": "ctrl+r", "searchHistory": "enter"}, "ctrl+r is taken by searchHistory"),
    ],
)
def test_a_bad_or_clashing_key_is_explained_and_ignored(wanted, problem):
    chosen, problems = resolve_keybindings(wanted)
    assert chosen == {} and problem in problems[-1]


def test_keys_can_be_swapped_and_written_in_any_case_or_order():
    wanted = {"editor": "Ctrl+R", "searchHistory": "ctrl+g, shift+ctrl+f9"}
    assert resolve_keybindings(wanted) == ({"editor": ("ctrl+r",), "searchHistory": ("ctrl+g", "ctrl+shift+f9")}, [])


def test_no_two_default_keys_clash():
    keys = [(key.place, pressed) for key in KEYS.values() for pressed in key.keys]
    keys += [("", pressed) for row in EDITING_KEYS for pressed in row]
    assert len(keys) == len(set(keys))
