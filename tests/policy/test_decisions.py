import shlex
from pathlib import Path

import pytest

from tests.support.programs import require
from tianshu_tui.policy.decide import Allow, Ask, Deny
from tianshu_tui.protocol.modes import Mode

SETTINGS = [
    (Mode.PLAN, False),
    (Mode.DEFAULT, False),
    (Mode.ACCEPT_EDITS, False),
    (Mode.ACCEPT_EDITS, True),
    (Mode.BYPASS, False),
]


def table():
    for line in Path(__file__).with_name("decisions.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and not line.startswith("[ "):
            expected = line[1 : line.index("]")]
        elif line and not line.startswith("#"):
            yield pytest.param(line.replace("⏎", "\n"), expected, id=line)


def outcome(decision):
    if isinstance(decision, Ask):
        return "always" if decision.always_ask else "ask"
    return {Allow: "run", Deny: "refuse"}[type(decision)]


@pytest.mark.parametrize(("call", "expected"), list(table()))
def test_each_call_gets_its_decision_in_each_mode(world, call, expected):
    if call.startswith("rg "):
        require("rg")
    decisions = [world.judge(call, mode, sandboxed=sandboxed) for mode, sandboxed in SETTINGS]

    assert " ".join(map(outcome, decisions)) == expected, decisions
    assert not any(decision.grants for decision in decisions if outcome(decision) == "always")
    if isinstance(asked := decisions[1], Ask):
        assert isinstance(world.judge(call, **settings_from(asked.flag, world)), Allow), asked.flag


def settings_from(flags, world):
    settings = {"allow": [], "boundary": {"extra": world.boundary.extra}}
    words = iter(shlex.split(flags))
    for flag in words:
        if flag == "--allow":
            settings["allow"].append(next(words))
        elif flag == "--add-dir":
            settings["boundary"]["extra"] += (Path(next(words)),)
        else:
            settings["mode"] = Mode.BYPASS if flag == "--bypass" else Mode(next(words))
    return settings
