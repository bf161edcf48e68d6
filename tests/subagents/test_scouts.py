import json
import threading

import pytest

from benchmarks.yardstick.billing import PrefixCache
from tests.support.model import call, fail, say
from tests.support.subagents import delegate, result
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Delegated, Spent
from tianshu_tui.protocol.events import Announced, PanelChanged, StatusChanged, ToolProgressed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt, OpenPanel

READ = call("read_file", path="a.py")


def states(user):
    return list({entry.name: entry.state for entry in user.saw(Delegated)}.values())


async def test_a_scout_shares_the_prefix_and_only_its_result_comes_back(start, scripts, repository):
    scripts[""] = [delegate("code_search", "count")]
    scripts["count"] = [say("Let me see.") + READ, result("It has 5 lines.", evidence=["a.py:5"])]
    user = start()

    await user.asks("A question of my own")

    parent, scout = scripts.requests[""], scripts.requests["count"][0]
    assert (scout.body["tools"], scout.messages[0]) == (parent[0].body["tools"], parent[0].messages[0])
    assert "A question of my own" not in scout.prompt
    assert parent[1].prompt.startswith(parent[0].prompt)
    assert scripts.told.splitlines()[1:] == [
        "code_search-1: success, confidence 0.9",
        "- It has 5 lines.",
        "Evidence:",
        "a.py:5",
        "  five",
    ]
    assert "Let me see" not in parent[1].prompt
    everyones = sum(request.tokens for requests in scripts.requests.values() for request in requests)
    assert user.saw(StatusChanged)[-1].usage.input_tokens == everyones


@pytest.mark.parametrize("kind", ["code_search", "review", "plan"])
async def test_a_scout_can_neither_write_nor_start_others_even_in_bypass(start, scripts, repository, kind):
    attempts = call("write_file", path="x", content="") + call("bash", command="touch x") + delegate(kind, "a", "b")
    scripts[""], scripts["try"] = [delegate(kind, "try")], [attempts + call("remember", text="x"), result()]

    await start().asks("Go")

    *refused, memory = scripts.requests["try"][-1].tool_results
    assert [text.startswith("Not run.") for text in refused] == [True] * 3
    assert "no tool named remember" in memory
    assert not (repository / "x").exists()


async def test_a_batch_of_too_many_orders_is_refused(start, scripts):
    scripts[""] = [delegate("review", *map(str, range(33)))]

    await start().asks("Go")

    assert "length should be at most 32" in scripts.told


async def test_eight_work_at_once_and_the_ninth_waits(start, scripts):
    names, released = [f"order {n}" for n in range(9)], threading.Event()
    scripts[""] = [delegate("review", *names)]
    scripts.update({name: [result(hold=released)] for name in names})
    user = start()

    user.types("Go")
    await soon(lambda: len(scripts.requests) == 9)
    assert states(user) == ["running"] * 8 + ["queued"]
    released.set()
    await user.waits()

    assert states(user) == ["done"] * 9


async def test_a_scouts_question_and_approval_bear_its_name(start, scripts, project):
    (project / ".env").write_text("A=1\n")
    scripts[""] = [delegate("review", "ask")]
    scripts["ask"] = [call("ask_user", question="Which one?"), call("read_file", path=".env"), result()]
    user = start(Mode.DEFAULT)

    user.types("Go")
    assert (await user.answers("That")).question == "For review-1: Which one?"
    assert (await user.decides("cancel")).reason.startswith("For review-1: ")
    await user.waits()

    assert (states(user), len(scripts.requests[""])) == (["cancelled"], 1)


async def test_a_malformed_result_is_sent_back_once_and_then_fails(start, scripts):
    scripts[""] = [delegate("review", "mends", "never")]
    scripts["mends"] = [say("Fine."), say('So {it} is:\n```json\n{"findings": ["a {b}"], "confidence": 1}\n```')]
    scripts["never"] = [result(confidence=90), result(confidence=90)]

    await start().asks("Go")

    assert "- a {b}" in scripts.told
    assert (
        "review-2: failed. Its result is malformed: confidence: Input should be less than or equal to 1" in scripts.told
    )


async def test_one_provider_error_fails_one_subagent_with_its_partial_work(start, scripts, repository):
    scripts[""] = [delegate("review", "a", "b", "c")]
    scripts.update(a=[result()], b=[say("It looks odd.") + READ, fail(400, "Broken.")], c=[result()])
    user = start()

    await user.asks("Go")

    assert states(user) == ["done", "failed", "done"]
    assert all(text in scripts.told for text in ("Broken.", "read_file a.py", "It looks odd."))


async def test_esc_cancels_them_all_and_the_session_goes_on(start, scripts, model, never):
    scripts[""] = [delegate("review", "a", "b")]
    scripts.update(a=[say("", hold=never)], b=[say("", hold=never)])
    user = start()

    user.types("Go")
    await soon(lambda: len(model.requests) == 3)
    user.does(Interrupt())
    await user.waits()
    assert (states(user), len(model.requests)) == (["cancelled"] * 2, 3)

    await user.asks("And now?")
    assert "review-2: cancelled" in scripts.told


