import json

import pytest

from tests.support.model import call, fail, say
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Delegated
from tianshu_tui.protocol.events import Announced
from tianshu_tui.protocol.ops import Interrupt


def opinion(stance="for", *, uses=None, avoids=None, steps=()):
    sides = [(uses, "for", "It is fast."), (avoids, "against", "One more server.")]
    positions = [{"subject": name, "stance": side, "reason": why} for name, side, why in sides if name]
    answer = {"stance": stance, "summary": "Worth it.", "positions": positions, "steps": steps, "confidence": 0.8}
    return say(json.dumps(answer))


def sittings(cast):
    return {name: len(requests) for name, requests in cast.requests.items()}


def plan_of(user):
    return next(event.text for event in user.saw(Announced) if event.is_markdown)


async def test_seats_that_agree_sit_once_and_only_their_plan_reaches_the_session(cast, start):
    cast["architect"] = [opinion(uses="Redis", steps=["Add a cache", "Expire it"])]
    cast["tester"] = [opinion(steps=["add a cache.", "Test\n## misses"])]
    cast["skeptic"] = [opinion(avoids="pickle")]
    user = start()

    await user.asks("/council cache the prices")
    assert sittings(cast) == {"architect": 1, "tester": 1, "skeptic": 1}
    await user.asks("Do it")

    assert plan_of(user) == (
        "# Council: cache the prices\n\n**Converged: no conflict in the first round.**\n\n"
        "## Plan\n\n1. Add a cache (architect, tester)\n2. Expire it (architect)\n3. Test ## misses (tester)\n\n"
        "## Seats\n\n"
        "- **architect** (scripted/coder), for, 80% sure: Worth it.\n  - For Redis: It is fast.\n"
        "- **tester** (scripted/coder), for, 80% sure: Worth it.\n"
        "- **skeptic** (scripted/coder), for, 80% sure: Worth it.\n  - Against pickle: One more server."
    )
    assert any(plan_of(user) in text for text in cast.requests[""][0].user_texts)
    assert "You are the" not in "".join(cast.requests[""][0].user_texts)


async def test_only_seats_in_conflict_rebut_and_they_stop_once_they_agree(cast, start):
    cast["architect"] = [opinion(uses="Redis"), opinion(avoids="Redis")]
    cast["tester"] = [opinion()]
    cast["skeptic"] = [opinion(avoids="`redis`"), opinion(avoids="Redis")]
    user = start()

    await user.asks("/council cache the prices --rounds 4")

    assert sittings(cast) == {"architect": 2, "tester": 1, "skeptic": 2}
    assert ["One more server." in request.prompt for request in cast.requests["architect"]] == [False, True]
    assert "Converged after 2 rounds" in plan_of(user)
    assert "- **Redis**: now against; architect gave way." in plan_of(user)


@pytest.mark.parametrize(("command", "rounds"), [("go", 2), ("--rounds 1 go", 1), ("go --rounds=3", 3)])
async def test_seats_that_never_agree_are_shown_so_after_the_last_round(cast, start, command, rounds):
    cast.update(architect=[opinion()] * 5, tester=[opinion()] * 5, skeptic=[opinion("against")] * 5)
    user = start()

    await user.asks(f"/council {command}")

    assert set(sittings(cast).values()) == {rounds}
    assert plan_of(user).startswith(f"# Council: go\n\n**Not converged after {rounds} round")
    assert "## Open disagreements\n\n- **going ahead**\n  - architect, for: Worth it." in plan_of(user)
    assert "  - skeptic, against: Worth it." in plan_of(user)


async def test_a_seat_that_fails_is_named_and_its_silence_is_no_agreement(cast, start):
    cast[""] = [call("use_tool", name="council_convene", arguments={"objective": "cache the prices"})]
    cast["architect"] = [opinion(uses="Redis")] * 2
    cast["tester"] = [opinion("maybe")] * 2
    cast["skeptic"] = [opinion(avoids="Redis"), fail(400, "Overloaded.")]

    await start().asks("Ask the council")

    assert "Not converged after 2 rounds: 1 disagreement left" in cast.told
    assert "**tester** (scripted/coder) gave no opinion: Its result is malformed: stance" in cast.told
    assert "Its rebuttal failed, so this is its earlier opinion" in cast.told


def test_one_opinion_is_no_consensus_and_none_is_an_error(cast, tianshu):
    cast["tester"] = [opinion()]
    assert "**Only one seat answered.**" in tianshu("-p", "/council go").stdout

    run = tianshu("-p", "/council go")

    assert run.returncode == 1
    assert "No seat of the council gave an opinion" in run.stderr


async def test_seats_sit_on_the_configured_models(cast, start, configure):
    configure(
        provider={"providers": {"scripted": {"models": [{"id": name} for name in ("coder", "big", "small")]}}},
        workers={"profiles": {name: {"provider": "scripted", "model": name} for name in ("big", "small")}},
        council={"seats": {"dba": {"focus": "locks", "profile": "small"}, "ops": {}, "legal": {}}},
    )
    cast.update(dba=[opinion()], ops=[opinion()], legal=[opinion()])
    user = start()

    await user.asks("/council go")

    models = {name: requests[0].body["model"] for name, requests in cast.requests.items()}
    assert models == {"dba": "small", "ops": "big", "legal": "small"}
    assert "Judge it for locks." in cast.requests["dba"][0].prompt
    assert "**ops** (scripted/big)" in plan_of(user)


@pytest.mark.parametrize(
    "text", ["", "--rounds 2", "go --rounds", "go --rounds 0", "go --rounds two", "--rounds 99 go"]
)
async def test_a_mistyped_command_says_how_to_write_it(model, start, text):
    user = start()

    await user.asks(f"/council {text}")

    assert "Write /council OBJECTIVE [--rounds N]" in user.announcements
    assert model.requests == []


async def test_a_seat_with_an_unknown_profile_is_refused_before_any_sits(model, start, configure):
    configure(council={"seats": {"ops": {}, "dba": {"profile": "big"}}})
    user = start()

    await user.asks("/council go")

    assert "council.seats.dba names the unknown profile big" in user.announcements
    assert model.requests == []


@pytest.mark.parametrize("prompt", ["/council go", "Ask the council"])
async def test_esc_dismisses_every_seat(cast, start, never, prompt):
    cast[""] = [call("council_convene", objective="go")]
    cast.update({name: [say("Hm", hold=never)] for name in ("architect", "tester", "skeptic")})
    user = start()
    user.types(prompt)
    await soon(lambda: len(cast.requests.keys() - {""}) == 3)

    user.does(Interrupt())
    await user.waits()

    assert [entry.state for entry in user.saw(Delegated)[-3:]] == ["cancelled"] * 3


def test_a_council_that_the_budget_cannot_pay_for_exits_as_out_of_budget(cast, tianshu):
    run = tianshu("--max-cost", "0.0001", "-p", "/council cache prices?")

    assert (run.returncode, cast.requests) == (2, {})
    assert "--max-cost" in run.stderr


def test_a_session_that_holds_only_a_council_is_listed_by_its_objective(model, tianshu):
    model.otherwise = opinion()

    tianshu("-p", "/council cache the prices")

    assert tianshu("sessions").stdout.endswith("cache the prices\n")
