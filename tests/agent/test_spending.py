import json

import pytest

from tests.support.model import call, fail, say, stream
from tests.support.streams import chunk
from tests.support.subagents import delegate
from tianshu_tui.protocol.entries import CacheMissed, Compacted, Reply, TurnEnded
from tianshu_tui.protocol.events import Announced, SessionOpened, StatusChanged

CODER = {"id": "coder", "price": {"input": 1.0, "cached": 0.02, "output": 2.0}}
LARGE = {"id": "large", "price": {"input": 100.0, "cached": 2.0, "output": 200.0}}


@pytest.fixture(autouse=True)
def two_models(model, configure):
    configure(provider={"providers": {"scripted": {"models": [CODER, LARGE], "retries": 0}}})
    model.otherwise = lambda request: say("Fine.")


def causes(user):
    return [miss.cause for miss in user.saw(CacheMissed)]


def rewrite(home, pattern, old, new):
    (path,) = home.glob(f".tianshu/sessions/*/{pattern}")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def age(home, seconds):
    """Moves every logged time into the past."""
    for path in home.glob(".tianshu/sessions/**/*.jsonl"):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps(line | {"at": line.get("at", 0) - seconds}) + "\n" for line in lines))


async def test_each_miss_gets_its_cause(start, model, home):
    user = start()
    await user.asks("One")
    model.will(say("An answer that is long enough for a compaction to shorten it. " * 5))
    await user.asks("A hit")
    model.forget_cache()
    await user.asks("Dropped by the provider")
    await user.asks("/compact")
    await user.asks("After the compaction")
    user.types("/model large")
    await user.answers("Switch")
    await user.waits()
    await user.asks("On another model")
    await user.quits()
    assert causes(user) == ["first request", "provider's side", "compaction", "model switch"]

    age(home, 3600)
    model.forget_cache()
    later = start(start="continue")
    await later.asks("An hour later")
    await later.quits()
    rewrite(home, "*.jsonl", "On another model", "Tampered with")
    last = start(start="continue")
    await last.asks("Again")
    await last.asks("/debug cache")

    assert causes(later) == ["likely expiry"]
    changed = [message["content"] for message in model.requests[-1].messages].index("Tampered with") + 1
    assert last.saw(CacheMissed) == [CacheMissed("ours", f"segment {changed} changed: UserMessage")]
    report = last.saw(Announced)[-1]
    assert all(cause in report.text for cause in ("first request", "likely expiry: idle for 60 min", "ours"))
    assert report.tones[3:5] == ("poor", "good") and "the cache saved $0.00" in report.text
    (cache_log,) = home.glob(".tianshu/sessions/*/*/cache-log.jsonl")
    logged = [json.loads(line)["usage"]["input_tokens"] for line in cache_log.read_text().splitlines()]
    assert logged == [request.tokens for request in model.requests]


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_debug_prompt_shows_exactly_what_an_earlier_process_sent(tianshu, model, configure, home, protocol):
    configure(provider={"providers": {"scripted": {"protocol": protocol}}})
    model.will(say("", thinking="Look first.") + call("ls"), say("Done."))
    tianshu("-p", "List")

    shown = tianshu("--continue", "-p", "/debug prompt").stdout

    assert json.JSONDecoder().raw_decode(shown)[0] == model.requests[-1].body
    assert next(home.glob(".tianshu/sessions/*/*/last-request.json")).read_bytes() == model.requests[-1].raw


async def test_cost_is_shown_by_step_turn_and_session_in_the_chosen_currency(start, model, configure):
    configure(cost={"currency": "CNY"}, provider={"default": "scripted/large", "yuanPerDollar": 10})
    model.will(say("One."), call("ls"), say("Two."))
    user = start()
    for prompt in ("First", "Second", "/cost"):
        await user.asks(prompt)

    first, second, third = (reply.usage.cost_usd * 10 for reply in user.saw(Reply))
    by_turn = user.announcements.split("\n\n")[0]
    rows = {" ".join(line.split()[:-5]): line.split()[-1] for line in by_turn.splitlines()[1:]}
    expected = {"Turn 1": first, "Turn 2": second + third, "step 1": second, "step 2": third}
    assert {label: float(cost[1:]) for label, cost in rows.items()} == pytest.approx(
        {**expected, "Session": first + second + third}, abs=0.006
    )
    assert user.saw(StatusChanged)[-1].cost == rows["Session"] and rows["Session"].startswith("¥")


