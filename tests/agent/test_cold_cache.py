"""Keeping a cache warm through a pause, and dropping old output once it is known to be gone."""

import asyncio
import re
import time

import pytest

from tests.agent.test_compaction import prose, reads
from tests.support.model import call, fail, say
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import CacheMissed, Compacted, Spent

PRICE = {"input": 200, "cached": 10, "written": 250, "output": 1000}
LIFETIME = 20  # Short, so that no wait of the test's own runs out as the clock is moved.


@pytest.fixture
def coder(configure, model):
    def set_up(provider=None, **settings):
        row = {"id": "coder", "price": PRICE, "cacheSeconds": LIFETIME} | settings
        entry = {"protocol": "anthropic", "models": [row], **(provider or {})}
        configure(provider={"providers": {"scripted": entry}})

    set_up()
    model.otherwise = say("Fine.")
    return set_up


@pytest.fixture
async def passes(monkeypatch, coder):
    """Moves the wall clock and the event loop's ahead, by a share of the cache's lifetime."""
    loop, ahead = asyncio.get_running_loop(), 0
    wall, steady = time.time, loop.time
    monkeypatch.setattr(time, "time", lambda: wall() + ahead)
    monkeypatch.setattr(loop, "time", lambda: steady() + ahead)

    async def move(lifetimes):
        nonlocal ahead
        await asyncio.sleep(0.01)
        ahead += lifetimes * LIFETIME
        await asyncio.sleep(0.01)

    return move


async def test_a_pause_is_bridged_three_times_at_most_and_cost_says_what_that_saved(start, model, passes):
    user = start()
    await user.asks("One")
    for _ in range(3):
        await passes(0.8)
        await user.sees(Spent)
    await passes(0.8)
    await user.asks("Two")
    await passes(0.8)
    await user.sees(Spent)
    await passes(2)
    await user.asks("Too late, although the scripted cache still hits")
    await user.asks("/cost")

    first, *warming, second, again, _ = model.requests
    assert len(warming) == 3 and again.prompt == second.prompt and not model.objections
    assert all(request.body == first.body | {"max_tokens": 16} for request in warming)
    cost, saved = sum(spent.usage.cost_usd for spent in user.saw(Spent)), first.tokens * 240 / 1e6
    assert f"warm cost ${cost:.2f} in 4 requests, and saved ${saved:.2f}" in user.announcements
    assert [miss.cause for miss in user.saw(CacheMissed)] == ["first request"]


async def test_the_cache_is_kept_warm_during_a_long_command(start, model, passes, project):
    model.will(call("bash", command="touch began; until [ -e go ]; do sleep 0.02; done"))
    user = start()
    user.types("Wait")
    await soon((project / "began").exists)

    await passes(0.8)
    await user.sees(Spent)
    (project / "go").touch()
    await user.waits()

    assert model.requests[1].prompt == model.requests[0].prompt and model.prefix_breaks == 0


@pytest.mark.parametrize("why", ["off", "guess", "no price", "no gain", "plan", "cap", "slept", "clear", "effort"])
async def test_nothing_is_sent_where_it_would_not_pay(start, model, passes, coder, configure, why):
    plan = {"baseUrl": model.url.replace("/v1", "/coding/v1")}
    changes = {"guess": {"cacheSeconds": None}, "no price": {"price": None}, "plan": {"provider": plan}}
    coder(**(changes | {"no gain": {"price": PRICE | {"cached": 150}}}).get(why, {}))
    configure(cost={"keepWarm": why != "off"})
    user = start(attended=False, max_cost=1.9 if why == "cap" else None)
    await user.asks("One")
    await user.asks({"clear": "/clear", "effort": "/effort low"}.get(why, "/status"))

    await passes({"slept": 2, "guess": 14}.get(why, 0.8))
    await user.quits()

    assert len(model.requests) == 1 and not user.saw(Spent)


@pytest.mark.parametrize("trouble", ["miss", "error"])
async def test_warming_ends_quietly_at_a_miss_or_an_error(start, model, passes, trouble):
    user = start()
    await user.asks("One")
    model.forget_cache() if trouble == "miss" else model.will(fail(503, "Down"))

    await passes(0.8)
    await soon(lambda: len(model.requests) == 2 and (trouble == "error" or user.saw(Spent)))
    await passes(0.8)
    await user.quits()

    assert len(model.requests) == 2 and "Down" not in user.announcements


async def test_old_output_moves_to_files_once_the_cache_is_gone(start, model, passes, project):
    (project / "once.txt").write_text(prose(1500, 9))
    model.will(call("bash", command="cat once.txt; rm once.txt"), *reads(project, 3, 1500), say("Read."))
    user = start(mode=None, allow=("Bash",), attended=False)
    await user.asks("Read")

    def saved(request):
        return call("read_file", path=re.search(r"saved in (.+)]", request.tool_results[0])[1])

    await passes(1.5)
    model.will(saved, call("read_file", path="f0.txt"))
    await user.asks("Go on")

    *dropped, recent, command, reread = model.requests[-1].tool_results
    assert all(text.startswith("[Old output dropped") for text in dropped) and prose(1500, 2) in recent
    assert prose(1500, 9) in command and prose(1500, 0) in reread
    assert model.prefix_breaks == 1 and not model.objections
    assert user.saw(CacheMissed)[-1] == CacheMissed("likely expiry", "old output was dropped")


async def test_what_the_model_has_not_seen_yet_is_never_dropped(start, model, passes, project):
    wait = call("bash", command="touch began; until [ -e go ]; do sleep 0.02; done")
    *earlier, last = reads(project, 4, 3000)
    model.will(*earlier, last + wait)
    user = start()
    user.types("Read")
    await soon((project / "began").exists)

    await passes(1.5)
    (project / "go").touch()
    await user.waits()

    results = model.requests[-1].tool_results
    assert "dropped" in results[0] and prose(3000, 3) in results[3] and not model.objections


@pytest.mark.parametrize("why", ["warm", "guess", "off", "resumed while warm"])
async def test_the_history_stays_unless_the_cache_is_known_to_be_gone(
    start, model, passes, coder, configure, project, why
):
    coder(cacheSeconds=None if why == "guess" else LIFETIME)
    configure(compact={"enabled": why != "off"})
    model.will(*reads(project, 3, 1500))
    user = start()
    await user.asks("Read")

    if "warm" in why:
        await passes(0.8)
        await user.sees(Spent)
    if "resumed" in why:
        await user.quits()
        user = start(start="continue")
    await passes(0.5 if "warm" in why else 1000)
    await user.asks("Go on")

    assert model.prefix_breaks == 0 and not user.saw(Compacted)


async def test_a_session_that_is_resumed_cold_drops_its_old_output(start, model, passes, project):
    model.will(*reads(project, 3, 1500))
    await (user := start()).asks("Read")
    await user.quits()

    await passes(2)
    await start(start="continue").asks("Go on")

    assert "dropped" in model.requests[-1].tool_results[0]


async def test_a_history_that_a_side_question_has_cached_again_is_kept(start, model, passes, project):
    model.will(*reads(project, 3, 1500))
    await (user := start()).asks("Read")

    await passes(2)
    await user.asks("/btw What did you read?")
    await user.asks("Go on")

    assert len(model.requests) == 6 and not user.saw(Compacted)
