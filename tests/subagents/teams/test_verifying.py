import pytest

from tianshu_tui.protocol.entries import CheckRan
from tianshu_tui.subagents.waves import is_worse


def ran(text):
    outcome, *failures = text.split()
    return CheckRan("pytest", (), outcome, "", tuple(failures))


@pytest.mark.parametrize(
    ("before", "now", "is_at_fault"),
    [
        ("passed", "failed", True),
        ("passed", "blocked", True),
        ("", "failed a", True),
        ("failed a", "failed a b", True),
        ("failed a", "failed", True),
        ("failed a b", "failed a", False),
        ("failed", "failed", False),
        ("failed a", "passed", False),
        ("", "blocked", False),
    ],
)
def test_a_wave_answers_only_for_what_got_worse(before, now, is_at_fault):
    assert is_worse(ran(now), ran(before) if before else None) is is_at_fault