async def test_cost_says_which_kinds_of_content_the_money_went_on(start, model, project):
    (project / "large.txt").write_text("Some words to read.\n" * 2000)
    model.will(call("read_file", path="large.txt"), call("bash", command="seq -s , 500"), say("One."))
    user = start(model="large")
    for prompt in ("First", "Second", "/rewind 2", "/compact", "/cost"):
        await user.asks(prompt)

    rows = user.saw(Announced)[-1].text.split("\n\n")[1].splitlines()[1:]
    costs = {" ".join(row.split()[:-2]): float(row.split()[-1][1:]) for row in rows}
    assert list(costs)[:2] == ["Files read", "System prompt and tools"] and "Summaries" in costs
    # The file's 10,000 tokens were sent once at $100 a million, and then twice from the cache at $2.
    assert costs["Files read"] == pytest.approx(1.04, rel=0.15) and 0.03 < costs["Command output"] < 0.08
    assert sum(costs.values()) == pytest.approx(user.saw(StatusChanged)[-1].usage.cost_usd, abs=0.02)


@pytest.mark.parametrize("command", ["/cost", "/debug cache"])
def test_a_model_without_a_price_is_not_reported_as_free(tianshu, model, command):
    model.will(say("Hi."))
    tianshu("--model", "scripted/unlisted", "-p", "Hi")

    shown = tianshu("--continue", "-p", command).stdout

    assert "no price" in shown and "$" not in shown


def test_max_cost_stops_before_the_request_that_would_pass_it(tianshu, model):
    model.otherwise = lambda request: call("bash", command=f"seq -s , 1000 # {len(model.requests)}")

    run = tianshu("--bypass", "--model", "large", "--max-cost", "1", "--output-format", "json", "-p", "Go")

    result = json.loads(run.stdout)
    assert run.returncode == 2 and "--max-cost" in result["error"]
    assert len(model.requests) > 1 and result["usage"]["cost_usd"] <= 1


def uses_all_it_may(request):
    """A reply of 40,000 tokens unless the request sets a limit, for which the cache misses."""
    tokens = min(40_000, request.body.get("max_tokens", 40_000))
    usage = {"prompt_tokens": request.tokens, "completion_tokens": tokens}
    return stream(chunk({"content": "Words"}, "stop" if tokens == 40_000 else "length", usage=usage), "[DONE]")


@pytest.mark.parametrize("cap", [0.05, 0.3])
def test_a_long_reply_is_limited_to_what_the_budget_pays_for(tianshu, model, configure, cap):
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder", "price": {"input": 3, "output": 15}}]}}})
    model.otherwise = uses_all_it_may

    run = tianshu("--max-cost", str(cap), "--output-format", "json", "-p", "Go")

    result = json.loads(run.stdout)
    assert run.returncode == 2 and "--max-cost" in result["error"] and len(model.requests) == 1
    assert cap * 0.7 < result["usage"]["cost_usd"] <= cap


def test_a_budget_that_pays_for_any_reply_sets_no_limit(tianshu, model):
    tianshu("--max-cost", "5", "-p", "Hi")
    assert "max_tokens" not in model.requests[0].body


@pytest.mark.parametrize("cap", [0.6, 0.9, 1.3])
async def test_the_cap_holds_when_a_cache_that_was_hitting_misses(start, model, cap):
    model.will(say("One."), say("Two."))
    model.otherwise = uses_all_it_may
    user = start(model="large", max_cost=cap, attended=False)
    for prompt in ("One", "Two", "Three"):
        await user.asks(prompt)

    assert user.saw(Reply)[1].usage.cached_tokens and user.saw(TurnEnded)[-1].outcome == "out_of_budget"
    assert user.saw(StatusChanged)[-1].usage.cost_usd <= cap


def test_a_retry_after_a_billed_answer_gets_a_lower_limit(tianshu, model, configure):
    configure(provider={"providers": {"scripted": {"retries": 2}}})
    model.will(say("Some words " * 20, cut_after=3), uses_all_it_may)

    run = tianshu("--model", "large", "--max-cost", "2", "--output-format", "json", "-p", "Go")

    first, second = (request.body["max_tokens"] for request in model.requests)
    assert second < first and json.loads(run.stdout)["usage"]["cost_usd"] <= 2


def test_subagents_that_run_together_share_what_is_left(tianshu, model):
    model.will(delegate("code_search", *(f"Look at part {number}" for number in range(4))))
    model.otherwise = uses_all_it_may

    run = tianshu("--bypass", "--model", "large", "--max-cost", "3", "--output-format", "json", "-p", "Go")

    assert sum("Look at part" in "".join(request.user_texts) for request in model.requests) > 1
    assert 1 < json.loads(run.stdout)["usage"]["cost_usd"] <= 3


