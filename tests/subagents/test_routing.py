import json
import random

import pytest

from tests.support.model import call
from tests.support.subagents import delegate, result
from tianshu_tui.config.settings import Profile, WorkerSettings
from tianshu_tui.protocol.events import PanelChanged
from tianshu_tui.protocol.ops import OpenPanel
from tianshu_tui.subagents.routing import Attempt, Scoreboard, route

PROFILES = {name: {"provider": "scripted", "model": name} for name in ("cheap", "strong")}
SETTINGS = WorkerSettings(profiles={name: Profile(**profile) for name, profile in PROFILES.items()})


@pytest.mark.parametrize("seed", range(5))
def test_routing_moves_to_the_profile_that_passes_more_often(home, seed):
    chance, cost = {"scripted/cheap": 0.4, "scripted/strong": 0.9}, {"scripted/cheap": 0.01, "scripted/strong": 0.1}
    dice, board, chosen = random.Random(seed), Scoreboard(home), []
    for _ in range(60):
        chosen.append(model := route("review", SETTINGS, board.read(), lambda _: True).model)
        board.add(model, "review", Attempt(dice.random() < chance[model], cost[model], 1))

    assert chosen[0] == "scripted/cheap"
    assert set(chosen[-20:]) == {"scripted/strong"}


@pytest.mark.parametrize(("cost", "seconds", "why"), [(0.1, 9, "cheaper"), (0.2, 1, "faster")])
def test_among_equals_cost_decides_and_then_latency(cost, seconds, why):
    records = {
        "scripted/cheap": {"plan": [Attempt(True, 0.2, 5)] * 5},
        "scripted/strong": {"plan": [Attempt(True, cost, seconds)] * 5},
    }

    found = route("plan", SETTINGS, records, lambda _: True)

    assert (found.model, found.why) == ("scripted/strong", f"strong: passes as often as cheap, and is {why}")


async def test_a_fixed_route_wins_and_only_evidence_makes_a_pass(start, scripts, configure, repository, home):
    configure(workers={"profiles": PROFILES, "routing": {"repo_summarization": "strong"}})
    scripts[""] = [delegate("code_search", "looks", "invents")]
    scripts["looks"] = [call("grep", pattern="three"), result(evidence=["a.py:3"])]
    scripts["invents"] = [result(evidence=["b.py:1"], confidence=1)]
    user = start()

    await user.asks("Go")
    user.does(OpenPanel("model"))
    panel = await user.sees(PanelChanged)

    assert scripts.requests["looks"][0].body["model"] == "strong"
    assert json.loads((home / ".tianshu/routing.json").read_text())["version"] == 1
    rows = next(section.items for section in panel.items if section.title == "code_search")
    assert {"1 of 2 passed", "strong: fixed by workers.routing.repo_summarization"} <= {row.text for row in rows}


async def test_a_patcher_passes_only_by_a_check_after_its_last_edit(start, scripts, configure, repository, home):
    configure(workers={"profiles": {"cheap": PROFILES["cheap"]}, "atOnce": 1}, agent={"checks": ["sh check.sh"]})
    (repository / "check.sh").write_text("true\n")
    check = call("bash", command="sh check.sh")
    scripts[""] = [delegate("patch_proposal", "x"), delegate("patch_proposal", "y")]
    scripts["x"] = [call("write_file", path="x", content="x"), check, result()]
    scripts["y"] = [check, call("write_file", path="y", content="y"), result()]

    await start().asks("Go")

    attempts = Scoreboard(home / ".tianshu").read()["scripted/cheap"]["patch_proposal"]
    assert [attempt.passed for attempt in attempts] == [True, False]


async def test_an_unknown_profile_is_named_and_nothing_starts(start, scripts, configure):
    configure(workers={"profiles": PROFILES, "routing": {"review": "chaep"}})
    scripts[""] = [delegate("review", "look")]

    await start().asks("Go")

    assert "unknown profile chaep. workers.profiles has cheap, strong." in scripts.told
    assert list(scripts.requests) == [""]


async def test_a_key_in_the_projects_env_file_sends_no_subagent_elsewhere(start, scripts, project):
    (project / ".env").write_text("DEEPSEEK_API_KEY=sk-of-the-app-0123456789\n")
    scripts[""], scripts["look"] = [delegate("review", "look")], [result()]

    await start().asks("Go")

    [request] = scripts.requests["look"]
    assert request.body["model"] == "coder"
    assert "sk-of-the-app" not in f"{request.headers}{request.raw}"