@pytest.mark.parametrize("setting", [{"maxSteps": 2}, {"maxCostUsd": 0.002}])
async def test_an_order_stops_at_its_own_limit(start, scripts, configure, repository, setting):
    configure(workers=setting)
    scripts[""], scripts["go on"] = [delegate("review", "go on")], [READ] * 4

    await start().asks("Go")

    assert f"workers.{next(iter(setting))}" in scripts.told
    assert len(scripts.requests.get("go on", ())) <= 2


async def test_requests_in_flight_together_stay_within_the_sessions_budget(start, scripts):
    names = [f"order {n}" for n in range(8)]
    scripts[""] = [delegate("review", *names)]
    scripts.update({name: [result()] for name in names})
    user = start(max_cost=0.009, attended=False)

    await user.asks("Go")

    assert user.saw(Spent)
    assert "failed" in states(user)
    assert user.saw(StatusChanged)[-1].usage.cost_usd <= 0.009


async def test_the_user_watches_the_tree_opens_one_and_stops_it(start, scripts, repository, never):
    scripts[""] = [delegate("review", "slow", "quick")]
    scripts.update(slow=[READ, say("", hold=never)], quick=[result()])
    user = start(full_screen=True)

    user.types("Go")
    await soon(lambda: len(scripts.requests.get("slow", ())) == 2 and states(user) == ["running", "done"])
    card = user.saw(ToolProgressed)[-1].text.splitlines()
    assert card[0] == "1 running, 1 done"
    assert card[1].startswith("1. slow · Read a.py · $0.00")

    user.types("/subagents")
    rows = (await user.sees(PanelChanged)).items[1].items
    assert [(row.label, row.text) for row in rows if row.label] == [("review-1", "running"), ("review-2", "done")]
    assert "Read a.py" in [row.text for row in rows]

    user.types("/subagents 1")
    assert "`a.py`" in (await user.sees(Announced)).text
    user.types("/subagents stop 1")
    await user.waits()
    assert "review-1: cancelled. The user stopped it." in scripts.told

    user.does(OpenPanel("trace"))
    trace = await user.sees(PanelChanged, lambda panel: panel.name == "trace")
    assert {("review-1", "cancelled: slow"), ("review-2", "done: quick")} <= {
        (row.label, row.text) for row in trace.items[0].items
    }


def test_a_later_run_lists_the_subagents(tianshu, scripts):
    scripts[""], scripts["look"] = [delegate("review", "look")], [result()]
    tianshu("-p", "Go")

    assert tianshu("--continue", "-p", "/subagents").stdout.startswith("review-1  done  scripted/coder  $0.00")
    assert "There is no subagent 7" in tianshu("--continue", "-p", "/subagents 7").stderr


async def test_the_time_that_the_user_takes_to_answer_is_not_the_subagents(start, scripts, configure, never):
    configure(workers={"maxSeconds": 3})
    scripts[""] = [delegate("review", "asks", "stalls")]
    scripts.update(asks=[call("ask_user", question="Which?"), result()], stalls=[say("", hold=never)])
    user = start()

    user.types("Go")
    await soon(lambda: "timed out" in states(user))
    await user.answers("That")
    await user.waits()

    assert states(user) == ["done", "timed out"]


async def test_where_only_whole_prefixes_hit_just_the_first_subagent_of_a_session_misses(
    start, scripts, model, repository
):
    write = call("write_file", path="new.py", content="")
    scripts[""] = [delegate("review", *"ab"), write, delegate("plan", *"cd"), delegate("patch_proposal", *"ef")]
    scripts.update({name: [result()] for name in "abcdef"})

    await start().asks("Go")

    cache = PrefixCache()
    hits = [(request, cache.look_up_and_store(request.prompt.encode())) for request in model.requests]
    head = len(json.dumps(model.requests[0].body["tools"], ensure_ascii=False))
    assert [hit > head for request, hit in hits if "Objective: " in request.prompt] == [False] + [True] * 5


async def test_on_messages_a_scout_marks_the_prefix_where_its_parent_did(start, scripts, configure, repository):
    configure(provider={"providers": {"scripted": {"protocol": "anthropic"}}})
    scripts[""], scripts["look"] = [delegate("review", "look")], [result()]

    await start().asks("Go")

    parent, scout = ({**scripts.requests[name][0].body, "messages": None} for name in ("", "look"))
    assert scout == parent
    assert "cache_control" in scout["system"][-1]


async def test_subagents_stop_at_the_cost_limit_of_their_parents_goal(start, scripts, configure, repository):
    configure(goal={"maxUsd": 0.003})
    scripts[""], scripts["go on"] = [delegate("review", "go on")], [READ] * 3
    user = start()

    await user.asks("/goal tidy up")

    assert len(scripts.requests["go on"]) == 1
    assert "goal.maxUsd" in user.saw(Delegated)[-1].detail