async def test_at_the_configured_cap_the_app_asks(start, model, configure):
    configure(cost={"maxSessionUsd": 0.5}, provider={"default": "scripted/large"})
    model.otherwise = lambda request: call("bash", command=f"seq -s , 1000 # {len(model.requests)}")
    user = start()

    user.types("Go")
    question = await user.answers("Allow another $0.50")
    at_first_question = len(model.requests)
    await user.answers("Stop")
    await user.waits()

    assert "cost.maxSessionUsd" in question.question and len(model.requests) > at_first_question
    assert user.saw(TurnEnded)[0].outcome == "out_of_budget" and user.saw(StatusChanged)[-1].usage.cost_usd <= 1


async def test_the_configured_cap_still_holds_after_going_back(start, model, configure):
    configure(cost={"maxSessionUsd": 1}, provider={"default": "scripted/large"})
    user = start(attended=False, max_turns=30)
    await user.asks("One")
    await user.asks("/rewind 1")
    model.otherwise = lambda request: call("bash", command=f"seq -s , 1000 # {len(model.requests)}")

    await user.asks("Go")

    assert user.saw(TurnEnded)[-1].outcome == "out_of_budget" and user.saw(StatusChanged)[-1].usage.cost_usd <= 1


def test_answers_that_are_cut_count_toward_the_limit(tianshu, model, configure):
    configure(provider={"providers": {"scripted": {"retries": 5}}})
    model.otherwise = lambda request: say("Some words " * 20, cut_after=3)

    run = tianshu("--model", "large", "--max-cost", "0.8", "--output-format", "json", "-p", "Go")

    assert run.returncode == 2 and 1 < len(model.requests) < 6
    assert 0.3 < json.loads(run.stdout)["usage"]["cost_usd"] < 0.8


async def test_max_cost_outlasts_clear(start, model):
    user = start(model="large", max_cost=0.3, attended=False)
    for prompt in ("One", "/clear", "Two", "/clear", "Three"):
        await user.asks(prompt)
    assert user.saw(TurnEnded)[-1].outcome == "out_of_budget"


async def test_the_fallback_also_writes_the_summary(start, model, configure):
    configure(provider={"fallback": "scripted/large"})
    model.will(say("One."), fail(503, "Down"), say("A summary."))
    user = start()
    await user.asks("One")
    await user.asks("/compact")
    assert user.saw(Compacted)[0].summary == "A summary." and model.requests[-1].body["model"] == "large"


def test_a_cap_on_a_model_without_a_price_is_not_silently_useless(tianshu):
    assert "limits do not apply" in tianshu("--model", "scripted/unpriced", "--max-cost", "1", "-p", "Hi").stderr


async def test_a_switch_of_model_says_what_the_cold_cache_costs_and_can_be_declined(start, model):
    user = start()
    await user.asks("Hi")
    tokens = user.saw(StatusChanged)[-1].context_tokens

    for answer in ("Stay", "Switch"):
        user.types("/model scripted/large")
        question = await user.answers(answer)
        await user.waits()
        await user.asks("Who are you?")
        if answer == "Stay":
            assert f"{tokens:,} tokens uncached, for about ${tokens / 10_000:.2f}" in question.question

    assert [request.body["model"] for request in model.requests] == ["coder", "coder", "large"]


def test_the_effort_is_checked_sent_and_kept(tianshu, model):
    wrong = tianshu("--effort", "heroic", "-p", "Hi")
    tianshu("--effort", "low", "-p", "Hi")
    tianshu("--continue", "-p", "Again")
    tianshu("--continue", "-p", "/effort high")
    tianshu("--continue", "-p", "Harder")

    assert wrong.returncode == 1 and "low, medium, high" in wrong.stderr
    assert [request.body["reasoning_effort"] for request in model.requests] == ["low", "low", "high"]


async def test_the_fallback_takes_over_only_when_the_model_is_down(start, model, configure):
    configure(provider={"fallback": "scripted/large"})
    model.will(fail(401, "Wrong key"), fail(503, "Down"), say("Standing in."), fail(503, "Also down"))
    user = start()

    for prompt in ("One", "Two", "Three"):
        await user.asks(prompt)

    assert [request.body["model"] for request in model.requests] == ["coder", "coder", "large", "large"]
    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["error", "done", "error"]
    assert "scripted/large takes over" in user.announcements


async def test_reopening_a_large_cold_session_names_the_cost_and_offers_a_new_one(start, model, home):
    first = start()
    await first.asks("word " * 40_000)
    await first.quits()
    warm = start(start="continue")
    await warm.asks("/status")
    await warm.quits()

    age(home, 3600)
    cold = start(start="continue")
    question = await cold.answers("Start anew")
    await cold.asks("Fresh")

    assert "for about $0.05" in question.question
    assert cold.saw(SessionOpened)[-1].history == () and model.requests[-1].tokens < 3000
