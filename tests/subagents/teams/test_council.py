import json

import pytest

from tests.support.model import call, fail, say
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Delegated, ToolResult
from tianshu_tui.protocol.events import Announced, ToolProgressed
from tianshu_tui.protocol.ops import Interrupt

SEATS = ("architect", "tester", "skeptic")


def opinion(recommendation="Cache them.", **more):
    return say(json.dumps({"recommendation": recommendation, "confidence": 0.8, **more}))


def sittings(cast):
    return {name: len(requests) for name, requests in cast.requests.items()}


def plan_of(user):
    return next(event.text for event in user.saw(Announced) if event.is_markdown)


async def test_the_chair_gives_one_verdict_from_the_seats_and_only_that_reaches_the_session(cast, start):
    cast.update(
        architect=[opinion("Use Redis.")], tester=[opinion(steps=["Add a cache"])], skeptic=[opinion("Do not.")]
    )
    verdict = {
        "reasons": ["Prices\n## rarely change"],
        "dissent": ["skeptic: no cache"],
        "steps": ["Add it", "Expire it"],
    }
    cast["chair"] = [opinion("Cache them in memory.", **verdict)]
    user = start()

    await user.asks("/council cache the prices")
    assert sittings(cast) == dict.fromkeys((*SEATS, "chair"), 1)
    await user.asks("Do it")

    assert plan_of(user) == (
        "# Council: cache the prices\n\n**Cache them in memory.**\n\n- Prices ## rarely change\n\n"
        "## Dissent\n\n- skeptic: no cache\n\n## Plan\n\n1. Add it\n2. Expire it\n\n"
        "Seats: architect (scripted/coder); tester (scripted/coder); skeptic (scripted/coder)"
    )
    assert all(words in cast.requests["chair"][0].prompt for words in ("Use Redis.", "Add a cache", "Do not."))
    assert "report its faults" not in cast.requests["skeptic"][0].prompt
    assert any(plan_of(user) in text for text in cast.requests[""][0].user_texts)
    assert "You are the" not in "".join(cast.requests[""][0].user_texts)
    assert any("2. tester: cache the prices" in event.text for event in user.saw(ToolProgressed))


async def test_the_seats_sit_again_only_while_the_chair_has_an_open_question(cast, start):
    cast.update({name: [opinion()] * 2 for name in SEATS})
    cast["chair"] = [opinion(open_question="Is there one process?"), opinion("Cache them in Redis.")]
    user = start()

    await user.asks("/council cache the prices --rounds 4")

    assert set(sittings(cast).values()) == {2}
    assert ["Is there one process?" in request.prompt for request in cast.requests["tester"]] == [False, True]
    assert "**Cache them in Redis.**" in plan_of(user) and "## Dissent\n\nNone." in plan_of(user)


@pytest.mark.parametrize(("command", "rounds"), [("go", 2), ("--rounds 1 go", 1), ("go --rounds=3", 3)])
async def test_a_question_that_stays_open_is_shown_after_the_last_round(cast, start, command, rounds):
    cast.update({name: [opinion()] * 5 for name in SEATS}, chair=[opinion(open_question="How many?")] * 5)
    user = start()

    await user.asks(f"/council {command}")

    assert set(sittings(cast).values()) == {rounds}
    assert plan_of(user).startswith("# Council: go\n") and "- Still open: How many?" in plan_of(user)


async def test_a_seat_that_fails_is_named_and_a_failed_second_round_keeps_the_first_verdict(cast, start):
    cast[""] = [call("use_tool", name="council_convene", arguments={"objective": "cache the prices"})]
    cast.update(architect=[opinion()] * 2, tester=[opinion("")] * 2, skeptic=[opinion(), fail(400, "Overloaded.")])
    cast["chair"] = [opinion("Go ahead.", open_question="How many?"), fail(400, "Overloaded.")]

    await start().asks("Ask the council")

    assert "**Go ahead.**" in cast.told
    assert "tester (scripted/coder, no opinion: Its result is malformed: recommendation" in cast.told
    assert "skeptic (scripted/coder, its first opinion stands" in cast.told


def test_without_a_chair_the_paid_opinions_are_shown_and_a_headless_run_shows_progress(cast, tianshu):
    cast.update({name: [opinion(f"As {name} says.")] for name in SEATS}, chair=[fail(400, "Overloaded.")])

    run = tianshu("-p", "/council go")

    assert "**No verdict.** The chair failed" in run.stdout and "## tester\n\n**As tester says.**" in run.stdout
    assert "[subagent 2] tester: go - running" in run.stderr


def test_one_opinion_is_no_verdict_and_none_is_an_error(cast, tianshu):
    cast["tester"] = [opinion()]
    assert "**No verdict.** Only one seat answered." in tianshu("-p", "/council go").stdout

    run = tianshu("-p", "/council go")

    assert run.returncode == 1
    assert "No seat of the council gave an opinion" in run.stderr


async def test_seats_sit_on_the_configured_models(cast, start, configure):
    configure(
        provider={"providers": {"scripted": {"models": [{"id": name} for name in ("coder", "big", "small")]}}},
        workers={"profiles": {name: {"provider": "scripted", "model": name} for name in ("big", "small")}},
        council={"seats": {"dba": {"focus": "locks", "profile": "small"}, "ops": {}, "legal": {}}},
    )
    cast.update(dba=[opinion()], ops=[opinion()], legal=[opinion()], chair=[opinion()])
    user = start()

    await user.asks("/council go")

    models = {name: requests[0].body["model"] for name, requests in cast.requests.items()}
    assert models == {"dba": "small", "ops": "big", "legal": "small", "chair": "coder"}
    assert "Weigh it for locks." in cast.requests["dba"][0].prompt
    assert "ops (scripted/big)" in plan_of(user)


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
    assert [result.status for result in user.saw(ToolResult)] == ["interrupted"]


def test_a_council_that_the_budget_cannot_pay_for_exits_as_out_of_budget(cast, tianshu):
    run = tianshu("--max-cost", "0.0001", "-p", "/council cache prices?")

    assert (run.returncode, cast.requests) == (2, {})
    assert "--max-cost" in run.stderr


def test_a_session_that_holds_only_a_council_is_listed_by_its_objective(model, tianshu):
    model.otherwise = opinion()

    tianshu("-p", "/council cache the prices")

    assert tianshu("sessions").stdout.endswith("cache the prices\n")
